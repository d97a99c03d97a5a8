"""Three proofs of the GPU path that need no GPU. Each is shown to fail on a planted fault."""

import ctypes
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from tests import cuda_on_cpu
from tests.helpers import TEST, quick_train, read_log
from tests.strict_cupy import counts
from tinymsnmt import Translator, beam_search, check_gradients
from tinymsnmt.backend import cuda
from tinymsnmt.backend.arrays import to_numpy
from tinymsnmt.cli.gradcheck import cases
from tinymsnmt.decoding.beam import top_k
from tinymsnmt.models import RNN, Transformer, rnn, transformer
from tinymsnmt.nn import Adam, Dropout, Parameter, cross_entropy, log_softmax
from tinymsnmt.nn.adam import adam_update
from tinymsnmt.nn.attention import additive_weights
from tinymsnmt.nn.dropout import hashed_mask
from tinymsnmt.nn.embedding import add_rows
from tinymsnmt.nn.jumps import Jumps, follow_tracks
from tinymsnmt.nn.layer_norm import layer_norm
from tinymsnmt.nn.lstm import lstm_cell, through_time
from tinymsnmt.nn.multihead import dot_attend
from tinymsnmt.nn.parameters import bind, flatten
from tinymsnmt.training.loop import Trainer
from tinymsnmt.training.parallel import worker

KERNELS = re.findall(r"^KERNEL (\w+)", cuda.source("float32"), re.M)
SMALL = {"embedding_size": 4, "hidden_size": 4, "attention_size": 4, "maxout_size": 4}
SMALL |= {"vocab_size": 70, "batch_size": 3}


@pytest.fixture
def kernels(cupy, monkeypatch):
    """The double, with the real kernels in blocks of 4 threads, so that every loop wraps."""
    if not cuda_on_cpu.COMPILER:
        pytest.skip("needs g++ on Linux")
    cupy.RawModule = cuda_on_cpu.RawModule
    monkeypatch.setattr(cuda, "THREADS", 4)
    monkeypatch.setattr(cuda, "_MAX_BLOCKS", 3)
    return cupy


# 1. A training step makes one upload and never waits.


def traffic_of_steps(folder, monkeypatch, sizes=SMALL):
    traffic, step = set(), Trainer._step

    def counted(self):
        counts.clear()
        step(self)
        traffic.add((counts["uploads"], counts["waits"]))

    monkeypatch.setattr(Trainer, "_step", counted)
    quick_train(folder, dev=TEST[:1], device="cuda", method="multi-encoder", steps=2, **sizes)
    return traffic


@pytest.mark.parametrize("double", ["cupy", "kernels"])
def test_a_step_uploads_once_and_never_waits(double, request, tmp_path, monkeypatch):
    request.getfixturevalue(double)
    assert traffic_of_steps(tmp_path, monkeypatch) == {(1, 0)}


def test_a_transformer_step_uploads_once_and_never_waits(cupy, tmp_path, monkeypatch):
    sizes = {"arch": "transformer", "batch_size": 3}
    assert traffic_of_steps(tmp_path, monkeypatch, sizes) == {(1, 0)}


@pytest.mark.parametrize(
    ("kind", "sizes", "training", "decoding"),
    [
        (RNN, rnn.Sizes(2, 2, 2, 2, 2, "luong"), 600, 60),
        (Transformer, transformer.Sizes(2, 2, 3, 1), 590, 145),
    ],
)
def test_launches_stay_few(kernels, kind, sizes, training, decoding):
    rng = np.random.default_rng(0)
    model, marks = kind([20], 20, sizes, rng), []
    bind(model, values := kernels.asarray(flatten(model)), kernels.zeros_like(values))
    sources, targets = ([rng.integers(3, 20, n).tolist() for n in x] for x in [(30, 9), (15, 4)])
    counts.clear()
    model([sources], targets, Dropout(0.1), 0.1)[1](1.0)
    assert 200 < counts["launches"] <= training
    step, model.step = model.step, lambda *a: marks.append(counts["launches"]) or step(*a)
    for beam in (1, 5, 16):
        marks.clear()
        beam_search(model, [sources], [3, 6], beam)
        assert 20 < np.diff(marks).max() <= decoding


def test_the_launches_of_jumps_do_not_grow_with_the_sentence(kernels):
    jumps, launches = Jumps(2), []
    bind(jumps, kernels.zeros(5), kernels.zeros(5))
    for length in (2, 9):
        c, is_first = kernels.ones((1, length, length)), kernels.arange(length)[None] == 0
        counts.clear()
        outputs, backward = jumps(c, *Jumps.start(is_first))
        backward(*outputs)
        launches.append(counts["launches"])
    assert launches[0] == launches[1]


