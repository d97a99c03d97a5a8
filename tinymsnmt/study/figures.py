"""Learning curves, by matplotlib."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from tinymsnmt.pictures.figure import Figure  # or an error that says how to install matplotlib
from tinymsnmt.system import read_config
from tinymsnmt.text.corpus import PathLike
from tinymsnmt.training.run_folder import read_log


class _Picture(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows it, with or without pyplot."""
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


def learning_curves(*models: PathLike) -> Figure:
    """Training loss and dev BLEU by epoch, for these model folders. Seeds share a colour."""
    logs: dict[str, list[Any]] = {}
    folders = [Path(model).expanduser() for model in models]
    have_own_names = len({folder.name for folder in folders}) == len(folders)
    for folder in folders:
        read_config(folder)  # says so if it is no model
        name = re.sub(r"\.seed\d+$", "", folder.name if have_own_names else str(folder))
        logs.setdefault(name, []).append(read_log(folder))
    figure = _Picture(figsize=(11, max(4, 0.2 * len(logs))), layout="constrained")
    panels, lines = {"loss": "training loss", "dev_bleu": "dev BLEU, greedy"}, {}
    for axes, (key, label) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for k, (name, seeds) in enumerate(logs.items()):
            style = {"color": f"C{k % 10}", "linestyle": ["-", "--", ":", "-."][k // 10 % 4]}
            for log in seeds:
                points = [(line["epoch"], line[key]) for line in log if line.get(key) is not None]
                x, y = np.reshape(points, (-1, 2)).T
                (lines[name],) = axes.plot(x, y, marker="." * (len(x) < 30), linewidth=1, **style)
        axes.set(xlabel="epoch", ylabel=label)
    names = [name.replace("$", r"\$") for name in lines]  # or it would be read as mathematics
    figure.legend(lines.values(), names, loc="outside right upper", fontsize=8)
    return figure
