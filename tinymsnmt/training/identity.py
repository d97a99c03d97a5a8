"""What makes a run the same run: its settings, data, parents, borrowed pieces and user's class.

`--resume` and `compare` build on saved work only if all of these are as they were.
"""

import hashlib
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError
from tinymsnmt.networks import find_class
from tinymsnmt.settings import FIELDS, Settings, flag, label
from tinymsnmt.system import WEIGHTS, System, read_config, read_file
from tinymsnmt.training.claim import NEXT, holds_model
from tinymsnmt.training.data import Data
from tinymsnmt.training.job import Job

_MAY_CHANGE = {"epochs", "steps", "patience", "validate_every", "save_every", "log_every", "beam"}
_PYTHON = "{}.{}".format(*sys.version_info)  # another version compiles a class to other bytes


def identity(job: Job, data: Data) -> dict[str, Any]:
    """As config.json records it, beside the settings and the subwords."""
    weights = (read_file(parent, WEIGHTS) for parent in job.parents)
    return {
        "data_sha256": {"train": data.train.fingerprints(), "dev": data.dev.fingerprints()},
        "init": list(map(str, job.parents)) or None,
        "init_sha256": [hashlib.sha256(content).hexdigest() for content in weights],
        "target_subwords": job.target_subwords and str(job.target_subwords),
        "network": job.network and job.network.__name__,
        "network_sha256": {_PYTHON: job.fingerprint} if job.network else {},
    }


def check_same_run(folder: Path, saved: System, job: Job, data: Data) -> None:
    """Raises InputError unless `job` goes on with the run that is `saved` in `folder`."""
    network = job.network
    if network is not find_class(saved.record["network"], [network] if network else [], folder):
        raise InputError(f"{folder} was trained with no --network. Omit it, or change --out")
    _check_same_settings(folder, saved.settings, job.settings)
    before, now = saved.record, identity(job, data)
    differences = [
        f"the {language} text of --{name}"
        for name, digests in now["data_sha256"].items()
        for language, digest in digests.items()
        if before["data_sha256"].get(name, {}).get(language) != digest
    ]
    if data.target.pieces() != saved.target.pieces() if data.target else before["target_subwords"]:
        differences.append(f"--target-subwords, which was {before['target_subwords'] or 'absent'}")
    if job.parents and not (before["init"] and before["init_sha256"] in ([], now["init_sha256"])):
        differences.append(
            f"the model of --init, which was {' '.join(before['init'] or ['absent'])}"
        )
    if _PYTHON in before["network_sha256"] and before["network_sha256"] != now["network_sha256"]:
        differences.append(f"the code of {now['network']}, or a value that it uses")
    if differences:
        raise InputError(
            f"cannot resume {folder} as another run. What differs: {'; '.join(differences)}. "
            f"Change it back, {_ways_out(folder)}"
        )


def check_which_run(job: Job, new: System, kept: list[str]) -> None:
    """A stopped --overwrite must not be finished by a command that is meant for the old model.

    `kept` names what the `new` run was given, and this job was not.
    """
    if not holds_model(job.out):
        return
    old, record = read_config(job.out)
    before, now = asdict(old) | record, asdict(new.settings) | new.record
    differences = [name for name in kept if before[name] != now[name]]
    if differences and before["data_sha256"] == now["data_sha256"]:
        raise InputError(
            f"{job.out} holds a model, and a stopped run that would replace it. To finish that "
            f"run, give its {', '.join(differences)} again. To go on with the model, delete "
            f"{job.out / NEXT}"
        )


def _ways_out(folder: Path) -> str:
    give_up = f"delete {folder} to keep the model that it would replace, " * (folder.name == NEXT)
    return f"{give_up}start again with --overwrite, or change --out"


def _check_same_settings(folder: Path, saved: Settings, settings: Settings) -> None:
    before, now = asdict(saved), asdict(settings)
    changed = [name for name in FIELDS if before[name] != now[name]]
    if not (refused := [name for name in changed if name not in _MAY_CHANGE]):
        return
    differences = (f"{label(name)} was {before[name]} and is now {now[name]}" for name in refused)
    flags, keys = [], []
    for name in (name for name in changed if before[name] is not None):
        if FIELDS[name].get("help", True):
            flags += [flag(name), *(saved.source if name == "source" else [str(before[name])])]
        else:
            keys.append(f"{name} = {before[name]!r}")
    ways = [" ".join(flags)] * bool(flags) + [f"{', '.join(keys)} in --config"] * bool(keys)
    advice = f"To go on, give {' and '.join(ways)}" if ways else "To go on, leave that out"
    raise InputError(
        f"cannot resume {folder}: {'; '.join(differences).replace(' None', ' not set')}. "
        f"{advice}. Otherwise {_ways_out(folder)}"
    )
