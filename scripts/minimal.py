"""A whole translator from German and French to English, in one file of plain NumPy.

    python scripts/minimal.py            a generated toy corpus, in seconds
    python scripts/minimal.py data       Multi30k, after `tinymsnmt corpus get multi30k --out data`
    python scripts/minimal.py --check    compares the gradients with finite differences

This is the network that `tinymsnmt train` builds by default, written for reading and changing. It
has no speed tricks and saves nothing. It also has no tags, so it cannot copy an unseen name, and it
never hides a source in training. docs/guide derives every line.

The toy corpus is so easy that a wrong gradient can score 100 too. After a change, trust --check,
and compare models on Multi30k.

Every layer returns `(output, backward)`, and `dx` is the gradient of the loss with respect to `x`.
`backward` takes the gradient of each output. It returns the gradient of each floating-point input,
and adds into the `grad` of the layer's parameters. `check_gradients(layer, *inputs)` tests that.

Shapes: B sentences, S source and T target positions, V pieces in a vocabulary, and the widths E of
an embedding, H of a hidden state and A of attention. Short sentences are padded at their end.
"""

import argparse

import numpy as np

from tinymsnmt import Subwords, check_gradients, read_corpus, score, toy_corpus
from tinymsnmt.nn import Layer, Parameter  # a Parameter is a value and a grad, and a Layer has some

BOS, EOS = 1, 2  # the pieces that begin and end a sentence. Piece 0 is an unknown character.

# 1. Small layers. Each works on the last axis, whatever axes come before it.


def random(rng, *shape, inputs):
    """Weights of variance 1 / inputs, so that a product with them keeps its input's variance."""
    return Parameter((rng.uniform(-1, 1, shape) * (3 / inputs) ** 0.5).astype(np.float32))


def rows(x):
    return x.reshape(-1, x.shape[-1])


def join(*arrays):
    return np.concatenate(arrays, axis=-1)


def sigmoid(z):
    return (1 + np.tanh(z / 2)) / 2  # equals 1 / (1 + exp(-z)), and cannot overflow


def log_softmax(x):
    x = x - x.max(axis=-1, keepdims=True)  # changes nothing, and exp cannot overflow
    return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))


class Linear(Layer):
    """y = x W^T + b"""

    def __init__(self, inputs, outputs, rng):
        self.W = random(rng, outputs, inputs, inputs=inputs)
        self.b = Parameter(np.zeros(outputs, np.float32))

    def __call__(self, x):
        def backward(dy):
            self.W.grad += rows(dy).T @ rows(x)
            self.b.grad += rows(dy).sum(axis=0)
            return (rows(dy) @ self.W.value).reshape(x.shape)

        return (rows(x) @ self.W.value.T + self.b.value).reshape(*x.shape[:-1], -1), backward


class Embedding(Layer):
    """y = sqrt(E) table[ids]"""

    def __init__(self, V, E, rng):
        self.table, self.scale = random(rng, V, E, inputs=E), E**0.5

    def __call__(self, ids):
        def backward(dy):
            np.add.at(self.table.grad, ids, self.scale * dy)  # a repeated id adds every time

        return self.scale * self.table.value[ids], backward


class LayerNorm(Layer):
    """y = gain (x - mean) / std + b"""

    def __init__(self, size):
        self.gain = Parameter(np.ones(size, np.float32))
        self.b = Parameter(np.zeros(size, np.float32))

    def __call__(self, x):
        std = np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)
        u = (x - x.mean(axis=-1, keepdims=True)) / std

        def backward(dy):
            self.gain.grad += rows(dy * u).sum(axis=0)
            self.b.grad += rows(dy).sum(axis=0)
            du = dy * self.gain.value
            shift, stretch = du.mean(axis=-1, keepdims=True), (du * u).mean(axis=-1, keepdims=True)
            return (du - shift - u * stretch) / std

        return self.gain.value * u + self.b.value, backward


