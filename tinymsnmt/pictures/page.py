"""The attention page: one HTML file with no scripts. The browser shapes its text."""

import base64
import struct
from collections.abc import Iterator, Mapping
from html import escape

import numpy as np

from tinymsnmt.backend.arrays import Array
from tinymsnmt.pictures.words import Alignment, Block, shares

COLOURS = ["#1f5fa8", "#b8480f", "#20733a", "#7a3fa0", "#a8234f", "#0e6f78"]  # by language

# Every rule is inside .attention, so that in a notebook it leaves the rest of the page alone.
_STYLE = """<style>
/* Left to itself, Chromium on Linux may try a Tamil word in Grantha, which has a few letters. */
.attention { font: 15px/1.5 system-ui, "Noto Sans Tamil", sans-serif }
.attention { color: #111; background: #fff; overflow-x: auto }
.attention section { content-visibility: auto; contain-intrinsic-size: auto 800px }
.attention section { overflow-x: auto }
.attention h2 { font-size: 1em; margin: 2.5em 0 0 }
.attention p { margin: .4em 0; max-width: 48em; text-align: left }
.attention .shares { display: flex; width: 48em; max-width: 100%; height: 8px }
.attention table { border-collapse: collapse; margin: .8em 0 0 !important; font-size: 14px }
.attention tr { background: none !important; line-height: 20px }
.attention th, .attention td { padding: 0 !important; line-height: 20px }
.attention tbody tr + tr { border-top: 2px solid #000 }
.attention .words { text-align: right; vertical-align: top; white-space: nowrap }
.attention .words bdi { display: block; block-size: 20px; margin-inline: 5px; text-align: right }
.attention thead .words div { writing-mode: vertical-lr }
.attention img { display: block; image-rendering: pixelated; max-width: none !important }
.attention img { outline: 1px solid #ddd; outline-offset: -1px }
</style>
"""
_HEAD = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Attention</title>
{_STYLE}<body class="attention" style="margin: 2em">
<h1>Attention</h1>
<p>Each column is a word of the translation, and each row a source word. Darker is more attention,
on a square-root scale. A share counts the attention to a language's words, and leaves out the end
of the source.</p>
"""
SEPARATE = (
    "Here the sources have separate attentions, each of which sums to 1. So their shares are "
    "nearly equal by construction, and do not tell which language matters."
)


def page(alignments: Mapping[int, Alignment], shares_compete: bool) -> Iterator[str]:
    """`alignments` is by row number."""
    yield _HEAD + f"<p>{SEPARATE}</p>\n" * (not shares_compete)
    total = shares(list(alignments.values()))
    colours = colours_of(list(total))
    yield f"<h2>All rows ({len(alignments):,})</h2>\n{_shares(total, colours)}\n"
    for number, alignment in alignments.items():
        heat_map = _heat_map(alignment, colours, with_shares=True)
        yield f'<section id="row-{number}"><h2>Row {number}</h2>\n{heat_map}</section>\n'


def picture(alignment: Alignment, shares_compete: bool) -> str:
    """One row's heat map, for a notebook."""
    colours = colours_of(list(shares([alignment])))
    heat_map = _heat_map(alignment, colours, shares_compete)
    return f'{_STYLE}<div class="attention tex2jax_ignore mathjax_ignore">{heat_map}</div>'


def _heat_map(alignment: Alignment, colours: dict[str, str], with_shares: bool) -> str:
    blocks = [block for block in alignment.blocks if block.words]
    return (
        f'<p dir="auto" lang="">{escape(alignment.text)}</p>\n'
        f"{_shares(shares([alignment]), colours) * with_shares}\n"
        f'<table lang=""><thead><tr><td><td>{_words(alignment.words)}<tbody>\n'
        + "".join(_row(alignment, block, colours[block.language]) for block in blocks)
        + "</table>"
    )


def colours_of(languages: list[str]) -> dict[str, str]:
    return {language: COLOURS[k % len(COLOURS)] for k, language in enumerate(languages)}


def shade(weights: Array, colour: str) -> Array:
    """(..., 3) bytes, from white at 0 to the colour at 1. The root brings out weak attention."""
    full = np.frombuffer(bytes.fromhex(colour[1:]), np.uint8)
    return np.rint(255 - np.sqrt(weights.clip(0, 1))[..., None] * (255 - full)).astype(np.uint8)


def _shares(parts: dict[str, float], colours: dict[str, str]) -> str:
    names = [f'<b style="color:{colours[k]}">{escape(k)}</b> {v:.1%}' for k, v in parts.items()]
    bars = [f'<i style="flex:{v:.4f};background:{colours[k]}"></i>' for k, v in parts.items()]
    return f'<p>{", ".join(names)}</p><div class="shares">{"".join(bars)}</div>'


def _words(words: list[str]) -> str:
    cells = "".join(f"<bdi>{escape(word)}</bdi>" for word in words)
    return f'<td class="words"><div>{cells}</div>'


def _row(alignment: Alignment, block: Block, colour: str) -> str:
    width, height = (20 * size for size in block.weights.shape)
    image = base64.b64encode(_bitmap(shade(block.weights.T, colour))).decode()
    return (
        f'<tr><th style="color:{colour}">{escape(alignment.label(block))}&ensp;'
        f"{_words(block.words)}"
        f'<td><img width="{width}" height="{height}" alt="heat map" '
        f'src="data:image/bmp;base64,{image}">\n'
    )


def _bitmap(pixels: Array) -> bytes:
    """A BMP file: two headers, then blue, green and red from the bottom row up, padded to 4."""
    height, width, _ = pixels.shape
    rows = np.pad(pixels[::-1, :, ::-1].reshape(height, -1), [(0, 0), (0, -3 * width % 4)])
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + rows.size, 54, 40, width, height, 1, 24)
    return header + rows.tobytes()
