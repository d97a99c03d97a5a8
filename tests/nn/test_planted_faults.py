"""The checker finds faults planted in our layers' backward passes, and passes the layers."""

import numpy as np
import pytest

from tinymsnmt import check_gradients, nn
from tinymsnmt.cli.gradcheck import cases

LAYERS = ["embedding", "linear", "maxout", "layer norm", "cross-entropy", "lstm cell", "lstm"]
LAYERS += ["attention", "jumps", "bridge", "feed-forward"]
SCALES = [1e-9, 1e-6, 1e-3, 1, 1e3, 1e6, 1e9]
FILLS = [-1e9, float(np.finfo(np.float32).min), -np.inf]


def one_element(gradient):
    """The first gets a hundredth of every element, since it may be 0 itself."""
    gradient.flat[0] += 0.01 * np.sin(np.arange(1, gradient.size + 1)) @ gradient.ravel()
    return gradient


FAULTS = {
    "factor": lambda gradient: 1.001 * gradient,
    "sign": np.negative,
    "transpose": lambda gradient: gradient.T.reshape(gradient.shape),
    "one element": one_element,
    "lost term": None,  # of the sum over the outputs
}


class Planted(nn.Layer):
    """`inner` with scaled inputs, scaled and masked outputs, and a fault in one gradient."""

    def __init__(self, inner, inputs, outputs, fill, fault=None, victim=0):
        self.inner, self.inputs, self.outputs, self.fill = inner, inputs, outputs, fill
        self.fault, self.victim = fault, victim

    def __call__(self, *arguments):
        output, backward_inner = self.inner(*(scaled(x, 1 / self.inputs) for x in arguments))
        ys = output if isinstance(output, tuple) else [output]
        masks = [(np.arange(y.size) % 5 < 4).reshape(y.shape) for y in ys]

        def backward(*dys):
            dys = [np.array(dy * mask * self.outputs) for dy, mask in zip(dys, masks, strict=True)]
            if self.fault == "lost term":
                dys[0].flat[0] = 0
            returned = backward_inner(*dys)
            parts = returned if isinstance(returned, tuple | list) else [returned]
            dxs = [dx / self.inputs for dx in parts if dx is not None]
            gradients = dxs + [p.grad for p in self.parameters().values()]
            gradients = [g for g in gradients if g.ndim > 1 or self.fault != "transpose"]
            gradient = gradients[self.victim % len(gradients)]
            if spoil := FAULTS.get(self.fault):
                gradient[...] = spoil(gradient.copy())
            return dxs or None

        pairs = zip(ys, masks, strict=True)
        return tuple(np.where(mask, y * self.outputs, self.fill) for y, mask in pairs), backward


@pytest.mark.parametrize("seed", range(3, 7))
def test_an_lstm_with_saturated_gates_passes(seed):
    lstm, x, packing = cases(np, seed)["lstm"]
    report = check_gradients(lstm, 10 * x, packing)
    assert report.ok, report


def scaled(x, scale):
    if isinstance(x, list):
        return [scaled(part, scale) for part in x]
    return x * scale if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x


@pytest.mark.parametrize("seed", range(10))
def test_no_planted_fault_passes_and_every_right_version_does(seed):
    """Over the ten seeds, each layer gets each fault twice."""
    rng, table = np.random.default_rng([seed, 1]), cases(np, seed)
    for k, name in enumerate(LAYERS):
        layer, *arguments = table[name]
        disguise = *rng.choice(SCALES, 2), rng.choice(FILLS)
        arguments = scaled(arguments, disguise[0])
        right = check_gradients(Planted(layer, *disguise), *arguments)
        assert right.ok, (name, disguise, right)
        fault = list(FAULTS)[(seed + k) % len(FAULTS)]
        wrong = check_gradients(Planted(layer, *disguise, fault, rng.integers(99)), *arguments)
        assert not wrong.ok, (name, disguise, fault)
        assert "WRONG" in str(wrong)