class Dropout:
    """Zeroes each number with probability `rate`, and scales the others to keep the mean."""

    def __init__(self, rate=0.0, seed=0):
        self.rate, self.rng = rate, np.random.default_rng(seed)

    def __call__(self, x):
        factor = (self.rng.random(x.shape) >= self.rate).astype(x.dtype) / (1 - self.rate)
        return x * factor, lambda dy: dy * factor


def maxout(x):
    """The larger of the two halves of x. The winner gets the gradient."""
    left, right = np.split(x, 2, axis=-1)
    return np.maximum(left, right), lambda dy: join(dy * (left >= right), dy * (left < right))


def cross_entropy(logits, targets, mask, smoothing):
    """-sum_v q_v log p_v, summed over the real tokens. q is 1 at the target, before smoothing."""
    V, logp = logits.shape[-1], log_softmax(logits)  # (B, T, V)
    q = (1 - smoothing) * (targets[..., None] == np.arange(V)).astype(logp.dtype) + smoothing / V
    return -(q * logp)[mask].sum(), lambda dloss: dloss * (np.exp(logp) - q) * mask[..., None]


# 2. Recurrence. A cell takes one step, and `through_time` takes them all.


class LSTMCell(Layer):
    """One step: from an input x (B, inputs) and a state, to an output (B, H) and the next state.

    A state is one array with a row for each sentence, and only the cell knows what is in it. Here
    it is [h; c], (B, 2 H). Any class with these three methods can take this one's place.

    A cell returns `(output, state), backward`, and `backward(doutput, dstate)` returns dx and the
    gradient of the state before. If the state is just h, as in a GRU, return `(h, h), backward`.
    """

    def __init__(self, inputs, H, rng):
        self.gates = Linear(inputs + H, 4 * H, rng)
        self.gates.b.value[H : 2 * H] = 1  # the forget gate starts open, so gradients reach far

    def start(self, h):
        """The first state, from an h (B, H), and its backward pass."""
        return join(h, np.zeros_like(h)), lambda dstate: dstate[:, : h.shape[1]]

    def __call__(self, x, state):
        h_before, c_before = np.split(state, 2, axis=1)
        z, backward_gates = self.gates(join(x, h_before))
        z_i, z_f, z_o, z_g = np.split(z, 4, axis=1)
        i, f, o, g = sigmoid(z_i), sigmoid(z_f), sigmoid(z_o), np.tanh(z_g)
        c = f * c_before + i * g
        h = o * np.tanh(c)

        def backward(doutput, dstate):
            dh, dc = np.split(dstate, 2, axis=1)
            dh = dh + doutput  # h is the output, and also a part of the state
            dc = dc + dh * o * (1 - np.tanh(c) ** 2)  # c is a part of the state, and also made h
            di, df, do, dg = dc * g, dc * c_before, dh * np.tanh(c), dc * i
            dz = join(di * i * (1 - i), df * f * (1 - f), do * o * (1 - o), dg * (1 - g * g))
            dx, dh_before = np.split(backward_gates(dz), [x.shape[1]], axis=1)
            return dx, join(dh_before, dc * f)

        return (h, join(h, c)), backward


def through_time(cell, x, state, *constants):
    """Runs a cell along x (B, T, .). Returns its outputs (B, T, .) and its last state.

    Padding needs no mask here, because it comes last and so cannot reach a real token.
    """
    outputs, backward_steps = [], []
    for t in range(x.shape[1]):
        (output, state), backward_step = cell(x[:, t], state, *constants)
        outputs.append(output)
        backward_steps.append(backward_step)

    def backward(doutputs, dstate):
        dx = np.zeros_like(x)
        for t in reversed(range(x.shape[1])):
            dx[:, t], dstate = backward_steps[t](doutputs[:, t], dstate)
        return dx, dstate

    return (np.stack(outputs, axis=1), state), backward


