"""Layer normalisation (Ba, Kiros and Hinton 2016)."""

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.backend.twins import has_cuda_twin
from tinymsnmt.nn.parameters import Backward, Layer, Parameter, zeros


@has_cuda_twin
def layer_norm(x: Array, gain: Parameter, b: Parameter) -> tuple[Array, Backward]:
    """y = gain (x - mean) / std + b, over each row of (N, E)."""
    xp, E = namespace(x), x.shape[1]
    mean = xp.full((E, 1), 1 / E, x.dtype)  # x @ mean is faster than x.mean on short rows
    unit = x - x @ mean
    inverse_std = 1 / xp.sqrt((unit * unit) @ mean + 1e-5)  # (N, 1)
    unit *= inverse_std

    def backward(dy: Array) -> Array:
        gain.grad += (dy * unit).sum(axis=0)
        b.grad += dy.sum(axis=0)
        dunit = dy * gain.value
        # Shifting or stretching a row changes nothing, so those two directions drop out.
        return (dunit - dunit @ mean - unit * ((dunit * unit) @ mean)) * inverse_std

    return unit * gain.value + b.value, backward


class LayerNorm(Layer):
    def __init__(self, size: int) -> None:
        self.gain, self.b = zeros(size), zeros(size)
        self.gain.value += 1

    def __call__(self, x: Array) -> tuple[Array, Backward]:
        rows = -1, x.shape[-1]  # also of (B, T, E)
        y, backward = layer_norm(x.reshape(rows), self.gain, self.b)
        return y.reshape(x.shape), lambda dy: backward(dy.reshape(rows)).reshape(dy.shape)
