"""Attention as a figure for a paper, by matplotlib."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tinymsnmt.messages import InputError, note
from tinymsnmt.pictures.page import colours_of, shade
from tinymsnmt.pictures.words import Alignment, shares

try:
    import matplotlib
    from matplotlib import font_manager
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure as Figure

    if matplotlib.__version_info__ < (3, 11):  # the first to shape Indic and Arabic text
        raise ImportError(f"matplotlib {matplotlib.__version__} is too old")
except ImportError as error:
    raise InputError(f'pictures need the plot extra ({error}). Run pip install ".[plot]"') from None

_CELL = 0.17  # inches for a word


def save_attention(alignments: Sequence[Alignment], shares_compete: bool, path: Path) -> None:
    """A .pdf with a page for each, or a .png of the first."""
    words = [word for each in alignments for word in each.words]
    words += [word for each in alignments for block in each.blocks for word in block.words]
    families = _fonts_for("".join(words))
    # Publishers prefer embedded TrueType (42), but other fonts can only go in as Type 3.
    files = [font.fname for font in font_manager.fontManager.ttflist if font.name in families]
    is_truetype = all(file.lower().endswith(".ttf") for file in files)
    style: Any = {"font.family": families, "font.size": 8, "text.parse_math": False}
    style |= {"savefig.bbox": "tight", "pdf.fonttype": 42 if is_truetype else 3}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # _fonts_for has said so, once
        if path.suffix.lower() == ".png":
            _heat_map(alignments[0], shares_compete).savefig(path, dpi=150)
            return
        with PdfPages(path) as pdf:
            for alignment in alignments:
                pdf.savefig(_heat_map(alignment, shares_compete))


def _heat_map(alignment: Alignment, shares_compete: bool) -> Figure:
    """As in the paper: the target along the top, the sources down the side, a line between."""
    parts = shares([alignment])
    colours, blocks = colours_of(list(parts)), [b for b in alignment.blocks if b.words]
    pixels = np.concatenate([shade(block.weights.T, colours[block.language]) for block in blocks])
    height, width, _ = pixels.shape
    figure = Figure(figsize=(_CELL * width, _CELL * height))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(pixels, interpolation="none")
    axes.set_xticks(range(width), alignment.words, rotation=90)
    axes.set_yticks(range(height), [word for block in blocks for word in block.words])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    top = -0.5
    for block in blocks:
        axes.axhline(top, color="black", linewidth=1)
        label = alignment.label(block) + f"\n{parts[block.language]:.0%}" * shares_compete
        middle, top = top + len(block.words) / 2, top + len(block.words)
        axes.text(width, middle, label, color=colours[block.language], va="center", size=10)
    return figure


def _fonts_for(text: str) -> list[str]:
    """matplotlib's own font, then the installed ones that have most of what it lacks.

    matplotlib could fall back on all of them, but it would keep hundreds of files open.
    """
    missing, fonts = {ord(c) for c in text if c.isprintable()}, {}
    for font in font_manager.fontManager.ttflist:
        is_plain = font.weight == 400 and font.style == "normal" and "Last Resort" not in font.name
        if is_plain and font.name not in fonts:
            with suppress(OSError, RuntimeError):  # removed since it was listed, or a bitmap font
                fonts[font.name] = missing & font_manager.get_font(font.fname).get_charmap().keys()
    families = ["DejaVu Sans"]
    while missing := missing - fonts.get(families[-1], set()):
        best = max(sorted(fonts), key=lambda name: (len(fonts[name] & missing), "Sans" in name))
        if not fonts[best] & missing:
            note(
                f"warning: no font has {' '.join(map(chr, sorted(missing)[:10]))}. Install one, "
                f"such as Noto, and empty {matplotlib.get_cachedir()}"
            )
            break
        families.append(best)
    return families
