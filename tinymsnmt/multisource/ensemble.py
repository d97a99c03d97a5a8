"""The multi-source ensemble (Firat et al. 2016; section 3.1.2 of Dabre et al.).

Separately trained models each read their own source, and vote on every target piece.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.models.decodable import Decodable, Sources, has_text
from tinymsnmt.nn.loss import log_softmax

AVERAGES = ("logits", "logprobs", "probs")


class State(NamedTuple):
    members: list[Any]
    weights: Array  # (rows, members) on the host; each row sums to 1

    @property
    def attention(self) -> list[Array]:
        return [weights for member in self.members for weights in member.attention]


class Ensemble:
    """Decodes like one model, whose encoders are those of all members, in order."""

    def __init__(
        self, members: Sequence[Decodable], weights: Sequence[float], average: str = "logits"
    ) -> None:
        self.members, self.weights, self.average = members, np.asarray(weights, float), average
        self.encoder_count = sum(member.encoder_count for member in members)

    def start(self, sources: Sources) -> State:
        states, has_source = [], []
        for member in self.members:
            sides, sources = sources[: member.encoder_count], sources[member.encoder_count :]
            states.append(member.start(sides))
            has_source.append(np.any([has_text(side) for side in sides], axis=0))
        # A member whose source is empty (EOS alone) abstains, unless all of them would.
        weights = np.transpose(has_source) * self.weights
        weights[weights.sum(axis=1) == 0] = self.weights
        return State(states, weights / weights.sum(axis=1, keepdims=True))

    def step(self, state: State, previous: Array) -> tuple[Array, State]:
        pairs = zip(self.members, state.members, strict=True)
        votes, states = zip(*(member.step(inner, previous) for member, inner in pairs), strict=True)
        xp = namespace(votes[0])
        weights = xp.asarray(state.weights.T[:, :, None], votes[0].dtype)  # (members, rows, 1)
        if self.average == "probs":
            mean = sum(w * xp.exp(logp) for w, logp in zip(weights, votes, strict=True))
            logp = xp.log(xp.maximum(mean, 1e-37))  # float32 could underflow to log(0)
        else:
            logp = sum(w * logp for w, logp in zip(weights, votes, strict=True))
        if self.average == "logits":
            # Logits differ from log-probabilities by a constant in each row, which softmax ignores.
            logp = log_softmax(logp)
        return logp, State(list(states), state.weights)

    def reorder(self, state: State, rows: Array) -> State:
        pairs = zip(self.members, state.members, strict=True)
        return State([member.reorder(inner, rows) for member, inner in pairs], state.weights[rows])