class BiLSTM(Layer):
    """Reads x (B, S, E) from both ends. Returns states (B, S, 2 H) and final states (B, 2 H)."""

    def __init__(self, E, H, rng):
        self.rightward, self.leftward, self.H = LSTMCell(E, H, rng), LSTMCell(E, H, rng), H

    def __call__(self, x, mask):
        (B, S), ends = mask.shape, mask.sum(axis=1) - 1
        last = np.arange(B), ends  # x[last] is each sentence's last token
        # x[flip] has each sentence backwards, with its padding still last. A flip undoes itself.
        flip = np.arange(B)[:, None], np.where(mask, ends[:, None] - np.arange(S), np.arange(S))
        state, _ = self.rightward.start(np.zeros((B, self.H), x.dtype))
        (right, _), backward_right = through_time(self.rightward, x, state)
        (left, _), backward_left = through_time(self.leftward, x[flip], state)

        def backward(dstates, dfinal):
            dright, dleft = dstates[..., : self.H].copy(), dstates[..., self.H :][flip]
            dright[last] += dfinal[:, : self.H]
            dleft[last] += dfinal[:, self.H :]
            dx_right, _ = backward_right(dright, np.zeros_like(state))
            dx_left, _ = backward_left(dleft, np.zeros_like(state))
            return dx_right + dx_left[flip]

        return (join(right, left[flip]), join(right[last], left[last])), backward


# 3. Where to look. Attention judges a source position by its content, and jumps by its distance.


class Attention(Layer):
    """c_t = softmax(e_t), where e_tj = v . tanh(s_t U + key(h_j)). The weights c are (B, T, S)."""

    def __init__(self, D, H, A, rng):
        self.key = Linear(D, A, rng)
        self.U, self.v = random(rng, H, A, inputs=H), random(rng, A, inputs=A)

    def __call__(self, s, h, mask):  # the decoder's (B, T, H), and the encoder's (B, S, D)
        keys, backward_key = self.key(h)
        hidden = np.tanh((s @ self.U.value)[:, :, None] + keys[:, None])  # (B, T, S, A)
        c = np.exp(log_softmax(np.where(mask[:, None], hidden @ self.v.value, -np.inf)))

        def backward(dc):
            de = c * (dc - (c * dc).sum(axis=2, keepdims=True))  # through the softmax
            self.v.grad += de.reshape(-1) @ rows(hidden)
            dsum = de[..., None] * self.v.value * (1 - hidden * hidden)
            dqueries, dkeys = dsum.sum(axis=2), dsum.sum(axis=1)  # each was used S or T times
            self.U.grad += rows(s).T @ rows(dqueries)
            return dqueries @ self.U.value.T, backward_key(dkeys)

        return c, backward


def normalise(u, same):
    """Divides each u_j (B, S) by the sum of those u_k for which `same` (B, S, S) is true."""
    total = (same * u[:, None]).sum(axis=2) + 1e-20
    y = u / total
    return y, lambda dy: (dy - (same * (y * dy)[:, None]).sum(axis=2)) / total


class Jumps(Layer):
    """A cell that reweighs attention's c (B, S) by how easily each position is reached.

    Its state q (B, 1 + S) says where attention was, from position -1 on. M_jk is the weight of a
    jump from j to k, and depends only on k - j.

    u = c * (q M)      output = u / its sum      next q = u / its sum within each source
    """

    def __init__(self, longest=12):
        d, self.longest = np.arange(-longest, longest + 1), longest
        self.first = (abs(d) < longest) / (1 + ((d - 1) / 2) ** 2) ** 2 + 0.0005  # peaks at d = 1
        self.theta = Parameter(np.zeros(len(d), np.float32))

    def __call__(self, c, q, same_source):
        S, w = c.shape[1], self.first.astype(c.dtype) * np.exp(self.theta.value)
        d = np.arange(S) - np.arange(-1, S)[:, None]  # (1 + S, S)
        index = d.clip(-self.longest, self.longest) + self.longest
        M = w[index]
        reach = q @ M
        a, backward_a = normalise(c * reach, np.ones_like(same_source))
        track, backward_track = normalise(c * reach, same_source)

        def backward(da, dq_next):
            du = backward_a(da) + backward_track(dq_next[:, 1:])
            dreach = du * c
            np.add.at(self.theta.grad, index, (q.T @ dreach) * M)  # dM M, as exp' = exp
            return du * reach, dreach @ M.T

        return (a, join(np.zeros_like(c[:, :1]), track)), backward


