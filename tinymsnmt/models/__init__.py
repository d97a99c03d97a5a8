"""Whole models: layers called in order, and their backward passes in reverse.

The names in `__all__` are public, and so are `rnn.Sizes` and `transformer.Sizes`.
"""

from tinymsnmt.models.decodable import BOS, EOS
from tinymsnmt.models.rnn import RNN
from tinymsnmt.models.transformer import Transformer

__all__ = ["BOS", "EOS", "RNN", "Transformer"]
