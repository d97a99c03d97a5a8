"""The LSTM: one step, a packed batch through time, and both directions."""

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.backend.tiles import multiplier
from tinymsnmt.backend.twins import has_cuda_twin
from tinymsnmt.nn.linear import Linear
from tinymsnmt.nn.packing import Packing
from tinymsnmt.nn.parameters import Backward, Layer, Parameter, Rng, uniform


@has_cuda_twin
def lstm_cell(z: Array, c_before: Array) -> tuple[tuple[Array, Array], Backward]:
    """One step, from the four gates' inputs z (B, 4 H) and the cell (B, H).

    i, f, o = sigmoid(z_i, z_f, z_o)    g = tanh(z_g)    c = f c_before + i g    h = o tanh(c)
    """
    xp, (B, H) = namespace(z), c_before.shape
    gates = z.reshape(B, 4, H).transpose(1, 0, 2).copy()  # (4, B, H): contiguous gates are faster
    sigmoids = gates[:3]
    sigmoids *= 0.5  # sigmoid(z) = (1 + tanh(z / 2)) / 2, so one tanh serves all four gates
    xp.tanh(gates, out=gates)
    sigmoids += 1
    sigmoids *= 0.5
    i, f, o, g = gates
    c = f * c_before + i * g
    tanh_c = xp.tanh(c)
    h = o * tanh_c

    def backward(dh: Array, dc: Array) -> tuple[Array, Array]:
        dc = dc + dh * o * (1 - tanh_c * tanh_c)  # c feeds the next step, and h
        dz_i = dc * g * i * (1 - i)  # sigmoid' = sigmoid (1 - sigmoid)
        dz_f = dc * c_before * f * (1 - f)
        dz_o = dh * h * (1 - o)
        dz_g = dc * i * (1 - g * g)  # tanh' = 1 - tanh^2
        return xp.concatenate([dz_i, dz_f, dz_o, dz_g], axis=1), dc * f

    return (h, c), backward


def gate_inputs(inputs: int, hidden: int, rng: Rng) -> Linear:
    """The map from an LSTM's input to z. The forget gate starts open, so gradients reach far."""
    linear = Linear(inputs, 4 * hidden, rng)
    linear.b.value[hidden : 2 * hidden] = 1
    return linear


@has_cuda_twin
def through_time(
    z: Array, U: Parameter, c: Array, steps: list[slice]
) -> tuple[tuple[Array, Array], Backward]:
    """h_t, c_t = lstm_cell(z_t + h_{t-1} U, c_{t-1}). Returns every h (N, H), and the last c.

    The first step has no h before it. z (N, 4 H) is overwritten.
    """
    xp, N, (B, H) = namespace(z), len(z), c.shape
    times_U = multiplier(U.value, len(steps) - 1)
    before, states = xp.empty((2, N, H), z.dtype)  # h_{t-1} and h_t of every token
    h, backward_cells = c, []
    for step in steps:
        n = step.stop - step.start  # sentences still running
        if step.start:
            before[step] = h[:n]
            z[step] += times_U(h[:n])
        (h, c), backward_cell = lstm_cell(z[step], c[:n])
        states[step] = h
        backward_cells.append(backward_cell)

    def backward(dstates: Array) -> Array:
        times_UT = multiplier(U.value.T, len(steps) - 1)
        dz = z  # z is no longer needed: reuse its memory
        dh, dc = xp.zeros((2, B, H), z.dtype)  # from the step after; zero at a sentence's end
        for step in reversed(steps):
            n = step.stop - step.start
            dz[step], dc[:n] = backward_cells.pop()(dstates[step] + dh[:n], dc[:n])
            if step.start:
                dh[:n] = times_UT(dz[step])
        U.grad += before[B:].T @ dz[B:]  # the sum over all steps is one product
        return dz

    return (states, c), backward


class LSTM(Layer):
    """h_t, c_t = lstm_cell(input(x_t) + h_{t-1} U, c_{t-1}), from zeros. (N, E) -> (N, H)."""

    def __init__(self, inputs: int, hidden: int, rng: Rng) -> None:
        self.input = gate_inputs(inputs, hidden, rng)
        self.U = uniform(rng, hidden, 4 * hidden)

    def __call__(self, x: Array, packing: Packing) -> tuple[Array, Backward]:
        z, backward_input = self.input(x)  # (N, 4 H): one product for all steps
        c = namespace(x).zeros((len(packing.last), len(self.U.value)), z.dtype)
        (states, _), backward_time = through_time(z, self.U, c, packing.steps)
        return states, lambda dstates: backward_input(backward_time(dstates))


class BiLSTM(Layer):
    """Reads each sentence from both ends. (N, E) -> states (N, 2 H) and final states (B, 2 H)."""

    def __init__(self, inputs: int, hidden: int, rng: Rng) -> None:
        self.rightward = LSTM(inputs, hidden, rng)
        self.leftward = LSTM(inputs, hidden, rng)

    def __call__(self, x: Array, packing: Packing) -> tuple[tuple[Array, Array], Backward]:
        xp, reverse, last = namespace(x), packing.reverse, packing.last
        right, backward_right = self.rightward(x, packing)
        left, backward_left = self.leftward(x[reverse], packing)
        states = xp.concatenate([right, left[reverse]], axis=1)
        final = xp.concatenate([right[last], left[last]], axis=1)
        H = right.shape[1]

        def backward(dstates: Array, dfinal: Array) -> Array:
            dright, dleft = dstates[:, :H].copy(), dstates[reverse, H:]  # reverse undoes itself
            dright[last] += dfinal[:, :H]
            dleft[last] += dfinal[:, H:]
            return backward_right(dright) + backward_left(dleft)[reverse]

        return (states, final), backward