def first_tracks(ids, mask):
    """The first q, which is 1 just before each source, and which positions share a source."""
    is_first = join(mask[:, :1], (ids[:, :-1] == EOS) & mask[:, 1:])
    source = is_first.cumsum(axis=1)
    q = join(is_first, np.zeros((len(ids), 1))).astype(np.float32)
    return q, source[:, :, None] == source[:, None]


# 4. The encoder-decoder.


class Encoder(Layer):
    """Source ids (B, S) -> h (B, S, 2 H + E) for attention, and the decoder's first s (B, H)."""

    def __init__(self, V, E, H, rng):
        self.embedding, self.bilstm = Embedding(V, E, rng), BiLSTM(E, H, rng)
        self.norm, self.bridge = LayerNorm(2 * H), Linear(2 * H, H, rng)

    def __call__(self, ids, mask, drop):
        x, backward_embedding = self.embedding(ids)
        x, backward_drop = drop(x)
        (states, final), backward_bilstm = self.bilstm(x, mask)
        states, backward_norm = self.norm(states)
        z, backward_bridge = self.bridge(final)
        s = np.tanh(z)

        def backward(dh, ds):
            dstates, dx = np.split(dh, [states.shape[2]], axis=2)
            dx = dx + backward_bilstm(backward_norm(dstates), backward_bridge(ds * (1 - s * s)))
            backward_embedding(backward_drop(dx))

        return (join(states, x), s), backward


class ReadOut(Layer):
    """Features [y; context; s] -> logits (B, T, V). The output's W is the embedding table.

    The context ends in a mean of source embeddings, which takes a shortcut past the maxout.
    """

    def __init__(self, table, D, H, rng):
        V, E = table.value.shape
        self.hidden, self.norm = Linear(E + D + H, 2 * E, rng), LayerNorm(E)
        self.output, self.shortcut = Linear(E, V, rng), slice(D, E + D)
        self.output.W = table

    def __call__(self, features):
        x, backward_hidden = self.hidden(features)
        x, backward_maxout = maxout(x)
        x, backward_norm = self.norm(x + features[..., self.shortcut])
        logits, backward_output = self.output(x)

        def backward(dlogits):
            dx = backward_norm(backward_output(dlogits))
            dfeatures = backward_hidden(backward_maxout(dx))
            dfeatures[..., self.shortcut] += dx
            return dfeatures

        return logits, backward


class Decoder(Layer):
    """From each previous piece (B, T), the logits of the next. Also returns the new state and q."""

    def __init__(self, V, E, H, A, rng):
        self.embedding = Embedding(V, E, rng)
        self.cell = LSTMCell(E, H, rng)  # for another kind of decoder, put your own cell here
        self.attention, self.jumps = Attention(2 * H + E, H, A, rng), Jumps()
        self.readout = ReadOut(self.embedding.table, 2 * H + E, H, rng)

    def __call__(self, previous, state, q, h, mask, same_source, drop):
        y, backward_embedding = self.embedding(previous)
        y, backward_drop_y = drop(y)
        (s, state), backward_cell = through_time(self.cell, y, state)
        c, backward_attention = self.attention(s, h, mask)
        (a, q), backward_jumps = through_time(self.jumps, c, q, same_source)
        features, backward_drop = drop(join(y, a @ h, s))  # a @ h is the context
        logits, backward_readout = self.readout(features)

        def backward(dlogits, dstate, dq):
            dfeatures = backward_drop(backward_readout(dlogits))
            dy, dcontext, ds = np.split(dfeatures, [y.shape[2], -s.shape[2]], axis=2)
            dc, dq = backward_jumps(dcontext @ h.swapaxes(1, 2), dq)
            ds_attention, dh = backward_attention(dc)
            dy_cell, dstate = backward_cell(ds + ds_attention, dstate)  # s was used twice
            backward_embedding(backward_drop_y(dy + dy_cell))  # and so were y and h
            return dstate, dq, dh + a.swapaxes(1, 2) @ dcontext

        return (logits, state, q), backward


