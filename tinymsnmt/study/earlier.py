"""What an earlier call has left in a run's folder."""

from dataclasses import asdict
from pathlib import Path

from tinymsnmt.messages import InputError, note
from tinymsnmt.storage.folder import CHECKPOINT, WEIGHTS, load_vocabularies
from tinymsnmt.text.subwords import Subwords
from tinymsnmt.training.resume import check_same_data, resumed_settings
from tinymsnmt.training.run_folder import has_run_to_resume, read_log
from tinymsnmt.training.settings import Settings, flag


def part_done(
    folder: Path, settings: Settings, data: dict[str, dict[str, str]], target: Subwords | None
) -> float:
    """From 0 to exactly 1, when it is finished. A run of other settings or data is an error.

    It goes by the log, because a finished run's checkpoint may have been deleted.
    """
    if not ((folder / WEIGHTS).exists() or (folder / CHECKPOINT).exists()):
        return 0.0
    saved, languages = load_vocabularies(folder), [*settings.source, settings.target]
    resumed_settings(asdict(settings), saved.config, folder)
    own = {split: {name: digests[name] for name in languages} for split, digests in data.items()}
    check_same_data(saved, own, target, folder)

    log = read_log(folder)
    unit, budget = ("step", settings.steps) if settings.steps else ("epoch", settings.epochs)
    part = log[-1][unit] / budget if log else 0.0
    if part > 1:
        raise InputError(
            f"{folder} has trained for {log[-1][unit]:g} {unit}s, which is more than {budget}. "
            f"Raise --{unit}s, or change --out"
        )
    for name in ("epochs", "steps", "patience", "validate_every"):
        if saved.config.get(name) != getattr(settings, name):
            note(f"warning: {folder} began with another {flag(name)}, so it differs from a new run")
            break
    merits = [(e[f"dev_{settings.metric}"], -e["dev_loss"]) for e in log if "dev_loss" in e]
    stalled = len(merits) - 1 - merits.index(max(merits)) if merits else 0
    if 0 < settings.patience <= stalled or (part == 1 and "dev_loss" in log[-1]):
        return 1.0
    has_run_to_resume(folder, resume=True)  # raises if the checkpoint is gone
    return min(part, 0.999)
