"""A user's layers train, translate and reload, and their mistakes are named."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import tinymsnmt
from tests.helpers import DEV, PLATFORMS, TEST, TRAIN, bleu, quick_train, run, write_corpus
from tinymsnmt import InputError, Translator
from tinymsnmt.models import RNN, Transformer
from tinymsnmt.nn import Layer, Linear, Parameter
from tinymsnmt.settings import make_settings
from tinymsnmt.training.trial import try_network

ROOT = Path(__file__).parents[2]


class Dot(Layer):
    """In the careless style of a first try: float64 weights, and a NumPy scalar."""

    def __init__(self, value_size, query_size, size, rng):
        self.W = Parameter(rng.normal(0, 0.1, (query_size, value_size)))

    def __call__(self, queries, values, mask):
        scale = 1 / np.sqrt(values.shape[2])
        q = queries @ self.W.value * scale
        e = np.where(mask[:, None], q @ values.swapaxes(1, 2), -np.inf)
        a = np.exp(e - e.max(axis=2, keepdims=True))
        a /= a.sum(axis=2, keepdims=True)

        def backward(da):
            de = a * (da - (a * da).sum(axis=2, keepdims=True))
            dq = de @ values * scale
            self.W.grad += np.tensordot(queries, dq, [(0, 1), (0, 1)])
            return dq @ self.W.value.T, de.swapaxes(1, 2) @ q

        return a, backward


class Wrapped(Layer):
    def __init__(self, inputs, hidden, rng):
        self.first, self.lstm = Linear(inputs, inputs, rng), RNN.Encoder(inputs, hidden, rng)

    def __call__(self, x, packing):
        x, backward_first = self.first(x)
        outputs, backward_lstm = self.lstm(x, packing)
        return outputs, lambda dstates, dfinal: backward_first(backward_lstm(dstates, dfinal))


class Sum(Layer):
    def __init__(self, sources, context_size, query_size, rng):
        self.size = context_size

    def __call__(self, contexts, s):
        return contexts.sum(axis=1), lambda dy: (dy[:, None] + 0 * contexts, 0 * s)


class Mine(RNN):
    Attention, Encoder, Combiner = Dot, Wrapped, Sum


@pytest.mark.parametrize("decoder", ["luong", "bahdanau"])
def test_all_three_slots_train_on_two_cores_and_reload_in_a_new_process(tmp_path, decoder, capsys):
    options = {"method": "multi-encoder", "decoder": decoder, "batch_size": 16, "threads": 2}
    options |= {"validate_every": 250, "network": Mine}
    folder = quick_train(tmp_path / "run", TRAIN, steps=250, **options)
    assert "2 CPU workers" in capsys.readouterr().err
    command = ["translate", folder, "--input", write_corpus(tmp_path / "test", TEST)]
    result = run(
        *command, "--network", "tests/training/test_own_layers.py:Mine", cwd=ROOT, text=True
    )
    assert bleu(result.stdout.splitlines(), TEST) > 45
    (found,) = Translator.load(folder, network=Mine).attention(TEST[:1])
    np.testing.assert_allclose(found.sources[1].weights.sum(axis=1), 1, rtol=1e-5)
    quick_train(folder, TRAIN, steps=251, resume=True, **options)


def test_the_folder_names_its_class_and_needs_it(tmp_path, models):
    folder = quick_train(tmp_path, TRAIN, network=Mine)
    for use in (lambda: Translator.load(folder), lambda: quick_train(folder, resume=True)):
        with pytest.raises(InputError, match="Pass network=Mine"):
            use()
    assert Translator.load(folder, models.de, network=Mine).translate(TEST[:1])
    with pytest.raises(InputError, match="Mine is not as it was"):
        Translator.load(folder, network=type("Mine", (RNN,), {"Attention": Dot}))
    with pytest.raises(InputError, match="not trained with Mine"):
        Translator.load(models.de, network=Mine)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_class_in_a_script_with_no_guard_may_print(tmp_path, platform):
    (tmp_path / "script.py").write_text(f"""if True:
        import sys, tinymsnmt
        from tinymsnmt.text.toy_corpus import generate
        class Chatty(tinymsnmt.models.RNN):
            def __call__(self, *arguments):
                print("hello", flush=True)
                return super().__call__(*arguments)
        train, sys.platform = tinymsnmt.train, {platform!r}
        print("once")
        for network in (Chatty, None):
            train(generate(50), source="de", target="en", out="run", preset="tiny", steps=2,
                  threads=2, device="cpu", network=network, overwrite=True)
    """)
    result = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert (result.stdout.count("once"), "hello" in result.stdout) == (1, True)
    said = "2 CPU workers" if platform == "linux" else "one process"
    assert said in result.stderr.partition("kept step")[0]


def test_a_whole_model_of_ones_own_works_and_so_does_a_study_with_it(tmp_path):
    class Whole:
        def __init__(self, sources, target, sizes, rng):
            inner = self.inner = RNN(sources, target, sizes._replace(hidden_size=8), rng)
            assert isinstance(rng, np.random.Generator) and inner

        def __call__(self, *arguments):
            return self.inner(*arguments)

        def start(self, sources):
            return self.inner.start(sources)

        def step(self, state, previous):
            return self.inner.step(state, previous)

        def reorder(self, state, rows):
            return self.inner.reorder(state, rows)

    options = {"source": "de", "target": "en", "preset": "tiny", "steps": 2, "device": "cpu"}
    study = tinymsnmt.compare(
        TRAIN[:50], DEV[:2], TEST[:2], out=tmp_path, network=[Whole, Mine], **options
    )
    assert [(x["name"], x["baseline"]) for x in study] == [
        ("de", None),
        ("de.Whole", "de"),
        ("de.Mine", "de"),
    ]
    assert study[1]["parameters"] < study[0]["parameters"]


def spoilt(change):
    class Spoilt(Dot):
        def __call__(self, *arguments):
            return change(self, *super().__call__(*arguments))

    return type("Mine", (RNN,), {"Attention": Spoilt})


def forget(layer, backward, da):
    before = layer.W.grad.copy()
    result = backward(da)
    layer.W.grad[...] = before
    return result


def rebind(layer, backward, da):
    layer.W.grad = layer.W.grad + 0
    return backward(da)


@pytest.mark.parametrize("decoder", ["luong", "bahdanau"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _, a, back: a, r"Spoilt must return \(output, backward\)"),
        (lambda _, a, back: (a[:, :, :1], back), "Spoilt has the wrong output"),
        (lambda _, a, back: (a, lambda da: back(da)[0]), "Spoilt must return a gradient for each"),
        (lambda _, a, back: (a, lambda da: (back(da)[0], None)), "Spoilt.*and None"),
        (lambda own, a, back: (a, lambda da: forget(own, back, da)), "Spoilt adds no gradient to"),
        (lambda own, a, back: (a, lambda da: rebind(own, back, da)), "Spoilt adds no gradient to"),
        (lambda _, a, back: (a * np.random.default_rng().random(a.shape), back), "as it trains"),
    ],
)
def test_a_mistake_names_the_layer_before_training(tmp_path, decoder, change, message):
    with pytest.raises(InputError, match=message):
        quick_train(tmp_path / "run", network=spoilt(change), decoder=decoder)
    assert not (tmp_path / "run").exists()


def test_ignoring_the_mask_and_wrong_shares_are_stopped(tmp_path):
    class Blind(Dot):
        def __call__(self, queries, values, mask):
            return super().__call__(queries, values, mask | True)

    class Shared(Sum):
        def shares(self, contexts, s):
            return s[:, 0]

    for slots, message in (
        ({"Attention": Blind}, "the mask"),
        ({"Combiner": Shared}, "Shared.shares"),
    ):
        with pytest.raises(InputError, match=message):
            quick_train(tmp_path, network=type("Mine", (RNN,), slots))


class Coverage(Dot):
    """Each query gets a little of the queries before it."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.share = Parameter(np.zeros(1))

    def __call__(self, queries, values, mask):
        before = np.cumsum(queries, axis=1) - queries
        a, backward_dot = super().__call__(queries + self.share.value * before, values, mask)

        def backward(da):
            dq, dvalues = backward_dot(da)
            self.share.grad += (dq * before).sum()
            return dq + self.share.value * (dq.sum(axis=1, keepdims=True) - dq.cumsum(1)), dvalues

        return a, backward