def pad(sentences):
    """Lists of pieces -> ids (B, longest), and a mask that is true at real tokens."""
    lengths = np.array([len(sentence) for sentence in sentences])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, int)
    ids[mask] = np.concatenate(sentences)
    return ids, mask


class Model(Layer):
    """The loss of a batch. The decoder is fed the true previous piece, which is teacher forcing."""

    def __init__(self, source_V, target_V, E, H, A, rng):
        self.encoder, self.decoder = Encoder(source_V, E, H, rng), Decoder(target_V, E, H, A, rng)

    def start(self, sources, drop):
        """Encodes the sources. Returns the decoder's first state and q, and what it reads."""
        ids, mask = pad(sources)
        (h, s), backward_encoder = self.encoder(ids, mask, drop)
        state, backward_start = self.decoder.cell.start(s)
        q, same_source = first_tracks(ids, mask)

        def backward(dstate, dh):
            backward_encoder(dh, backward_start(dstate))

        return (state, q, (h, mask, same_source)), backward

    def __call__(self, sources, targets, drop, smoothing=0.1):
        (state, q, memory), backward_start = self.start(sources, drop)
        previous, _ = pad([[BOS, *target[:-1]] for target in targets])
        (logits, state, q), backward_decoder = self.decoder(previous, state, q, *memory, drop)
        loss, backward_loss = cross_entropy(logits, *pad(targets), smoothing)

        def backward(dloss):
            unused = np.zeros_like(state), np.zeros_like(q)  # nothing reads the last state and q
            dstate, _, dh = backward_decoder(backward_loss(dloss), *unused)
            backward_start(dstate, dh)

        return loss, backward


# 5. Learning, and translating.


class Adam:
    def __init__(self, model, weight_decay=0.2):
        self.parameters, self.weight_decay = list(model.parameters().values()), weight_decay
        self.t, self.moments = 0, [np.zeros_like([p.value, p.value]) for p in self.parameters]

    def step(self, rate):
        self.t += 1
        length = sum((p.grad**2).sum() for p in self.parameters) ** 0.5
        for p, (m, v) in zip(self.parameters, self.moments, strict=True):
            g = p.grad / max(1, length)  # clipping: the whole gradient is no longer than 1
            m[...] = 0.9 * m + 0.1 * g
            v[...] = 0.98 * v + 0.02 * g * g
            mean, square = m / (1 - 0.9**self.t), v / (1 - 0.98**self.t)
            p.value -= rate * (mean / (np.sqrt(square) + 1e-8) + self.weight_decay * p.value)
            p.grad.fill(0)  # backward passes add, so the next one must start from 0


def train(model, sources, targets, steps, batch_size, top_rate, rng):
    adam, drop, batches = Adam(model), Dropout(0.2), []
    for step in range(1, steps + 1):
        if not batches:  # a new epoch. Sentences of like length share a batch, to save padding.
            order = np.argsort([len(source) + 4 * rng.random() for source in sources])
            batches = [order[i : i + batch_size] for i in range(0, len(order), batch_size)]
        batch = batches.pop(rng.integers(len(batches)))
        tokens = sum(len(targets[i]) for i in batch)
        loss, backward = model([sources[i] for i in batch], [targets[i] for i in batch], drop)
        backward(1 / tokens)  # the loss is a sum over the tokens, and we want its mean
        # The rate rises for a tenth of the run, stays, and falls to 0 in the second half.
        adam.step(top_rate * min(10 * step / steps, 1, 2 * (1 - step / steps)))
        if step % 50 == 0:  # label smoothing keeps the loss well above 0
            print(f"step {step:4} of {steps}: loss {loss / tokens:.2f}", flush=True)


