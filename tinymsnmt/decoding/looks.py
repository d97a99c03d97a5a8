"""From the weights of a forced walk to an Attention that shows words, and no tags."""

from collections.abc import Iterator, Sequence

import numpy as np

from tinymsnmt.backend.arrays import Array
from tinymsnmt.decoding.parts import Part
from tinymsnmt.messages import InputError
from tinymsnmt.models.decodable import EOS
from tinymsnmt.pictures.attention import Attention, SourceAttention
from tinymsnmt.system import System
from tinymsnmt.text.subwords import TAGS


def attention_of(
    text: str,
    parts: Sequence[Part],  # of one row, with their targets
    looks: Sequence[list[Array]],  # [part][encoder], (T, S)
    members: Sequence[System],
    models: Sequence[int],  # which model each member belongs to
) -> Attention:
    """The parts follow each other, and each looks only at its own sources."""
    if not all(looks):
        raise InputError("this network shows no attention. Give its decoding state `attention`")
    pieces = []
    for part in parts:
        units = dict(zip(TAGS, part.units, strict=False))
        pieces += [units.get(piece, piece) for piece in members[0].target.pieces(part.target)]
    labels = [
        (name, k) for k, own in zip(models, members, strict=True) for name in own.settings.source
    ]
    by_part = (_by_source(part, own, members) for part, own in zip(parts, looks, strict=True))
    sources = []
    for (language, model), own in zip(labels, zip(*by_part, strict=True), strict=True):
        names = [name for part_names, _ in own for name in part_names]
        weights, top, left = np.zeros((len(pieces), len(names)), own[0][1].dtype), 0, 0
        for _, block in own:
            weights[top : top + len(block), left : left + block.shape[1]] = block
            top, left = top + len(block), left + block.shape[1]
        sources.append(SourceAttention(language, model, names, weights))
    return Attention(text, pieces, sources)


def _by_source(
    part: Part, looks: list[Array], members: Sequence[System]
) -> Iterator[tuple[list[str], Array]]:
    """Cuts each encoder's weights where its languages meet. A tag counts as the piece before it."""
    encoders = iter(looks)
    for member, pieces in zip(members, part.pieces, strict=True):
        ids_of = dict(zip(member.settings.source, pieces, strict=True))
        for languages in member.settings.encoder_languages:
            weights = next(encoders)
            for language in languages:
                has_end = member.settings.jumps > 0 or language == languages[-1]
                ids, subwords = ids_of[language] + [EOS] * has_end, member.subwords_of(language)
                own, weights = weights[:, : len(ids)], weights[:, len(ids) :]
                kept = [j for j, piece in enumerate(ids) if piece not in subwords.tags]
                own = np.add.reduceat(own, kept, axis=1) if kept else own
                yield subwords.pieces(ids[j] for j in kept), own
