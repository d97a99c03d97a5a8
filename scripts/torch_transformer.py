"""Our one-source Transformer as a `torch.nn.Transformer`: the yardstick and the tests' oracle."""

import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scripts.torch_model import pad
from tinymsnmt.models.decodable import BOS, Sources
from tinymsnmt.models.transformer import Transformer


class Model(nn.Module):
    """Has the sizes, the precision and a copy of the weights of `ours`."""

    def __init__(self, ours: Transformer, dropout: float = 0.0) -> None:
        super().__init__()
        weights = {name: torch.tensor(p.value) for name, p in ours.parameters().items()}
        (V, E), layers = weights["decoder.embedding.table"].shape, len(ours.decoder.blocks)
        F = len(weights["decoder.blocks.0.feed.inner.widen.b"])
        heads = ours.decoder.blocks[0].crosses[0].inner.heads
        with warnings.catch_warnings(action="ignore"):  # that norm_first rules out nested tensors
            self.body = nn.Transformer(
                E, heads, layers, layers, F, dropout, batch_first=True, norm_first=True
            )
        for layer in (*self.body.encoder.layers, *self.body.decoder.layers):
            layer.dropout.p = 0  # like ours, it drops out only what a sublayer returns
            for attention in (layer.self_attn, getattr(layer, "multihead_attn", layer.self_attn)):
                attention.dropout = 0
        self.source = nn.Embedding(len(weights["encoders.0.embedding.table"]), E)
        self.target, self.bias = nn.Embedding(V, E), nn.Parameter(torch.zeros(V))
        self.drop = nn.Dropout(dropout)
        self.to(weights["output.b"].dtype)
        with torch.no_grad():
            for name, view in self._counterparts(lambda parameter: parameter):
                view.copy_(weights[name])

    def gradients_by_our_names(self) -> dict[str, np.ndarray]:
        return {name: x.numpy() for name, x in self._counterparts(lambda parameter: parameter.grad)}

    def _counterparts(self, of: Callable[[Tensor], Tensor]) -> Iterator[tuple[str, Tensor]]:
        yield "encoders.0.embedding.table", of(self.source.weight)
        yield "decoder.embedding.table", of(self.target.weight)
        yield "output.b", of(self.bias)
        E, modules = self.target.embedding_dim, {}
        for side, stack in (("encoders.0", self.body.encoder), ("decoder", self.body.decoder)):
            modules[f"{side}.norm"] = stack.norm
            for k, layer in enumerate(stack.layers):
                block = f"{side}.blocks.{k}"
                attentions = {f"{block}.own.inner.attention": layer.self_attn}
                modules[f"{block}.own.norm"] = layer.norm1
                modules[f"{block}.feed.norm"] = getattr(layer, "norm3", layer.norm2)
                modules[f"{block}.feed.inner.widen"] = layer.linear1
                modules[f"{block}.feed.inner.narrow"] = layer.linear2
                if side == "decoder":
                    attentions[f"{block}.crosses.0.inner"] = layer.multihead_attn
                    modules[f"{block}.crosses.0.norm"] = layer.norm2
                for name, attention in attentions.items():
                    modules[f"{name}.output"] = attention.out_proj
                    for kind, both in (
                        ("W", attention.in_proj_weight),
                        ("b", attention.in_proj_bias),
                    ):
                        yield f"{name}.query.{kind}", of(both)[:E]
                        yield f"{name}.pair.{kind}", of(both)[E:]
        for name, module in modules.items():
            yield f"{name}.{'gain' if name.endswith('norm') else 'W'}", of(module.weight)
            yield f"{name}.b", of(module.bias)

    def _embed(self, table: nn.Embedding, ids: Tensor) -> Tensor:
        E, like = table.embedding_dim, {"dtype": self.bias.dtype, "device": ids.device}
        angles = torch.arange(ids.shape[1], **like)[:, None] / 1e4 ** (
            torch.arange(0, E, 2, **like) / E
        )
        return self.drop(table(ids) * E**0.5 + torch.cat([angles.sin(), angles.cos()], 1))

    def loss(self, sources: Sources, targets: Sequence[Sequence[int]], smoothing: float) -> Tensor:
        """Summed over the target tokens."""
        device = self.bias.device
        (source, is_real), (ids, real) = pad(sources[0], device), pad(targets, device)
        x = self.body(
            self._embed(self.source, source),
            self._embed(self.target, functional.pad(ids, (1, -1), value=BOS)),
            tgt_mask=self.body.generate_square_subsequent_mask(
                ids.shape[1], device, self.bias.dtype
            ),
            src_key_padding_mask=~is_real,
            memory_key_padding_mask=~is_real,
            tgt_is_causal=True,
        )
        logits = functional.linear(x[real], self.target.weight, self.bias)
        return functional.cross_entropy(
            logits, ids[real], reduction="sum", label_smoothing=smoothing
        )