def beam_search(model, source, limit, beam=5):
    """The best translation of one source, of at most `limit` pieces. Hypotheses are the rows."""
    off = Dropout()
    (state, q, memory), _ = model.start([source], off)  # all rows share the memory, by broadcasting
    pieces, scores, finished = np.array([[BOS]]), np.zeros(1), []
    while len(pieces):
        (logits, state, q), _ = model.decoder(pieces[:, -1:], state, q, *memory, off)
        length, totals = pieces.shape[1], scores[:, None] + log_softmax(logits[:, 0])  # (rows, V)
        totals[:, : EOS if length > 1 else EOS + 1] = -np.inf  # no unknown or BOS, and not empty
        if length == limit:
            totals[:, EOS + 1 :] = -np.inf
        best = np.argsort(-totals, axis=None)[: beam - len(finished)]
        parents, new = np.unravel_index(best[np.isfinite(totals.flat[best])], totals.shape)
        pieces, scores = np.column_stack([pieces[parents], new]), totals[parents, new]
        ended = new == EOS  # these are ranked by their mean, as the sum favours stopping early
        finished += zip(scores[ended] / length, pieces[ended, 1:].tolist(), strict=True)
        pieces, scores, parents = pieces[~ended], scores[~ended], parents[~ended]
        state, q = state[parents], q[parents]
    return max(finished)[1]


# 6. The program.


def check():
    """Checks the decoder's cell alone, where a fault is easy to find, and then the whole model."""
    rng = np.random.default_rng(1)
    model = Model(5, 5, E=3, H=2, A=2, rng=rng)
    cell, sources = model.decoder.cell, [[3, 4, EOS, 4, EOS], [4, EOS, 3, EOS]]
    state = rng.normal(size=cell.start(np.zeros((4, 2)))[0].shape)
    for name, layer, *inputs in [
        ("the cell's first state", cell.start, rng.normal(size=(4, 2))),
        (type(cell).__name__, cell, rng.normal(size=(4, 3)), state),
        ("Model", model, sources, [[4, EOS], [3, 3, EOS]], Dropout(0.2)),
    ]:
        report = check_gradients(layer, *inputs)
        print(f"{name}\n{report}\n")
        if not report.ok:
            raise SystemExit("the check failed")
    print("all gradients are right")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", help="holds train.de, val.de and so on, or their .gz")
    parser.add_argument("--source", nargs="+", default=["de", "fr"], help="default: de fr")
    parser.add_argument("--steps", type=int, help="batches to train on; Multi30k has 454 an epoch")
    parser.add_argument("--check", action="store_true", help="check the gradients, and stop")
    flags = parser.parse_args()
    if flags.check:
        return check()

    # A row of a corpus is one sentence in every language: {"de": ..., "fr": ..., "en": ...}.
    names = [*flags.source, "en"]
    if flags.folder:
        seen, unseen = (list(read_corpus(f"{flags.folder}/{x}", names)) for x in ("train", "val"))
        width, batch_size, top_rate, steps = 128, 64, 0.003, flags.steps or 4000
    else:
        corpus = toy_corpus(3200)
        seen, unseen = corpus[:3000], corpus[3000:]
        width, batch_size, top_rate, steps = 32, 32, 0.01, flags.steps or 200

    # The sources share a vocabulary of numbered pieces: common words, and parts of rare ones.
    text = [row[name] for row in seen for name in flags.source]
    foreign = Subwords.learn(text, 4000 * len(flags.source))
    english = Subwords.learn([row["en"] for row in seen], 4000)

    def concatenate(row):
        """All that it takes to read several languages: one long sentence, with EOS after each."""
        return [piece for name in flags.source for piece in (*foreign.encode(row[name]), EOS)]

    rng = np.random.default_rng(1)
    model = Model(len(foreign), len(english), E=width, H=width, A=width // 2, rng=rng)
    targets = [[*english.encode(row["en"]), EOS] for row in seen]
    train(model, list(map(concatenate, seen)), targets, steps, batch_size, top_rate, rng)

    translations = [
        english.decode(beam_search(model, source, limit=2 * len(source) // len(flags.source) + 10))
        for source in map(concatenate, unseen)
    ]
    for row, translation in zip(unseen[:3], translations, strict=False):
        print("", *(f"{name}  {row[name]}" for name in names), f"->  {translation}", sep="\n")
    (result,) = score([row["en"] for row in unseen], translations)
    print(f"\nBLEU {result.bleu:.1f} on {len(unseen):,} unseen sentences")


if __name__ == "__main__":
    main()
