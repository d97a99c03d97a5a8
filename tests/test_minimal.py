"""scripts/minimal.py is the package's default network, and its gradients are right."""

import numpy as np
import pytest

from scripts import minimal
from tinymsnmt import beam_search, check_gradients
from tinymsnmt.models import EOS, RNN
from tinymsnmt.models.rnn import Sizes
from tinymsnmt.nn import Adam, Dropout, Layer

V, E, H, A = 11, 4, 5, 3
RENAMED = {
    "encoders.0.lstm": "encoder.bilstm",
    "encoders.0": "encoder",
    "bridge.linear": "encoder.bridge",
    "decoder.attentions.0": "decoder.attention",
    "decoder.jumps.0": "decoder.jumps",
    "decoder.input": "decoder.cell.input",
    "decoder.U": "decoder.cell.U",
    "embedding": "decoder.embedding",
    "readout": "decoder.readout",
}


def as_in_minimal(stock, part):
    """The stock model's values or grads, under the names and in the shapes of the plain one."""
    arrays = {}
    for name, parameter in stock.parameters().items():
        old = next(old for old in RENAMED if name.startswith(old))
        arrays[RENAMED[old] + name.removeprefix(old)] = getattr(parameter, part)
    for cell in ("encoder.bilstm.rightward", "encoder.bilstm.leftward", "decoder.cell"):
        W, b, U = (arrays.pop(f"{cell}.{name}") for name in ("input.W", "input.b", "U"))
        arrays |= {f"{cell}.gates.W": np.hstack([W, U.T]), f"{cell}.gates.b": b}
    return arrays


def assert_same(plain, stock, part):
    expected = as_in_minimal(stock, part)
    assert plain.parameters().keys() == expected.keys()
    for name, parameter in plain.parameters().items():
        assert abs(getattr(parameter, part) - expected[name]).max() < 1e-8, name


@pytest.fixture
def twins():
    """The plain model and the stock one, with the same random weights in float64."""
    rng = np.random.default_rng(0)
    stock, plain = RNN([V], V, Sizes(E, H, A, E), rng), minimal.Model(V, V, E, H, A, rng)
    for p in stock.parameters().values():
        p.value, p.grad = rng.normal(0, 0.6, p.value.shape), np.zeros(p.value.shape)
    for name, value in as_in_minimal(stock, "value").items():
        p = plain.parameters()[name]
        p.value, p.grad = value.copy(), np.zeros(value.shape)
    return plain, stock


def sentences(parts, seed):
    """Six ragged rows of `parts` sentences each. Some are longer than the longest jump."""
    rng = np.random.default_rng(seed)
    return [
        [int(i) for _ in range(parts) for i in (*rng.integers(3, V, rng.integers(1, 16)), EOS)]
        for _ in range(6)
    ]


def drop_by_column(x):
    """Acts alike on packed and padded rows, to show that both models drop in the same places."""
    factor = np.arange(x.shape[-1]) % 3 * 0.75
    return x * factor, lambda dy: dy * factor


@pytest.mark.parametrize("parts", [1, 2, 3])
def test_the_loss_the_gradients_and_the_steps_are_those_of_the_package(twins, parts):
    plain, stock = twins
    plain_adam, adam = minimal.Adam(plain), Adam(stock, 0.01, clip_norm=1, weight_decay=0.2)
    for step in range(2):
        sources, targets = sentences(parts, step), sentences(1, 10 + step)
        loss, backward = plain(sources, targets, drop_by_column, 0.1)
        expected, backward_stock = stock([sources], targets, drop_by_column, 0.1)
        assert abs(loss - expected) < 1e-8
        backward(0.5)
        backward_stock(0.5)
        assert_same(plain, stock, "grad")
        plain_adam.step(0.01)
        adam.step()
        assert_same(plain, stock, "value")


