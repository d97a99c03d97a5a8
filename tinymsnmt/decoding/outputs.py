"""What a Translator returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hypothesis:
    text: str
    score: float  # log-probability / length ** length_penalty
