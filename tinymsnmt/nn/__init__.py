"""Layers with hand-written backward passes.

A layer returns `(output, backward)`. `backward(d_output)` returns the gradient of each
floating-point input and adds into the gradients of the layer's parameters. It may be called once.
The gradient of `x` is named `dx`.

Shapes: B sentences, S source steps, T target steps, N real tokens, E embedding, H hidden,
A attention, V vocabulary, K hypotheses of one sentence.

The names in `__all__` are public. The rest is private and may change.
"""

from tinymsnmt.nn.adam import Adam
from tinymsnmt.nn.attention import AdditiveAttention
from tinymsnmt.nn.dropout import Dropout
from tinymsnmt.nn.embedding import Embedding
from tinymsnmt.nn.jumps import Jumps
from tinymsnmt.nn.layer_norm import LayerNorm
from tinymsnmt.nn.linear import Linear, maxout
from tinymsnmt.nn.loss import cross_entropy, log_softmax
from tinymsnmt.nn.lstm import LSTM, BiLSTM, lstm_cell
from tinymsnmt.nn.packing import Packing
from tinymsnmt.nn.parameters import Layer, Parameter

__all__ = [
    "LSTM",
    "Adam",
    "AdditiveAttention",
    "BiLSTM",
    "Dropout",
    "Embedding",
    "Jumps",
    "Layer",
    "LayerNorm",
    "Linear",
    "Packing",
    "Parameter",
    "cross_entropy",
    "log_softmax",
    "lstm_cell",
    "maxout",
]