@pytest.mark.parametrize(("parts", "beam"), [(1, 1), (1, 5), (2, 5), (2, 20)])
def test_the_translations_are_those_of_the_package(twins, parts, beam):
    plain, stock = twins
    sources, limits = sentences(parts, 0), [2, 4, 6, 8, 10, 12]
    expected = [best[1] for best, *_ in beam_search(stock, [sources], limits, beam)]
    found = [minimal.beam_search(plain, *pair, beam) for pair in zip(sources, limits, strict=True)]
    assert found == expected
    assert len(set(map(tuple, found))) > 2


def layers():
    rng, drop = np.random.default_rng(1), minimal.Dropout(0.2)
    ids, mask = minimal.pad([[3, EOS, 4, EOS], [EOS, 3, EOS]])
    q, same = minimal.first_tracks(ids, mask)

    def x(*shape):
        return rng.uniform(0.2, 1, shape)

    return {
        "linear": (minimal.Linear(3, 2, rng), x(2, 4, 3)),
        "embedding": (minimal.Embedding(5, 2, rng), ids),
        "norm": (minimal.LayerNorm(3), x(2, 2, 3)),
        "dropout": (drop, x(2, 5)),
        "maxout": (minimal.maxout, x(2, 3, 4)),
        "loss": (minimal.cross_entropy, x(2, 4, 5), ids, mask, 0.1),
        "time": (minimal.through_time, minimal.LSTMCell(1, 2, rng), x(2, 3, 1), x(2, 4)),
        "bilstm": (minimal.BiLSTM(2, 1, rng), x(2, 4, 2), mask),
        "attention": (minimal.Attention(3, 1, 2, rng), x(2, 3, 1), x(2, 4, 3), mask),
        "normalise": (minimal.normalise, x(2, 4), same),
        "jumps": (minimal.Jumps(2), x(2, 4), x(*q.shape), same),
        "encoder": (minimal.Encoder(5, 1, 2, rng), ids, mask, drop),
        "readout": (minimal.ReadOut(minimal.random(rng, 4, 3, inputs=3), 4, 1, rng), x(1, 2, 8)),
        "decoder": (
            minimal.Decoder(4, 3, 1, 2, rng),
            *(ids[:1, :2], x(1, 2), x(1, 5), x(1, 4, 5), mask[:1], same[:1], drop),
        ),
    }


@pytest.mark.parametrize("name", layers())
def test_each_layer_passes_the_checker(name):
    report = check_gradients(*layers()[name])
    assert report.ok, report


def test_the_check_flag_passes_the_model_and_fails_a_wrong_one(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["minimal.py", "--check"])
    minimal.main()
    assert "decoder.jumps.theta" in capsys.readouterr().out
    monkeypatch.setattr(minimal, "sigmoid", np.tanh)
    with pytest.raises(SystemExit, match="failed"):
        minimal.main()


class TanhCell(Layer):
    """Its state is half as wide as an LSTM's, as a GRU's is."""

    def __init__(self, inputs, hidden, rng):
        self.linear = minimal.Linear(inputs + hidden, hidden, rng)

    def start(self, h):
        return h, lambda dstate: dstate

    def __call__(self, x, state):
        z, backward_linear = self.linear(minimal.join(x, state))
        h = np.tanh(z)

        def backward(doutput, dstate):
            return np.split(backward_linear((doutput + dstate) * (1 - h * h)), [x.shape[1]], axis=1)

        return (h, h), backward


def test_another_cell_needs_no_other_change():
    rng = np.random.default_rng(0)
    model = minimal.Model(6, 6, 8, 8, 4, rng)
    model.decoder.cell = TanhCell(8, 8, rng)
    sources, targets = [[3, 4, EOS], [5, EOS]], [[4, 3, EOS], [5, 5, 4, EOS]]
    minimal.train(model, sources, targets, 60, 2, 0.05, rng)
    assert [minimal.beam_search(model, source, 8) for source in sources] == targets
    assert model(sources, targets, Dropout())[0].dtype == np.float32
