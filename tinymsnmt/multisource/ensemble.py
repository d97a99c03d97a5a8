"""The multi-source ensemble (Firat et al. 2016; section 3.1.2 of Dabre et al.).

Separately trained models each read their own source, and vote on every target piece.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.messages import InputError, check_number
from tinymsnmt.models.decodable import Decodable, Sources, has_text
from tinymsnmt.nn.loss import log_softmax
from tinymsnmt.text.arguments import in_order

AVERAGES = ("logits", "logprobs", "probs")


class EnsembleState(NamedTuple):
    members: list[Any]
    voters: Array  # (rows, members) on the host: who has a source to go by
    votes: Sequence[Array] = ()  # each member's log-probabilities at the last step

    @property
    def attention(self) -> list[Array]:
        return [weights for member in self.members for weights in member.attention]


def mix(votes: Sequence[Array], weights: Array, voters: Array, average: str) -> Array:
    """The members' log-probabilities (rows, V) -> the ensemble's."""
    xp, shares = namespace(votes[0]), voters * weights
    for otherwise in (voters, weights):  # only those of weight 0 have a source, or none has
        shares = np.where(shares.any(axis=1, keepdims=True), shares, otherwise)
    shares /= shares.sum(axis=1, keepdims=True)
    pairs = zip(xp.asarray(shares.T[:, :, None], votes[0].dtype), votes, strict=True)
    if average == "probs":
        mean: Any = sum(share * xp.exp(logp) for share, logp in pairs)
        return xp.log(xp.maximum(mean, 1e-37))  # float32 could underflow to log(0)
    mean = sum(share * logp for share, logp in pairs)
    # Logits differ from log-probabilities by a constant in each row, which softmax ignores.
    return log_softmax(mean) if average == "logits" else mean


class Ensemble:
    """Decodes like one model, whose encoders are those of all members, in order.

    A member whose source is empty (EOS alone) abstains.
    """

    def __init__(
        self, members: Sequence[Decodable], weights: Sequence[float], average: str = "logits"
    ) -> None:
        if average not in AVERAGES:
            raise InputError(f"--average must be one of {', '.join(AVERAGES)}, not {average!r}")
        self.members, self.average = members, average
        self.weights = check_weights(weights, len(members))
        self.encoder_count = sum(member.encoder_count for member in members)

    def start(self, sources: Sources) -> EnsembleState:
        if len(sources) != self.encoder_count:
            raise InputError(f"give a source for each of the {self.encoder_count} encoders")
        states, voters = [], []
        for member in self.members:
            sides, sources = sources[: member.encoder_count], sources[member.encoder_count :]
            states.append(member.start(sides))
            voters.append(np.any([has_text(side) for side in sides], axis=0))
        return EnsembleState(states, np.transpose(voters))

    def step(self, state: EnsembleState, previous: Array) -> tuple[Array, EnsembleState]:
        pairs = zip(self.members, state.members, strict=True)
        votes, states = zip(*(member.step(inner, previous) for member, inner in pairs), strict=True)
        logp = mix(votes, self.weights, state.voters, self.average)
        return logp, EnsembleState(list(states), state.voters, votes)

    def reorder(self, state: EnsembleState, rows: Array) -> EnsembleState:
        pairs = zip(self.members, state.members, strict=True)
        return EnsembleState(
            [member.reorder(inner, rows) for member, inner in pairs], state.voters[rows]
        )


def check_weights(weights: Sequence[float], models: int) -> Array:
    for weight in (weights := list(in_order(weights, "weights"))):
        check_number("--weights", weight, 0)
    if len(weights) != models or not any(weights):
        raise InputError(f"--weights needs {models} numbers, one a model, not all 0")
    return np.array(weights, float)
