"""What a Translator returns."""

from dataclasses import dataclass

from tinymsnmt.backend.arrays import Array


@dataclass(frozen=True)
class Hypothesis:
    text: str
    score: float  # log-probability / length ** length_penalty


@dataclass(frozen=True)
class SourceAttention:
    language: str
    model: int  # which member of an ensemble, from 0
    pieces: list[str]
    weights: Array  # (target pieces, source pieces)


@dataclass(frozen=True)
class Attention:
    """A translation, and where each of its pieces looked. An encoder's weights sum to 1 a row."""

    text: str
    pieces: list[str]
    sources: list[SourceAttention]

    @property
    def sources_compete(self) -> bool:
        """Whether the languages share one attention, so that their shares of it mean something."""
        total = sum(source.weights.sum() for source in self.sources) / len(self.pieces)
        return bool(total < 1.5) or len({source.language for source in self.sources}) == 1

    def _repr_html_(self) -> str:
        """A heat map, in a notebook."""
        from tinymsnmt.pictures.page import picture

        return picture(self)
