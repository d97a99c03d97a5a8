"""Our recurrent models in eager PyTorch: the benchmark's yardstick and the tests' oracle.

They are written as a PyTorch user would write them, with the library's own LSTMs and loss, and
share no computation with the package.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import rnn

from tinymsnmt.models.decodable import BOS, EOS, Sources
from tinymsnmt.models.rnn import RNN
from tinymsnmt.nn.decoder import Luong

Memory = tuple[Tensor, ...]  # keys, values, mask, and (B, sources, S): where each source is
State = tuple[Tensor, ...]  # s, c, and each encoder's track (B, 1 + S)


def pad(sentences: Sequence[Sequence[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """Ids (B, T), and where they are real."""
    ids = rnn.pad_sequence([torch.tensor(s) for s in sentences], True, -1).to(device)
    return ids.clamp(min=0), ids >= 0


class Source(nn.Module):
    """An encoder and its attention."""

    def __init__(self, V: int, E: int, G: int, H: int, A: int, luong: bool, jumps: int) -> None:
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(V, E), nn.LSTM(E, G, bidirectional=True)
        self.norm = nn.LayerNorm(2 * G) if luong else None
        self.key, self.query = nn.Linear(2 * G + E * luong, A), nn.Linear(H, A, bias=False)
        self.v = nn.Parameter(torch.zeros(A))
        self.theta = nn.Parameter(torch.zeros(2 * jumps + 1)) if jumps else None

    def encode(
        self, sentences: Sequence[Sequence[int]], drop: nn.Module
    ) -> tuple[Memory, Tensor, Tensor]:
        ids, real = pad(sentences, self.v.device)
        packed = rnn.pack_padded_sequence(ids, list(map(len, sentences)), True, False)
        x = drop(self.embedding(packed.data) * self.embedding.embedding_dim**0.5)
        states, (final, _) = self.lstm(packed._replace(data=x))
        if self.norm:
            states = states._replace(data=torch.cat([self.norm(states.data), x], 1))
        values, _ = rnn.pad_packed_sequence(states, True)
        mask = real.to(values.dtype).log()
        starts = functional.pad(ids == EOS, (1, -1), value=True) & real
        sources = functional.one_hot(starts.cumsum(1) - 1).transpose(1, 2).to(values.dtype)
        track = functional.pad(starts, (0, 1)).to(values.dtype)
        return (self.key(values), values, mask, sources), torch.cat(final.unbind(), 1), track

    def attend(self, memory: Memory, s: Tensor, track: Tensor) -> tuple[Tensor, Tensor]:
        """(B, T, H) -> contexts (B, T, D), and the new track."""
        keys, values, mask, sources = memory
        scores = torch.tanh(keys.unsqueeze(1) + self.query(s).unsqueeze(2)) @ self.v
        weights = (scores + mask.unsqueeze(1)).softmax(2)
        if self.theta is None:
            return torch.bmm(weights, values), track
        longest, places = len(self.theta) // 2, torch.arange(-1, mask.shape[1], device=s.device)
        d = (places[1:] - places.unsqueeze(1)).clamp(-longest, longest)
        first = (1 + (d.to(s.dtype) - 1) ** 2 / 4) ** -2 * (d.abs() < longest) + 0.0005
        jumps, steps = first * self.theta.exp()[d + longest], []
        for content in weights.unbind(1):
            steps.append(u := content * (track @ jumps))
            totals = (u.unsqueeze(1) * sources).sum(2, keepdim=True)
            track = functional.pad(u / ((totals * sources).sum(1) + 1e-20), (1, 0))
        return torch.bmm(functional.normalize(torch.stack(steps, 1), 1, 2), values), track


class Model(nn.Module):
    """Has the sizes, the precision and a copy of the weights of `ours`."""

    def __init__(self, ours: RNN, dropout: float = 0.0) -> None:
        super().__init__()
        weights = {name: torch.tensor(p.value) for name, p in ours.parameters().items()}
        (V, E), (H, A) = weights["embedding.table"].shape, weights["decoder.attentions.0.U"].shape
        R, G = len(weights["readout.hidden.b"]) // 2, len(weights["encoders.0.lstm.leftward.U"])
        self.luong, n = isinstance(ours.decoder, Luong), ours.encoder_count
        jumps = len(weights.get("decoder.jumps.0.theta", [])) // 2
        self.sources = nn.ModuleList(
            Source(len(encoder.embedding.table.value), E, G, H, A, self.luong, jumps)
            for encoder in ours.encoders
        )
        self.bridge, self.embedding = nn.Linear(2 * G * n, H), nn.Embedding(V, E)
        C = n * self.sources[0].key.in_features
        self.cell = nn.LSTM(E, H, batch_first=True) if self.luong else nn.LSTMCell(E + C, H)
        self.norm = nn.LayerNorm(R) if self.luong else None
        self.hidden, self.output = nn.Linear(E + C + H, 2 * R), nn.Linear(R, V)
        if R == E:
            self.output.weight = self.embedding.weight
        self.drop = nn.Dropout(dropout)
        self.to(weights["embedding.table"].dtype)
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.zero_()  # an LSTM's second bias, which we lack, stays 0
            for name, parts in self._counterparts(lambda parameter: parameter):
                for part, value in zip(
                    parts, weights[name].split([len(p) for p in parts]), strict=True
                ):
                    part.copy_(_swap_gates(name, value))

    def gradients_by_our_names(self) -> dict[str, np.ndarray]:
        pairs = self._counterparts(lambda parameter: parameter.grad)
        return {name: _swap_gates(name, torch.cat(parts)).numpy() for name, parts in pairs}

    def _counterparts(self, of: Callable[[Tensor], Tensor]) -> Iterator[tuple[str, list[Tensor]]]:
        """Each of our parameters, and the views that make it up when stacked."""
        linears = {"bridge.linear": self.bridge, "readout.hidden": self.hidden}
        norms = {f"encoders.{k}.norm": source.norm for k, source in enumerate(self.sources)}
        for name, norm in (norms | {"readout.norm": self.norm}).items() if self.luong else []:
            yield f"{name}.gain", [of(norm.weight)]
            yield f"{name}.b", [of(norm.bias)]
        for k, source in enumerate(self.sources):
            yield f"encoders.{k}.embedding.table", [of(source.embedding.weight)]
            for direction, suffix in (("rightward", "l0"), ("leftward", "l0_reverse")):
                name = f"encoders.{k}.lstm.{direction}"
                yield f"{name}.input.W", [of(getattr(source.lstm, f"weight_ih_{suffix}"))]
                yield f"{name}.input.b", [of(getattr(source.lstm, f"bias_ih_{suffix}"))]
                yield f"{name}.U", [of(getattr(source.lstm, f"weight_hh_{suffix}")).T]
            yield f"decoder.attentions.{k}.U", [of(source.query.weight).T]
            yield f"decoder.attentions.{k}.v", [of(source.v)]
            if source.theta is not None:
                yield f"decoder.jumps.{k}.theta", [of(source.theta)]
            linears[f"decoder.attentions.{k}.key"] = source.key
        E = self.embedding.embedding_dim
        yield "embedding.table", [of(self.embedding.weight)]
        W, U, b = (
            of(getattr(self.cell, name + "_l0" * self.luong))
            for name in ("weight_ih", "weight_hh", "bias_ih")
        )
        yield "decoder.input.W", [W[:, :E]]
        yield "decoder.input.b", [b]
        yield "decoder.U", [W[:, E:].T, U.T]
        yield "readout.output.b", [of(self.output.bias)]
        if self.output.weight is not self.embedding.weight:
            yield "readout.output.W", [of(self.output.weight)]
        for name, linear in linears.items():
            yield f"{name}.W", [of(linear.weight)]
            yield f"{name}.b", [of(linear.bias)]

    def _start(self, sources: Sources) -> tuple[Sequence[Memory], State]:
        memories, finals, tracks = zip(
            *(m.encode(x, self.drop) for m, x in zip(self.sources, sources, strict=True)),
            strict=False,
        )
        s = torch.tanh(self.bridge(torch.cat(finals, 1)))
        return memories, (s, torch.zeros_like(s), *tracks)

    def _embed(self, ids: Tensor) -> Tensor:
        return self.drop(self.embedding(ids) * self.embedding.embedding_dim**0.5)

    def _attend(
        self, memories: Sequence[Memory], s: Tensor, tracks: Sequence[Tensor]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        each = zip(self.sources, memories, tracks, strict=True)
        contexts, tracks = zip(*(m.attend(x, s, track) for m, x, track in each), strict=True)
        return torch.cat(contexts, 2), tracks

    def _decode(self, memories: Sequence[Memory], state: State, ys: Tensor) -> tuple[Tensor, State]:
        """Embeddings (B, T, E) -> features (B, T, .), and the last state."""
        s, c, *tracks = state
        if self.luong:
            states, (s, c) = self.cell(ys, (s.unsqueeze(0), c.unsqueeze(0)))
            contexts, tracks = self._attend(memories, states, tracks)
            return torch.cat([ys, contexts, states], 2), (s[0], c[0], *tracks)
        steps = []
        for y in ys.unbind(1):
            context, tracks = self._attend(memories, s.unsqueeze(1), tracks)
            s, c = self.cell(x := torch.cat([y, context.squeeze(1)], 1), (s, c))
            steps.append(torch.cat([x, s], 1))
        return torch.stack(steps, 1), (s, c, *tracks)

    def _logits(self, features: Tensor) -> Tensor:
        f, E = self.drop(features), self.embedding.embedding_dim
        x = self.hidden(f).view(len(f), 2, -1).amax(1)
        if self.norm:
            contexts = f[:, E : -self.bridge.out_features].unflatten(1, (len(self.sources), -1))
            x = self.norm(x + functional.pad(contexts[:, :, -E:].sum(1), (0, x.shape[1] - E)))
        return self.output(x)

    def loss(self, sources: Sources, targets: Sequence[Sequence[int]], smoothing: float) -> Tensor:
        """Summed over the target tokens."""
        (memories, state), (ids, real) = self._start(sources), pad(targets, self.bridge.bias.device)
        ys = self._embed(functional.pad(ids, (1, -1), value=BOS))
        logits = self._logits(self._decode(memories, state, ys)[0][real])
        return functional.cross_entropy(
            logits, ids[real], reduction="sum", label_smoothing=smoothing
        )

    @torch.inference_mode()
    def beam_search(
        self, sources: Sources, limits: Sequence[int], K: int, forbidden: np.ndarray | None = None
    ) -> list[list[int]]:
        """The best hypothesis of each sentence, by the rules of our search, in (B, K) tensors."""
        B, limit = len(limits), torch.tensor(limits)
        memories, state = self._start(sources)
        memories = [tuple(x.repeat_interleave(K, 0) for x in memory) for memory in memories]
        state = tuple(x.repeat_interleave(K, 0) for x in state)
        scores = torch.full((B, K), -math.inf, dtype=state[0].dtype)
        scores[:, 0] = 0
        pieces, room = torch.full((B * K, 1), BOS), torch.full((B, 1), K)
        best = [(-math.inf, [EOS])] * B
        while scores.isfinite().any():
            length = pieces.shape[1]
            features, state = self._decode(memories, state, self._embed(pieces[:, -1:]))
            logp = self._logits(features[:, 0]).log_softmax(1).view(B, K, -1)
            logp[:, :, : EOS + (length == 1)] = -math.inf
            if forbidden is not None:
                logp[torch.arange(B).unsqueeze(1), :, torch.from_numpy(forbidden)] = -math.inf
            logp[limit <= length, :, EOS + 1 :] = -math.inf
            scores, index = logp.add_(scores.unsqueeze(2)).flatten(1).topk(K)
            scores[torch.arange(K) >= room] = -math.inf
            rows = (index // logp.shape[2] + K * torch.arange(B).unsqueeze(1)).flatten()
            pieces = torch.cat([pieces[rows], (index % logp.shape[2]).view(-1, 1)], 1)
            state = tuple(x[rows] for x in state)
            ended = (pieces[:, -1].view(B, K) == EOS) & scores.isfinite()
            for b, k in ended.nonzero().tolist():
                best[b] = max(
                    best[b], (scores[b, k].item() / length, pieces[b * K + k, 1:].tolist())
                )
            room -= ended.sum(1, keepdim=True)
            scores[ended] = -math.inf
        return [ids for _, ids in best]


def _swap_gates(name: str, x: Tensor) -> Tensor:
    """Our gates are i, f, o, g, and PyTorch's are i, f, g, o."""
    if ".lstm." not in name and not name.startswith(("decoder.input", "decoder.U")):
        return x
    axis = 1 if name.endswith(".U") else 0
    i, f, third, fourth = x.chunk(4, axis)
    return torch.cat([i, f, fourth, third], axis)
