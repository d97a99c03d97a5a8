"""Adam (Kingma and Ba 2015) on flat buffers, with clipping and a learning-rate schedule."""

from tinymsnmt.backend.arrays import Array, blocks, namespace

EPSILON = 1e-8


def schedule(step: int, steps: int, warmup_steps: int, decay_fraction: float) -> float:
    """The factor of the learning rate at step 1 .. steps: a ramp up, a plateau, a ramp down."""
    rising = step / max(1, warmup_steps)
    falling = (steps - step + 1) / max(1, decay_fraction * steps)
    return min(rising, 1.0, falling)


def clipping(norm: float, max_norm: float) -> float:
    """The factor that shortens a gradient to `max_norm` if it is longer."""
    return max_norm / max(norm, max_norm)


def adam_step(
    values: Array,
    grads: Array,
    moments: Array,  # (2, P): running means of the gradient and of its square
    step: int,  # from 1
    rate: float,
    betas: tuple[float, float],
    clip: float = 1.0,
) -> None:
    """Updates `values` and `moments` in place. With g = clip grads:

    m = beta1 m + (1 - beta1) g        v = beta2 v + (1 - beta2) g^2
    values -= rate m' / (sqrt(v') + epsilon),  where m' = m / (1 - beta1^step), and v' likewise
    """
    xp, (beta1, beta2) = namespace(values), betas
    unbias = (1 - beta2**step) ** 0.5  # both corrections fold into scalars
    rate *= unbias / (1 - beta1**step)
    for block in blocks(values):
        g, m, v = grads[block], moments[0, block], moments[1, block]
        scratch = g * (clip * (1 - beta1))
        m *= beta1
        m += scratch
        scratch *= scratch
        scratch *= (1 - beta2) / (1 - beta1) ** 2
        v *= beta2
        v += scratch
        xp.sqrt(v, out=scratch)
        scratch += EPSILON * unbias
        xp.divide(m, scratch, out=scratch)
        scratch *= rate
        values[block] -= scratch
        if step % 100 == 0:  # an unused piece's moments decay into denormals, which are slow
            m *= xp.abs(m) > 1e-30
            v *= v > 1e-30
