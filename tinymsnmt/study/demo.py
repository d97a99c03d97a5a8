"""`demo`: a small `compare`, on a generated corpus."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError, note, notes_to, quoted
from tinymsnmt.study.compare import run_study
from tinymsnmt.study.plan import SINGLE, Run, Variant
from tinymsnmt.text.toy_corpus import generate

TRAIN_ROWS, HELD_OUT_ROWS, EPOCHS = 3000, 200, 5

_INTRODUCTION = """\
This corpus is generated from a toy grammar, in which each source hides what the other shows:
French "son" is his or her, and "avocat" a lawyer or an avocado; German "Uhr" is a clock or a
watch, and "Schnecke" a snail or a slug. On real text the gains are smaller."""
_NEXT = """
For real text:
  {program} corpus get multi30k --out data
  {program} train --train data/train --dev data/val --source de fr --target en --out runs/de+fr

The corpus and the models are in {folder}. Try one:
  {program} translate {model} --input {test}"""


def demo(out: str | None = None, **hardware: Any) -> str:
    """Writes the corpus and the models into `out`, or a new folder, and returns the report."""
    folder = Path(out or tempfile.mkdtemp(prefix="tinymsnmt-demo-")).expanduser()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Change --out")
    rows = generate(TRAIN_ROWS + 2 * HELD_OUT_ROWS)
    splits = {"test": rows[:HELD_OUT_ROWS], "dev": rows[HELD_OUT_ROWS : 2 * HELD_OUT_ROWS]}
    splits["train"] = rows[2 * HELD_OUT_ROWS :]
    options = {"out": folder, "source": ["de", "fr"], "target": "en", "preset": "tiny"}
    options |= {"methods": ["concat", "multi-encoder", "ensemble"], "epochs": EPOCHS}
    options |= {"vocab_size": 300, "validate_every": 10**9}  # all that it has; at the end only
    note("training four tiny models, which takes about a minute")
    with notes_to(lambda _: None):  # the progress bar says enough
        study = run_study(splits | options | hardware, place=lambda run: _short_name(run.variant))
    if not study:  # one of MPI's other ranks
        return ""
    for split, part in splits.items():
        for language in ("de", "fr", "en"):
            text = "".join(row[language] + "\n" for row in part)
            (folder / f"{split}.{language}").write_text(text, encoding="utf-8")
    python = f"{quoted(sys.executable)} -m "
    program = "tinymsnmt" if shutil.which("tinymsnmt") else python + "tinymsnmt"
    model, test = (quoted(str(folder / name)) for name in ("concat", "test"))
    next_steps = _NEXT.format(program=program, folder=folder, model=model, test=test)
    return f"{_report(folder, splits['test'], study)}\n{next_steps}"


def _short_name(variant: Variant) -> str:
    return variant.name if variant.method == SINGLE else variant.method


def _report(folder: Path, test: list[dict[str, str]], systems: Sequence[dict[str, Any]]) -> str:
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
    return "\n".join(lines)
