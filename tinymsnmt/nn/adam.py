"""Adam (Kingma and Ba 2015), with clipping, weight decay and schedules for its rate."""

from tinymsnmt.backend.arrays import Array, Scalar, namespace, scalar
from tinymsnmt.backend.twins import has_cuda_twin
from tinymsnmt.messages import InputError, check_number
from tinymsnmt.nn.parameters import find_parameters


class Adam:
    """Trains any layer. `rate` may change between steps. `clip_norm` shortens a longer gradient."""

    def __init__(
        self,
        layer: object,
        rate: float,
        betas: tuple[float, float] = (0.9, 0.98),
        clip_norm: float | None = None,
        weight_decay: float = 0,
    ) -> None:
        check_number("rate", rate, 0)
        check_number("clip_norm", clip_norm or 0, 0)
        check_number("weight_decay", weight_decay, 0)
        for beta in betas:
            check_number("each of betas", beta, 0, 1)
        self.rate, self.betas = rate, betas
        self.clip_norm, self.weight_decay = clip_norm, weight_decay
        self.parameters = list(find_parameters(layer).values())
        if not self.parameters:
            raise InputError("Adam needs a layer with a Parameter in it")
        self.steps = 0
        self.moments = [  # for each parameter, running means of its gradient and of the square
            namespace(p.value).zeros((2, p.value.size), p.value.dtype) for p in self.parameters
        ]

    def step(self, norm: Scalar = None) -> None:
        """Updates the weights, and clears the gradients.

        `norm` is the length of the whole gradient, if this Adam has only a part of a model.
        """
        self.steps += 1
        clip = self._clipping(norm) if self.clip_norm else 1.0
        for p, moments in zip(self.parameters, self.moments, strict=True):
            values, grads = p.value.reshape(-1), p.grad.reshape(-1)
            if self.weight_decay:  # apart from the gradient, as in Loshchilov and Hutter's AdamW
                values *= max(0.0, 1 - self.rate * self.weight_decay)
            m, v = moments
            adam_update(values, grads, m, v, clip, self.rate, self.betas, self.steps)
            p.value[...] = values.reshape(p.value.shape)  # `values` may have been a copy
            p.grad.fill(0)
            if self.steps % 100 == 0:  # unused moments decay into denormal numbers, which are slow
                moments *= abs(moments) > 1e-30

    def _clipping(self, norm: Scalar) -> Scalar:
        """The factor that shortens the gradient to `clip_norm` if it is longer."""
        if norm is None:
            norm = sum((p.grad * p.grad).sum() for p in self.parameters) ** 0.5
        return scalar(self.clip_norm / namespace(norm).maximum(norm, self.clip_norm))


@has_cuda_twin
def adam_update(
    values: Array,
    grads: Array,
    m: Array,
    v: Array,
    clip: Scalar,
    rate: float,
    betas: tuple[float, float],
    step: int,  # from 1
) -> None:
    (beta1, beta2), g = betas, clip * grads
    m[:] = beta1 * m + (1 - beta1) * g
    v[:] = beta2 * v + (1 - beta2) * g * g
    m_hat, v_hat = m / (1 - beta1**step), v / (1 - beta2**step)  # undoes their start at 0
    values -= rate * m_hat / (namespace(v).sqrt(v_hat) + 1e-8)


def linear_schedule(step: int, steps: int, warmup_steps: int, decay_fraction: float) -> float:
    """The factor of the learning rate at step 1 .. steps: a ramp up, a plateau, a ramp down."""
    rising = step / max(1, warmup_steps)
    falling = (steps - step + 1) / max(1, decay_fraction * steps)
    return min(rising, 1.0, falling)


def inverse_sqrt_schedule(step: int, warmup_steps: int) -> float:
    """Vaswani et al.'s "Noam" schedule, scaled so that its peak is 1."""
    ratio = step / max(1, warmup_steps)
    return min(ratio, ratio**-0.5)
