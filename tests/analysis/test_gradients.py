"""Every backward pass is right, and its check would notice if it were not."""

import inspect
import textwrap
from pathlib import Path

import numpy as np
import pytest

from tinymsnmt import check_gradients, nn
from tinymsnmt.analysis import gradients
from tinymsnmt.models.rnn import RNN, Bridge, Encoder, ReadOut
from tinymsnmt.models.transformer import Block, Stack, Transformer
from tinymsnmt.nn.attention import AdditiveAttention, attend
from tinymsnmt.nn.decoder import Decoder
from tinymsnmt.nn.lstm import lstm_cell
from tinymsnmt.nn.multihead import CrossAttention, SelfAttention, dot_attend
from tinymsnmt.nn.residual import FeedForward, LayerNorm, Residual

PLANTED = [  # the function, its check, right code, wrong code
    (nn.Embedding.__call__, "embedding", "dy * self._scale", "dy"),
    (nn.Linear.__call__, "linear", "dy.sum(axis=0)", "dy.mean(axis=0)"),
    (nn.Dropout.__call__, "dropout", "dy * mask", "dy * (mask > 0)"),
    (nn.maxout, "maxout", "left >= right", "left <= right"),
    (nn.cross_entropy, "cross-entropy", "dloss * smoothing / V", "0"),
    (lstm_cell, "lstm cell", "dc * f\n", "dc\n"),
    (nn.LSTM.__call__, "lstm", "before.T @ dz", "states.T @ dz"),
    (nn.BiLSTM.__call__, "bidirectional lstm", "(dleft)[reverse]", "(dleft)"),
    (AdditiveAttention.__call__, "attention", "dkeys * self.v.value", "dkeys"),
    (attend, "attention", "dkeys +=", "dkeys[:] ="),
    (AdditiveAttention.remember, "attention", " + packing.unpad(dvalues)", ""),
    (Decoder.__call__, "decoder", "ds[:n] += backward_read", "backward_read"),
    (Encoder.__call__, "encoder", "(backward_drop(backward_lstm", "((backward_lstm"),
    (Bridge.__call__, "bridge", "1 - s * s", "1 - s"),
    (ReadOut.__call__, "read-out", "return backward_drop(", "return ("),
    (RNN._encode, "lstm model, 1 source", "dencoded[k], dfinal", "dencoded[k], 0.999 * dfinal"),
    (RNN.__call__, "lstm model, 1 source", "backward_drop(dy)", "dy"),
    (LayerNorm.__call__, "layer norm", " - dunit @ mean", ""),
    (FeedForward.__call__, "feed-forward", "(dy) * is_on", "(dy)"),
    (Residual.__call__, "residual", "dy + backward_norm(dinner)", "backward_norm(dinner)"),
    (dot_attend, "cross-attention", "join(dq) * scale", "join(dq)"),
    (CrossAttention.__call__, "cross-attention", "unpad(dpairs)", "unpad(dpairs) / 2"),
    (SelfAttention.__call__, "self-attention", "dx + dsource", "dx"),
    (Block.__call__, "transformer, 2 sources", "backward_own(dx)", "dx"),
    (Stack.__call__, "transformer, 1 source", "sum(uses[1:], uses[0])", "uses[0]"),
    (Transformer.__call__, "transformer, 2 sources", "encoder(dsource)", "encoder(-dsource)"),
]  # fmt: skip


def plant(monkeypatch, function, right, wrong):
    function = inspect.unwrap(function)
    source = textwrap.dedent(inspect.getsource(function)).removeprefix("@has_cuda_twin")
    assert source.count(right) == 1
    scope = {}
    exec(source.replace(right, wrong), function.__globals__, scope)
    monkeypatch.setattr(function, "__code__", scope[function.__name__].__code__)


def test_gradcheck_passes_every_layer_and_model(cli):
    result = cli("gradcheck", "--device", "cpu")
    assert result.status == 0, result.lines
    assert len(result.lines) == 1 + len(gradients.cases(np))
    assert all(float(line[30:43]) <= 1e-6 for line in result.lines[1:])


@pytest.mark.parametrize("planted", PLANTED, ids=lambda planted: planted[0].__qualname__)
def test_a_planted_error_is_caught(monkeypatch, planted):
    function, name, right, wrong = planted
    plant(monkeypatch, function, right, wrong)
    assert not check_gradients(*gradients.cases(np)[name]).ok


def test_every_backward_pass_has_a_planted_error():
    package = Path(nn.__file__).parent.parent
    files = [*package.glob("nn/*.py"), *package.glob("models/*.py")]
    assert sum(file.read_text().count("def backward(") for file in files) == len(PLANTED)


def test_gradcheck_exits_with_1_on_an_error(monkeypatch, cli):
    only_maxout = {"maxout": gradients.cases(np)["maxout"]}
    monkeypatch.setattr(gradients, "cases", lambda _: only_maxout)
    plant(monkeypatch, nn.maxout, "dy - dleft", "dy")
    result = cli("gradcheck", "--device", "cpu")
    assert result.status == 1
    assert "WRONG" in result.lines[1]
