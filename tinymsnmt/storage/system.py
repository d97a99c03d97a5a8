"""A translation system: a network, with the vocabularies that connect it to text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tinymsnmt.models import Network, rnn, sizes_in, transformer
from tinymsnmt.multisource import METHODS
from tinymsnmt.nn.parameters import Rng
from tinymsnmt.text.subwords import Subwords

MIN_CUT = 250  # pieces: a source to translate is cut here, or at max_length if that is more


class Blueprint(NamedTuple):
    """All that it takes to build the network."""

    source_vocab_sizes: list[int]
    vocab_size: int
    sizes: rnn.Sizes | transformer.Sizes
    knows_empty: bool = False  # it trains on empty sources, and so learns what they mean

    def build(self, rng: Rng = None) -> Network:
        kind: Any = rnn.RNN if isinstance(self.sizes, rnn.Sizes) else transformer.Transformer
        return kind(self.source_vocab_sizes, self.vocab_size, self.sizes, rng, self.knows_empty)


@dataclass
class Vocabularies:
    """Turns sentences into the network's inputs, by the method that `config` names."""

    config: Mapping[str, Any]  # the settings
    sources: list[Subwords]  # for each encoder
    target: Subwords

    def __post_init__(self) -> None:
        self.method = METHODS[self.config["method"]]
        self.is_pooled: bool = self.config["method"] == "pooled"
        self.source_dropout: float = self.config.get("source_dropout", 0.0)
        self.reads_any_subset = self.is_pooled or self.source_dropout > 0
        self.languages: list[str] = list(self.config["source"])
        self.encoder_languages: list[list[str]] = self.method.encoder_languages(self.languages)
        pairs = zip(self.encoder_languages, self.sources, strict=True)
        self.of = {language: subwords for group, subwords in pairs for language in group}
        self.cut: int = max(MIN_CUT, self.config["max_length"])

    def blueprint(self) -> Blueprint:
        sizes = sizes_in(self.config)
        source_sizes = [len(subwords) for subwords in self.sources]
        return Blueprint(source_sizes, len(self.target), sizes, bool(self.source_dropout))

    def encoder_inputs(self, rows: Sequence[Sequence[list[int]]]) -> list[list[list[int]]]:
        """[row][language] pieces -> [encoder][row] pieces."""
        return [list(side) for side in zip(*map(self.method.encoder_inputs, rows), strict=True)]


class System(NamedTuple):
    vocabularies: Vocabularies
    network: Network
