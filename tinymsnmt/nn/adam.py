"""Adam (Kingma and Ba 2015) on flat buffers, with clipping and a learning-rate schedule."""

from tinymsnmt.backend.arrays import Array, Scalar, blocks, namespace, scalar
from tinymsnmt.backend.twins import has_cuda_twin
from tinymsnmt.messages import InputError, check_number
from tinymsnmt.nn.parameters import Layer, find_parameters

EPSILON = 1e-8


class Adam:
    """Trains any layer. `rate` may change between steps. `clip_norm` shortens a longer gradient."""

    def __init__(
        self,
        layer: Layer,
        rate: float,
        betas: tuple[float, float] = (0.9, 0.98),
        clip_norm: float | None = None,
    ) -> None:
        for name, value in (("rate", rate), ("clip_norm", clip_norm or 0)):
            check_number(name, value, 0)
        for beta in betas:
            check_number("each of betas", beta, 0, 1)
        self.rate, self._betas, self._clip_norm, self._steps = rate, betas, clip_norm, 0
        self._parameters = list(find_parameters(layer).values())
        if not self._parameters:
            raise InputError("Adam needs a layer with a Parameter in it")
        self._moments = [
            namespace(p.value).zeros((2, p.value.size), p.value.dtype) for p in self._parameters
        ]

    def step(self) -> None:
        """Updates the weights, and clears the gradients."""
        self._steps += 1
        grads, clip = [p.grad.reshape(-1) for p in self._parameters], 1.0
        if self._clip_norm:
            clip = clipping(sum(grad @ grad for grad in grads) ** 0.5, self._clip_norm)
        for p, grad, moments in zip(self._parameters, grads, self._moments, strict=True):
            values = p.value.reshape(-1)  # a copy, if the value is not contiguous
            adam_step(values, grad, moments, self._steps, self.rate, self._betas, clip)
            p.value[...] = values.reshape(p.value.shape)
            p.grad.fill(0)


def linear_schedule(step: int, steps: int, warmup_steps: int, decay_fraction: float) -> float:
    """The factor of the learning rate at step 1 .. steps: a ramp up, a plateau, a ramp down."""
    rising = step / max(1, warmup_steps)
    falling = (steps - step + 1) / max(1, decay_fraction * steps)
    return min(rising, 1.0, falling)


def inverse_sqrt_schedule(step: int, warmup_steps: int) -> float:
    """Vaswani et al.'s "Noam" schedule, scaled so that its peak is 1."""
    ratio = step / max(1, warmup_steps)
    return min(ratio, ratio**-0.5)


def clipping(norm: Scalar, max_norm: float) -> Scalar:
    """The factor that shortens a gradient to `max_norm` if it is longer."""
    return scalar(max_norm / namespace(norm).maximum(norm, max_norm))


def adam_step(
    values: Array,
    grads: Array,
    moments: Array,  # (2, P): running means of the gradient and of its square
    step: int,  # from 1
    rate: float,
    betas: tuple[float, float],
    clip: Scalar = 1.0,
) -> None:
    """The means start at 0, so Adam divides each by 1 - beta^step. That folds into two scalars."""
    (beta1, beta2), (m, v) = betas, moments
    unbias = (1 - beta2**step) ** 0.5
    rate *= unbias / (1 - beta1**step)
    adam_update(values, grads, m, v, clip, rate, beta1, beta2, EPSILON * unbias)
    if step % 100 == 0:  # an unused piece's moments decay into denormals, which are slow
        for block in blocks(values):
            moments[:, block] *= abs(moments[:, block]) > 1e-30


@has_cuda_twin
def adam_update(
    values: Array,
    grads: Array,
    means: Array,
    squares: Array,
    clip: Scalar,
    rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> None:
    """In place, with g = clip grads:

    m = beta1 m + (1 - beta1) g    v = beta2 v + (1 - beta2) g^2    values -= rate m / (sqrt(v) + e)
    """
    xp = namespace(values)
    for block in blocks(values):
        m, v = means[block], squares[block]
        scratch = grads[block] * (clip * (1 - beta1))
        m *= beta1
        m += scratch
        scratch *= scratch
        scratch *= (1 - beta2) / (1 - beta1) ** 2
        v *= beta2
        v += scratch
        xp.sqrt(v, out=scratch)
        scratch += epsilon
        xp.divide(m, scratch, out=scratch)
        scratch *= rate
        values[block] -= scratch
