"""`demo`: a small `compare`, on a generated corpus."""

from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError
from tinymsnmt.study.compare import compare
from tinymsnmt.study.plan import SINGLE, Run, Variant
from tinymsnmt.text.grammar import generate

TRAIN_ROWS, HELD_OUT_ROWS, EPOCHS = 3000, 200, 5

_INTRODUCTION = """\
This corpus is generated from a toy grammar, in which each source hides what the other shows:
French "son" is his or her, and "avocat" a lawyer or an avocado; German "Uhr" is a clock or a
watch, and "Schnecke" a snail or a slug. On real text the gains are smaller."""
_NEXT = """
`demo --out DIR` keeps the corpus and the models. For real text:
  tinymsnmt corpus get multi30k --out data
  tinymsnmt train --train data/train --dev data/val --source de fr --target en --out runs/de+fr
  tinymsnmt translate runs/de+fr --input data/test_2016_flickr"""


def demo(folder: Path, threads: int | None, device: str) -> str:
    """Writes the corpus and the models into `folder`, and returns the report."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Change --out")
    rows = generate(TRAIN_ROWS + 2 * HELD_OUT_ROWS)
    splits = {"test": rows[:HELD_OUT_ROWS], "dev": rows[HELD_OUT_ROWS : 2 * HELD_OUT_ROWS]}
    splits["train"] = rows[2 * HELD_OUT_ROWS :]
    results = compare(
        place=lambda run: _short_name(run.variant),
        train=splits["train"],
        dev=splits["dev"],
        test=splits["test"],
        curves=False,
        out=folder,
        source=["de", "fr"],
        target="en",
        preset="tiny",
        vocab_size=300,  # the grammar gives few more
        epochs=EPOCHS,
        validate_every=10**9,  # at the end only
        threads=threads,
        device=device,
    )
    if not results:  # one of MPI's other ranks
        return ""
    for split, part in splits.items():
        for language in ("de", "fr", "en"):
            text = "".join(row[language] + "\n" for row in part)
            (folder / f"{split}.{language}").write_text(text, encoding="utf-8")
    return _report(folder, splits["test"], results["systems"])


def _short_name(variant: Variant) -> str:
    return variant.name if variant.method == SINGLE else variant.method


def _report(folder: Path, test: list[dict[str, str]], systems: list[dict[str, Any]]) -> str:
    references, outputs = [row["en"] for row in test], {}
    lines = ["", _INTRODUCTION, "", f"BLEU on {len(test)} unseen sentences:"]
    for system in systems:
        variant = Variant(tuple(system["sources"]), system["method"])
        name, path = _short_name(variant), folder / "translations" / f"{Run(variant, 1).name}.en"
        outputs[name] = path.read_text(encoding="utf-8").split("\n")
        label = f"{name} alone" if variant.method == SINGLE else f"de+fr, {name}"
        lines.append(f"  {label:22}{system['bleu']:6.1f}")
    hard = [i for i, en in enumerate(references) if en not in (outputs["de"][i], outputs["fr"][i])]
    lines += ["", "Sentences that neither source got right alone:"]
    for i in hard[:3]:
        shown = {"German": test[i]["de"], "French": test[i]["fr"], "English": references[i]}
        shown |= {f"-> {name}": translations[i] for name, translations in outputs.items()}
        lines += ["", *(f"  {label:18}{text}" for label, text in shown.items())]
    return "\n".join([*lines, _NEXT])