@pytest.mark.parametrize("decoder", ["luong", "bahdanau"])
@pytest.mark.parametrize(
    "network",
    [spoilt(lambda _, a, back: (a[:, ::-1], back)), type("Mine", (RNN,), {"Attention": Coverage})],
)
def test_a_layer_that_mixes_target_positions_is_stopped(tmp_path, decoder, network):
    with pytest.raises(InputError, match=r"mix(es target)? positions") as error:
        quick_train(tmp_path, network=network, decoder=decoder)
    assert "Attention, Encoder and Combiner" in str(error.value)


def set_too_late(self, *arguments):
    self.Encoder = Wrapped
    RNN.__init__(self, *arguments)


@pytest.mark.parametrize(
    ("base", "body", "name"),
    [
        (RNN, {"Decoder": Wrapped}, "Decoder"),
        (RNN, {"encoder": Wrapped}, "encoder"),
        (RNN, {"Atention": lambda *sizes: Dot(*sizes)}, "Atention"),
        (RNN, {"Cell": partial(Wrapped)}, "Cell"),
        (RNN, {"combiner": Sum(1, 1, 1, None)}, "combiner"),
        (RNN, {"__init__": set_too_late}, "Encoder"),
        (Mine, {"Decoder": Wrapped}, "Decoder"),
        (type("Parent", (RNN,), {"ReadOut": Linear}), {}, "ReadOut"),
        (Transformer, {"Attention": Dot}, "Attention"),
    ],
)
def test_what_only_looks_like_a_slot_is_refused(tmp_path, base, body, name):
    with pytest.raises(InputError, match=f"Odd.{name} is not a slot.*Attention, Encoder and Comb"):
        quick_train(tmp_path / "run", network=type("Odd", (base,), body))
    assert not (tmp_path / "run").exists()