def test_dropout_on_the_device_keeps_the_mean_and_its_masks_are_unrelated(cupy):
    x, drop = cupy.ones((200, 200)), Dropout(0.25, seed=3)
    first, second, again = (to_numpy(each(x)[0]).ravel() for each in (drop, drop, Dropout(0.25, 3)))
    assert (first.mean(), (first == 0).mean()) == pytest.approx((1, 0.25), abs=0.01)
    assert (first == again).all()
    for other in (second, np.roll(first, 1), np.roll(first, 128)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.02


def test_a_planted_wait_is_counted(cupy, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "scalar", lambda x: x if x else 0.0)
    assert traffic_of_steps(tmp_path, monkeypatch) == {(1, 1)}


def test_a_planted_upload_is_counted(cupy, tmp_path, monkeypatch):
    monkeypatch.setattr(Adam, "_clipping", lambda *_: cupy.asarray(1.0))
    assert traffic_of_steps(tmp_path, monkeypatch) == {(2, 0)}


def test_running_out_of_device_memory_suggests_a_smaller_batch(cupy, cli, train_command):
    class OutOfMemoryError(MemoryError):  # as CuPy's is
        pass

    def empty(*_):
        raise OutOfMemoryError("Out of memory allocating 8,000,000,000 bytes")

    cupy.empty = empty
    result = cli(*train_command, "--device", "cuda")
    assert result.status == 2
    assert "smaller --batch-size" in result.err


# 2. NVRTC, the compiler that CuPy uses, accepts every kernel.


def compile_for_gpu(code, architecture):
    """The machine code, or None."""
    found = [path for folder in sys.path for path in Path(folder).glob("nvidia/*/lib/libnvrtc.so*")]
    if not found:
        pytest.skip("needs the nvidia-cuda-nvrtc wheel")
    for builtins in found[0].parent.glob("libnvrtc-builtins.so*"):
        ctypes.CDLL(str(builtins))
    nvrtc, program, size = ctypes.CDLL(str(found[0])), ctypes.c_void_p(), ctypes.c_size_t()
    assert not nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), code.encode(), b"k.cu", 0, None, None
    )
    if nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"-arch=" + architecture)):
        return None
    nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetCUBIN(program, binary := ctypes.create_string_buffer(size.value))
    return binary.raw


