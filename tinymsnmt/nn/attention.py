"""Additive attention (Bahdanau, Cho and Bengio 2015)."""

from tinymsnmt.backend.arrays import Array, blocks, namespace, tanh_of_sums
from tinymsnmt.backend.twins import has_cuda_twin
from tinymsnmt.nn.linear import Linear
from tinymsnmt.nn.loss import softmax
from tinymsnmt.nn.parameters import Backward, Layer, Rng, uniform


@has_cuda_twin
def additive_weights(queries: Array, keys: Array, v: Array, mask: Array) -> tuple[Array, Backward]:
    """e_tj = v . tanh(query_t + key_j)    a = softmax(e)    (B, T, A), (B, S, A) -> (B, T, S)"""
    xp, (B, T, A) = namespace(queries), queries.shape
    parts = blocks(keys, times=T)  # a few sentences at a time: `hidden` is (., T, S, A)
    hiddens = [tanh_of_sums(queries[part], keys[part]) for part in parts]
    e = xp.concatenate([hidden.reshape(-1, A) @ v for hidden in hiddens]).reshape(B, T, -1)
    a = softmax(xp.where(mask[:, None], e, -float("inf")))

    def backward(da: Array) -> tuple[Array, Array, Array]:
        de = a * (da - (a * da).sum(axis=2, keepdims=True))  # through the softmax
        dqueries, dkeys, dv = xp.empty_like(queries), xp.empty_like(keys), xp.zeros_like(v)
        for part, hidden in zip(parts, hiddens, strict=True):
            dv += de[part].reshape(-1) @ hidden.reshape(-1, A)
            # d(query_t + key_j) = de_tj (1 - hidden_tj^2) v. The factor v waits for the sums.
            slope = 1 - hidden * hidden
            dqueries[part] = (de[part, :, None] @ slope)[:, :, 0] * v  # the sum over j
            dkeys[part] = xp.einsum("bts,btsa->bsa", de[part], slope) * v  # over t
        return dqueries, dkeys, dv

    return a, backward


class AdditiveAttention(Layer):
    """Weights (B, T, S), from queries s (B, T, Q), values h (B, S, D) and a mask (B, S) of tokens.

    query_t = s_t U      key_j = W h_j + b      weights = additive_weights(queries, keys)
    """

    def __init__(self, value_size: int, query_size: int, size: int, rng: Rng) -> None:
        self.key = Linear(value_size, size, rng)
        self.U = uniform(rng, query_size, size)
        self.v = uniform(rng, size)

    def __call__(self, queries: Array, values: Array, mask: Array) -> tuple[Array, Backward]:
        keys, backward_key = self.key(values)
        weights, backward_weights = self.weigh(queries, keys, mask)

        def backward(dweights: Array) -> tuple[Array, Array]:
            dqueries, dkeys = backward_weights(dweights)
            return dqueries, backward_key(dkeys)

        return weights, backward

    def weigh(self, s: Array, keys: Array, mask: Array) -> tuple[Array, Backward]:
        """The part that depends on the queries. A decoder makes the keys once for all steps."""
        B, T, Q = s.shape
        queries = (s.reshape(B * T, Q) @ self.U.value).reshape(B, T, -1)
        weights, backward_weights = additive_weights(queries, keys, self.v.value, mask)

        def backward(dweights: Array) -> tuple[Array, Array]:
            dqueries, dkeys, dv = backward_weights(dweights)
            dqueries = dqueries.reshape(B * T, -1)
            self.v.grad += dv
            self.U.grad += s.reshape(B * T, Q).T @ dqueries
            return (dqueries @ self.U.value.T).reshape(B, T, Q), dkeys

        return weights, backward
