"""`demo`: the three methods against two baselines, trained on a small generated corpus."""

from pathlib import Path

from tinymsnmt.decoding.translator import Translator
from tinymsnmt.messages import InputError, note
from tinymsnmt.text.grammar import generate
from tinymsnmt.training.run import train
from tinymsnmt.training.validation import bleu

TRAIN_ROWS, HELD_OUT_ROWS, EPOCHS = 3000, 200, 5

_RUNS = {
    "de": (["de"], "concat"),
    "fr": (["fr"], "concat"),
    "concat": (["de", "fr"], "concat"),
    "multi-encoder": (["de", "fr"], "multi-encoder"),
}
_SYSTEMS = {name: [name] for name in _RUNS} | {"ensemble": ["de", "fr"]}
_INTRODUCTION = """\
This corpus is generated from a toy grammar, in which each source hides what the other shows:
French "son" is his or her, and "avocat" a lawyer or an avocado; German "Uhr" is a clock or a
watch, and "Schnecke" a snail or a slug. On real text the gains are smaller."""
_NEXT = """
For real text:
  tinymsnmt corpus get multi30k --out data
  tinymsnmt train --train data/train --dev data/val --source de fr --target en --out runs/de+fr
  tinymsnmt translate runs/de+fr --input data/test_2016_flickr"""


def demo(folder: Path, threads: int | None, device: str) -> str:
    """Writes the corpus and the models into `folder`, and returns the report."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Change --out")
    rows = generate(TRAIN_ROWS + 2 * HELD_OUT_ROWS)
    test, dev = rows[:HELD_OUT_ROWS], rows[HELD_OUT_ROWS : 2 * HELD_OUT_ROWS]
    splits = {"train": rows[2 * HELD_OUT_ROWS :], "dev": dev, "test": test}
    for number, (name, (source, method)) in enumerate(_RUNS.items(), 1):
        note(f"\nTraining {number} of {len(_RUNS)}, on a generated corpus: {name}")
        train(
            splits["train"],
            dev,
            out=folder / name,
            source=source,
            target="en",
            method=method,
            preset="tiny",
            epochs=EPOCHS,
            validate_every=10**9,  # at the end only
            threads=threads,
            device=device,
        )
    for split, part in splits.items():
        for language in ("de", "fr", "en"):
            text = "".join(row[language] + "\n" for row in part)
            (folder / f"{split}.{language}").write_text(text, encoding="utf-8")

    outputs = {}
    for name, members in _SYSTEMS.items():
        translator = Translator.load([folder / m for m in members], threads=threads, device=device)
        outputs[name] = translator.translate(test)
    return _report(test, outputs)


def _report(test: list[dict[str, str]], outputs: dict[str, list[str]]) -> str:
    references = [row["en"] for row in test]
    lines = ["", _INTRODUCTION, "", f"BLEU on {len(test)} unseen sentences:"]
    for name, translations in outputs.items():
        label = f"{name} alone" if name in ("de", "fr") else f"de+fr, {name}"
        lines.append(f"  {label:22}{bleu(translations, references, 'en'):6.1f}")
    hard = [i for i, en in enumerate(references) if en not in (outputs["de"][i], outputs["fr"][i])]
    lines += ["", "Sentences that neither source got right alone:"]
    for i in hard[:3]:
        shown = {"German": test[i]["de"], "French": test[i]["fr"], "English": references[i]}
        shown |= {f"-> {name}": translations[i] for name, translations in outputs.items()}
        lines += ["", *(f"  {label:18}{text}" for label, text in shown.items())]
    return "\n".join([*lines, _NEXT])