@pytest.mark.parametrize("architecture", [b"sm_80", b"sm_90"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_kernel_compiles(architecture, dtype):
    binary = compile_for_gpu(cuda.source(dtype), architecture)
    assert [name for name in KERNELS if f".text.{name}\0".encode() in binary] == KERNELS


def test_a_planted_call_of_host_code_does_not_compile():
    code = cuda.source("float32").replace("__device__ real sigmoid", "__host__ real sigmoid")
    assert compile_for_gpu(code, b"sm_80") is None


# 3. Each kernel's own source agrees with its NumPy twin.


def run_primitives(xp, dtype):
    """Every output of every primitive, forward and backward, by name."""
    rng = np.random.default_rng(0)

    def normal(*shape):
        return xp.asarray(rng.normal(size=(*shape, 2)).astype(dtype))[..., 0]  # not contiguous

    def target(*shape):
        return normal(*shape).copy()

    results = {}
    outputs, backward = lstm_cell(normal(3, 28) * 3, normal(3, 7))
    results["lstm"] = [*outputs, *backward(normal(3, 7), normal(3, 7))]
    mask = xp.asarray(np.arange(6) < [[6], [1], [4]])
    weights, backward = additive_weights(normal(3, 7, 5), normal(3, 6, 5), normal(5), mask)
    results["attend"] = [weights, *backward(normal(3, 7, 6))]
    q, sources = Jumps.start(xp.asarray(np.arange(9) % [[9], [4], [5]] == 0), 3)
    c, M = abs(normal(3, 5, 9)), abs(normal(10, 9))
    outputs, backward = follow_tracks(c, M, q.astype(dtype), sources)
    results["jumps"] = [*outputs, *backward(normal(3, 5, 9), normal(3, 10))]
    U, steps = Parameter(target(3, 12)), [slice(0, 3), slice(3, 5), slice(5, 7), slice(7, 8)]
    outputs, backward = through_time(target(8, 12), U, normal(3, 3), steps)
    results["time"] = [*outputs, backward(normal(8, 3)), U.grad]
    results["dot"] = []
    for hidden in (np.arange(7) >= [[[[7]]], [[[2]]]], np.arange(7) > np.arange(5)[:, None]):
        mask = xp.asarray(np.where(hidden, -np.inf, 0).astype(dtype))
        outputs, backward = dot_attend(normal(2, 5, 6), normal(2, 7, 12), mask, 2)
        results["dot"] += [*outputs, *backward(normal(2, 5, 6))]
    gain, b = Parameter(target(7)), Parameter(target(7))
    b.grad += 1
    y, backward = layer_norm(normal(6, 7) + 3, gain, b)
    results["norm"] = [y, backward(normal(6, 7)), gain.grad, b.grad]
    results["mask"] = [hashed_mask(normal(9, 11), 0.3, 2**32 - 5)]
    results["top"] = [*top_k(xp.asarray(rng.integers(9, size=(3, 21)).astype(dtype)), 6)]
    results["logp"] = [log_softmax(target(3, 11) * 9)]
    ids = xp.asarray(np.array([4, 0, 4, 10, 4, 0], np.int32))
    loss, backward = cross_entropy(normal(6, 11) * 3 - 100, ids, 0.1)
    results["loss"] = [loss, backward(0.5)]
    add_rows(table := target(11, 6), ids, normal(6, 6))
    results["rows"] = [table]
    values, m, v = target(50), target(50), abs(target(50))
    adam_update(values, normal(50), m, v, xp.asarray(0.5, dtype), 0.1, (0.9, 0.98), 3)
    results["adam"] = [values, m, v]
    return {name: list(map(to_numpy, arrays)) for name, arrays in results.items()}


def disagreeing(cupy, monkeypatch, dtype="float64"):
    expected, tolerance = run_primitives(np, dtype), {"float32": 1e-4, "float64": 1e-11}[dtype]
    names = set()
    for backwards in (False, True):
        monkeypatch.setattr(cuda_on_cpu.RawModule, "backwards", backwards)
        for name, arrays in run_primitives(cupy, dtype).items():
            for a, b in zip(arrays, expected[name], strict=True):
                if a.shape != b.shape or not np.allclose(a, b, tolerance, tolerance):
                    names.add(name)
    return names


@pytest.mark.parametrize("threads", [4, cuda.THREADS])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_kernels_agree_with_their_numpy_twins(kernels, monkeypatch, dtype, threads):
    monkeypatch.setattr(cuda, "THREADS", threads)
    counts.clear()
    assert disagreeing(kernels, monkeypatch, dtype) == set()
    assert all(counts[name] for name in KERNELS)


def test_planted_faults_in_the_kernels_are_found(kernels, monkeypatch):
    code = cuda.source("float64")
    for right, wrong in [
        ("dc_before[n] = dc * f", "dc_before[n] = dc"),
        ("(da[j] - mean);\n    }\n    __syncthreads();", "(da[j] - mean);\n    }"),
        ("db[column] += shift", "db[column] = shift"),
        ("dq[1 + j] - own_mean", "dq[1 + j]"),
        ("x >> 13", "x >> 12"),
        ("x[i] > own", "x[i] >= own"),
        ("logits[i] - normaliser;", "logits[i];"),
        ("smoothing * sum / V", "smoothing * sum"),
        ("if (ids[earlier] == id) return;", ";"),
        ("grads[p] * clip[0]", "grads[p]"),
    ]:
        assert code.count(right) == 1
        code = code.replace(right, wrong)
    monkeypatch.setattr(cuda, "source", lambda _: code)
    assert disagreeing(kernels, monkeypatch) == run_primitives(np, "float64").keys()


@pytest.mark.parametrize(
    "name", ["embedding", "cross-entropy", "layer norm", "lstm", "attention", "self-attention"]
)
def test_the_kernels_pass_the_gradient_check(kernels, name):
    assert check_gradients(*cases(kernels)[name]).ok


def test_training_and_decoding_with_the_kernels_equal_numpy(kernels, tmp_path):
    losses, texts = [], []
    for device in ("cpu", "cuda"):
        folder = quick_train(
            tmp_path / device, dev=TEST[:1], device=device, log_every=1, dropout=0, **SMALL
        )
        losses.append([entry["loss"] for entry in read_log(folder)])
        texts.append(Translator.load(folder, device=device).translate(TEST[:2], beam=2))
    assert losses[1] == pytest.approx(losses[0], rel=1e-5)
    assert texts[1] == texts[0]