def test_a_subclass_may_have_helpers_and_slots_of_its_own(tmp_path):
    class Nested(RNN):
        class Scores(Dot):
            pass

        Attention, encoder_note = Scores, "not a layer"

        def encode(self):
            pass

    class Extended(Nested):
        Bridge = staticmethod(lambda stock: stock)

        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.bridge = self.Bridge(self.bridge)

    for network in (Nested, Extended):
        folder = quick_train(tmp_path / network.__name__, network=network, steps=1)
        assert Translator.load(folder, network=network).translate(TEST[:1])


def test_a_numpy_layer_on_a_gpu_is_sent_to_the_cpu_and_a_broken_one_is_not(cupy):
    settings = make_settings({"source": "de", "target": "en", "preset": "tiny"})
    try_network(settings, type("Stock", (RNN,), {}), cupy)
    with pytest.raises(InputError, match=r'Mine runs on the CPU, but not .*device="cpu"'):
        try_network(settings, Mine, cupy)
    with pytest.raises(ZeroDivisionError):
        try_network(settings, spoilt(lambda *_: 1 / 0), cupy)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (Dot, "a model's class"),
        ("Mine", "MODULE:CLASS"),
        ("nowhere:Mine", "No module named 'nowhere'"),
        ("json:Mine", "has no Mine"),
        (type("Mine", (RNN,), {"Combiner": lambda *_: Layer()}), "size that Layer sets"),
    ],
)
def test_what_is_no_network_is_explained(tmp_path, network, message):
    with pytest.raises(InputError, match=message):
        quick_train(tmp_path, network=network)


def test_a_stock_class_chooses_its_architecture(tmp_path):
    quick_train(tmp_path, network=tinymsnmt.models.Transformer, layers=1, steps=1)
    assert Translator.load(tmp_path).translate(TEST[:1])


def test_a_child_keeps_the_read_out_behind_a_combiner_of_ones_own(tmp_path):
    parent = quick_train(tmp_path / "a", network=Mine, method="multi-encoder")
    options = {"source": ["fr", "de"], "steps": 1, "learning_rate": 1e-12}
    child = quick_train(tmp_path / "b", network=Mine, init=parent, **options)
    before, after = (Translator.load(x, network=Mine).rescore(DEV) for x in (parent, child))
    assert after == pytest.approx(before, abs=1e-3)


def test_dividing_by_a_padded_query_is_explained(tmp_path):
    class Cosine(Dot):
        def __call__(self, queries, values, mask):
            return super().__call__(queries / abs(queries).sum(2, keepdims=True), values, mask)

    with pytest.raises(InputError, match="all zeros at the padding"):
        quick_train(tmp_path, network=type("Mine", (RNN,), {"Attention": Cosine}))
