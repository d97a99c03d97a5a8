"""Our one-source Transformer in CTranslate2, the fastest CPU decoder that we know: a peer."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np

from tinymsnmt.models.transformer import sinusoids
from tinymsnmt.system import System


def load(folder: Path, threads: int, beam: int, batch_size: int) -> Callable[[Any], list[str]]:
    """Returns a function from rows to translations."""
    system = System.load(folder, np)
    with tempfile.TemporaryDirectory() as converted:
        _spec(system).save(converted)
        translator = ctranslate2.Translator(
            converted, compute_type="float32", inter_threads=threads, intra_threads=1
        )

    def translate(rows: list[dict[str, str]]) -> list[str]:
        pieces = [[system.subwords_of(k).encode(text) for k, text in row.items()] for row in rows]
        results = translator.translate_batch(
            [list(map(str, ids)) for ids in system.encoder_inputs(pieces)[0]],
            max_batch_size=batch_size,
            beam_size=beam,
            disable_unk=True,
            max_decoding_length=100,
        )
        return [system.target.decode(map(int, result.hypotheses[0])) for result in results]

    return translate


def _spec(system: System) -> Any:
    ours, settings = system.network, system.settings
    spec = ctranslate2.specs.TransformerSpec.from_config(settings.layers, settings.heads)
    for theirs, stack in ((spec.encoder, ours.encoders[0]), (spec.decoder, ours.decoder)):
        table = stack.embedding.table.value
        (theirs.embeddings[0] if theirs is spec.encoder else theirs.embeddings).weight = table
        theirs.position_encodings.encodings = sinusoids(np.arange(1024), table)
        _fill(theirs, stack.norm)
        for layer, block in zip(theirs.layer, stack.blocks, strict=True):
            own, feed = block.own.inner.attention, block.feed
            _fill(layer.self_attention, block.own.norm, [own.query, own.pair], [own.output])
            for cross in block.crosses:
                parts = [cross.inner.query], [cross.inner.pair], [cross.inner.output]
                _fill(layer.attention, cross.norm, *parts)
            _fill(layer.ffn, feed.norm)
            _stack(layer.ffn.linear_0, [feed.inner.widen])
            _stack(layer.ffn.linear_1, [feed.inner.narrow])
    _stack(spec.decoder.projection, [ours.output])
    spec.register_source_vocabulary([str(i) for i in range(len(system.sources[0]))])
    spec.register_target_vocabulary([str(i) for i in range(len(system.target))])
    config = spec.config  # a piece's name is its id
    config.unk_token, config.bos_token, config.eos_token = "0", "1", "2"
    config.decoder_start_token = "1"
    spec.validate()
    spec.optimize()
    return spec


def _fill(theirs: Any, norm: Any, *linears: list[Any]) -> None:
    theirs.layer_norm.gamma, theirs.layer_norm.beta = norm.gain.value, norm.b.value
    for k, parts in enumerate(linears):
        _stack(theirs.linear[k], parts)


def _stack(theirs: Any, linears: list[Any]) -> None:
    theirs.weight = np.concatenate([linear.W.value for linear in linears])
    theirs.bias = np.concatenate([linear.b.value for linear in linears])
