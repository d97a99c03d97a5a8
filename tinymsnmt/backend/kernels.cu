// Fused CUDA kernels. Each is the twin of a NumPy function, which is its specification.
// REAL is float or double. Arrays are contiguous. No atomics, so every run gives the same sums.

typedef REAL real;

#define MAX_THREADS 256
#define KERNEL extern "C" __global__ void
// The whole grid shares a loop, or the threads of one block do.
#define GRID_FOR(i, n) \
    for (long long i = 1LL * blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += 1LL * gridDim.x * blockDim.x)
#define BLOCK_FOR(i, n) for (int i = threadIdx.x; i < (n); i += blockDim.x)

// Every thread gets the sum, or the maximum, of all threads' x. blockDim.x is a power of 2.
__device__ real block_reduce(real x, bool is_max) {
    __shared__ real partial[MAX_THREADS];
    int t = threadIdx.x;
    partial[t] = x;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (t < half) partial[t] = is_max ? fmax(partial[t], partial[t + half]) : partial[t] + partial[t + half];
        __syncthreads();
    }
    x = partial[0];
    __syncthreads();  // before the next call overwrites it
    return x;
}

__device__ real block_sum(real x) { return block_reduce(x, false); }

// Every thread gets log(sum(exp(x))). Some x is finite.
__device__ real log_sum_exp(const real* x, int n) {
    real top = x[0], total = 0;
    BLOCK_FOR(i, n) top = fmax(top, x[i]);
    top = block_reduce(top, true);
    BLOCK_FOR(i, n) total += exp(x[i] - top);
    return top + log(block_sum(total));
}

// In place, once every thread has written its part of x.
__device__ void softmax(real* x, int n) {
    __syncthreads();
    real normaliser = log_sum_exp(x, n);
    BLOCK_FOR(i, n) x[i] = exp(x[i] - normaliser);
    __syncthreads();
}

__device__ real dot(const real* x, long long x_stride, const real* y, long long y_stride, int n) {
    real sum = 0;
    for (int i = 0; i < n; i++) sum += x[i * x_stride] * y[i * y_stride];
    return sum;
}

// For T rows of S weights. de may be da.
__device__ void softmax_backward(const real* a, const real* da, real* de, int T, int S) {
    BLOCK_FOR(t, T) {
        real mean = dot(a + t * S, 1, da + t * S, 1, S);
        for (int j = t * S; j < (t + 1) * S; j++) de[j] = a[j] * (da[j] - mean);
    }
    __syncthreads();
}

__device__ real sigmoid(real x) { return 1 / (1 + exp(-x)); }

// nn/lstm.py: lstm_cell, and a step of through_time. z, recurrent and gates are (B, 4, H); the others
// (B, H). The first `added` rows of `recurrent` add to z, and the first `next` of h go to h_next too.
KERNEL lstm_forward(const real* z, const real* recurrent, const real* c_before, real* gates, real* c,
                    real* h, real* h_next, int B, int H, int added, int next) {
    GRID_FOR(n, 1LL * B * H) {
        long long at = n / H * 4 * H + n % H;
        real x[4];
        for (int k = 0; k < 4; k++) x[k] = z[at + k * H] + (n / H < added ? recurrent[at + k * H] : 0);
        real i = gates[at] = sigmoid(x[0]);
        real f = gates[at + H] = sigmoid(x[1]);
        real o = gates[at + 2 * H] = sigmoid(x[2]);
        real g = gates[at + 3 * H] = tanh(x[3]);
        c[n] = f * c_before[n] + i * g;
        h[n] = o * tanh(c[n]);
        if (n / H < next) h_next[n] = h[n];
    }
}

// The first `added` rows of dh_next add to dh. dz may be gates, and dc_before may be dc_after.
KERNEL lstm_backward(const real* dh_own, const real* dh_next, const real* dc_after, const real* gates,
                     const real* c_before, const real* c, real* dz, real* dc_before, int B, int H, int added) {
    GRID_FOR(n, 1LL * B * H) {
        long long at = n / H * 4 * H + n % H;
        real i = gates[at], f = gates[at + H], o = gates[at + 2 * H], g = gates[at + 3 * H];
        real tanh_c = tanh(c[n]), dh = dh_own[n] + (n / H < added ? dh_next[n] : 0);
        real dc = dc_after[n] + dh * o * (1 - tanh_c * tanh_c);
        dz[at] = dc * g * i * (1 - i);
        dz[at + H] = dc * c_before[n] * f * (1 - f);
        dz[at + 2 * H] = dh * tanh_c * o * (1 - o);
        dz[at + 3 * H] = dc * i * (1 - g * g);
        dc_before[n] = dc * f;
    }
}

// nn/attention.py: additive_weights. A block for each of the B T queries, and in it a thread for
// each source position, so that no thread waits for another before the softmax.
KERNEL attention_forward(const real* queries, const real* keys, const real* v, const bool* mask,
                         real* a, int T, int S, int A) {
    long long q = blockIdx.x, b = q / T;
    queries += q * A, keys += b * S * A, mask += b * S, a += q * S;
    BLOCK_FOR(j, S) {
        real e = 0;
        for (int k = 0; k < A; k++) e += v[k] * tanh(queries[k] + keys[j * A + k]);
        a[j] = mask[j] ? e : real(-1e30);
    }
    softmax(a, S);
}

// A block for each sentence. The tanh is computed again, which is cheaper than storing it.
KERNEL attention_backward(const real* da, const real* queries, const real* keys, const real* v,
                          const real* a, real* de, real* dqueries, real* dkeys, real* dv,
                          int T, int S, int A) {
    long long b = blockIdx.x;
    da += b * T * S, a += b * T * S, de += b * T * S, queries += b * T * A, dqueries += b * T * A;
    keys += b * S * A, dkeys += b * S * A, dv += b * A;
    softmax_backward(a, da, de, T, S);
    BLOCK_FOR(k, A) {
        real dv_k = 0;
        for (int j = 0; j < S; j++) dkeys[j * A + k] = 0;
        for (int t = 0; t < T; t++) {
            real dquery = 0;
            for (int j = 0; j < S; j++) {
                real hidden = tanh(queries[t * A + k] + keys[j * A + k]);
                real term = de[t * S + j] * (1 - hidden * hidden) * v[k];
                dkeys[j * A + k] += term;
                dquery += term;
                dv_k += de[t * S + j] * hidden;
            }
            dqueries[t * A + k] = dquery;
        }
        dv[k] = dv_k;
    }
}

// The sum of x y over the positions of one source, or with no `source`, over all S.
__device__ real source_dot(const real* x, const real* y, const bool* source, int S) {
    real sum = 0;
    BLOCK_FOR(j, S) if (!source || source[j]) sum += x[j] * y[j];
    return block_sum(sum);
}

// nn/jumps.py: follow_tracks. A block for each sentence, with K sources. qs is (B, T + 1, 1 + S).
#define TINY real(1e-20)
KERNEL tracks_forward(const real* c, const real* M, const real* q, const bool* sources, real* qs,
                      real* reach, real* a, int T, int S, int K) {
    long long b = blockIdx.x;
    c += b * T * S, reach += b * T * S, a += b * T * S, sources += b * K * S, qs += b * (T + 1) * (1 + S);
    BLOCK_FOR(j, 1 + S) qs[j] = q[b * (1 + S) + j];
    for (int t = 0; t < T; t++, c += S, reach += S, a += S, qs += 1 + S) {
        __syncthreads();
        BLOCK_FOR(j, S) reach[j] = dot(qs, 1, M + j, S, 1 + S);
        real total = source_dot(c, reach, 0, S) + TINY, *next = qs + 1 + S;
        BLOCK_FOR(j, S) a[j] = c[j] * reach[j] / total;
        if (threadIdx.x == 0) next[0] = 0;
        for (int k = 0; k < K; k++) {
            total = source_dot(c, reach, sources + k * S, S) + TINY;
            BLOCK_FOR(j, S) if (sources[k * S + j]) next[1 + j] = c[j] * reach[j] / total;
        }
    }
}

// dq is the gradient of the last q, and becomes that of the first.
KERNEL tracks_backward(const real* da, const real* c, const real* M, const bool* sources, const real* qs,
                       const real* reach, const real* a, real* dc, real* dreach, real* dq,
                       int T, int S, int K) {
    long long b = blockIdx.x;
    sources += b * K * S, dq += b * (1 + S);
    for (int t = T - 1; t >= 0; t--) {
        long long at = (b * T + t) * S;
        const real* q = qs + (b * (T + 1) + t + 1) * (1 + S);
        real total = source_dot(c + at, reach + at, 0, S) + TINY, mean = source_dot(a + at, da + at, 0, S);
        for (int k = 0; k < K; k++) {
            real own_total = source_dot(c + at, reach + at, sources + k * S, S) + TINY;
            real own_mean = source_dot(q + 1, dq + 1, sources + k * S, S);
            BLOCK_FOR(j, S) if (sources[k * S + j]) {
                real du = (da[at + j] - mean) / total + (dq[1 + j] - own_mean) / own_total;
                dc[at + j] = du * reach[at + j];
                dreach[at + j] = du * c[at + j];
            }
        }
        __syncthreads();
        BLOCK_FOR(j, 1 + S) dq[j] = dot(dreach + at, 1, M + 1LL * j * S, 1, S);
        __syncthreads();
    }
}

// nn/multihead.py: dot_attend. A block for each of the B heads T queries. A head is D wide.
KERNEL dot_forward(const real* queries, const real* pairs, const real* mask, real* a, real* context,
                   int heads, int T, int S, int D) {
    long long q = blockIdx.x, t = q % T, head = q / T % heads, b = q / T / heads, E = heads * D;
    queries += (b * T + t) * E + head * D, context += (b * T + t) * E + head * D;
    pairs += b * S * 2 * E + head * D, mask += (b * T + t) * S, a += q * S;
    BLOCK_FOR(j, S) a[j] = dot(queries, 1, pairs + j * 2 * E, 1, D) / sqrt(real(D)) + mask[j];
    softmax(a, S);
    BLOCK_FOR(d, D) context[d] = dot(a, 1, pairs + E + d, 2 * E, S);
}

// A block for each head of each sentence.
KERNEL dot_backward(const real* dcontext, const real* queries, const real* pairs, const real* a,
                    real* de, real* dqueries, real* dpairs, int heads, int T, int S, int D) {
    long long head = blockIdx.x % heads, b = blockIdx.x / heads, E = heads * D;
    long long own = b * T * E + head * D, source = b * S * 2 * E + head * D;
    dcontext += own, queries += own, dqueries += own, pairs += source, dpairs += source;
    a += 1LL * blockIdx.x * T * S, de += 1LL * blockIdx.x * T * S;
    BLOCK_FOR(i, T * S) de[i] = dot(dcontext + i / S * E, 1, pairs + i % S * 2 * E + E, 1, D);
    __syncthreads();
    softmax_backward(a, de, de, T, S);
    BLOCK_FOR(i, T * D) {
        int t = i / D, d = i % D;
        dqueries[t * E + d] = dot(de + t * S, 1, pairs + d, 2 * E, S) / sqrt(real(D));
    }
    BLOCK_FOR(i, S * D) {
        int j = i / D, d = i % D;
        dpairs[j * 2 * E + d] = dot(de + j, S, queries + d, E, T) / sqrt(real(D));
        dpairs[j * 2 * E + E + d] = dot(a + j, S, dcontext + d, E, T);
    }
}

// nn/layer_norm.py: layer_norm. A block for each row.
KERNEL norm_forward(const real* x, const real* gain, const real* b, real* unit, real* inverse_std,
                    real* y, int E) {
    long long n = blockIdx.x;
    x += n * E, unit += n * E, y += n * E;
    real sum = 0, squares = 0;
    BLOCK_FOR(e, E) sum += x[e];
    real mean = block_sum(sum) / E;
    BLOCK_FOR(e, E) squares += (x[e] - mean) * (x[e] - mean);
    real scale = 1 / sqrt(block_sum(squares) / E + real(1e-5));
    if (threadIdx.x == 0) inverse_std[n] = scale;
    BLOCK_FOR(e, E) y[e] = (unit[e] = (x[e] - mean) * scale) * gain[e] + b[e];
}

// A block for each of the N rows, and then one for each column of the parameters.
KERNEL norm_backward(const real* dy, const real* gain, const real* unit, const real* inverse_std,
                     real* dx, real* dgain, real* db, int N, int E) {
    long long n = blockIdx.x, column = n - N;
    real shift = 0, stretch = 0;
    if (column >= 0) {
        BLOCK_FOR(m, N) shift += dy[1LL * m * E + column];
        BLOCK_FOR(m, N) stretch += dy[1LL * m * E + column] * unit[1LL * m * E + column];
        shift = block_sum(shift), stretch = block_sum(stretch);
        if (threadIdx.x == 0) db[column] += shift, dgain[column] += stretch;
        return;
    }
    dy += n * E, unit += n * E, dx += n * E;
    BLOCK_FOR(e, E) shift += dy[e] * gain[e], stretch += dy[e] * gain[e] * unit[e];
    shift = block_sum(shift) / E, stretch = block_sum(stretch) / E;
    BLOCK_FOR(e, E) dx[e] = (dy[e] * gain[e] - shift - unit[e] * stretch) * inverse_std[n];
}

// nn/dropout.py: hashed_mask.
KERNEL hashed_mask(real* mask, real scale, long long key, long long threshold, long long N) {
    GRID_FOR(n, N) {
        unsigned x = n;
        for (int round = 0; round < 2; round++) {
            x += key;
            x = (x ^ x >> 16) * 0x85EBCA6Bu;
            x = (x ^ x >> 13) * 0xC2B2AE35u;
        }
        mask[n] = x >= threshold ? scale : 0;
    }
}

// decoding/beam.py: top_k. A block for each row. Of equal values, the first wins.
KERNEL top_k(real* x, real* values, long long* columns, real lowest, int V, int k) {
    x += 1LL * blockIdx.x * V, values += 1LL * blockIdx.x * k, columns += 1LL * blockIdx.x * k;
    for (int rank = 0; rank < k; rank++) {
        real own = lowest;
        int at = 0;
        BLOCK_FOR(i, V) if (x[i] > own) own = x[i], at = i;
        real top = block_reduce(own, true);
        at = -block_reduce(own == top ? -at : -V, true);
        if (threadIdx.x == 0) values[rank] = top, columns[rank] = at, x[at] = lowest;
        __syncthreads();
    }
}

// nn/loss.py: log_softmax. A block for each row.
KERNEL log_softmax(const real* logits, real* logp, int V) {
    logits += 1LL * blockIdx.x * V, logp += 1LL * blockIdx.x * V;
    real normaliser = log_sum_exp(logits, V);
    BLOCK_FOR(i, V) logp[i] = logits[i] - normaliser;
}

// nn/loss.py: cross_entropy. A block for each token.
KERNEL cross_entropy_forward(const real* logits, const long long* targets, real* normalisers,
                             real* losses, real smoothing, int V) {
    long long n = blockIdx.x;
    logits += n * V;
    real sum = 0;
    BLOCK_FOR(i, V) sum += logits[i];
    sum = block_sum(sum);
    real normaliser = log_sum_exp(logits, V);
    if (threadIdx.x == 0) {
        normalisers[n] = normaliser;
        losses[n] = normaliser - (1 - smoothing) * logits[targets[n]] - smoothing * sum / V;
    }
}

KERNEL cross_entropy_backward(const real* logits, const long long* targets, const real* normalisers,
                              real* dlogits, real dloss, real smoothing, int V) {
    long long n = blockIdx.x;
    BLOCK_FOR(i, V) {
        real q = smoothing / V + (i == targets[n] ? 1 - smoothing : 0);
        dlogits[n * V + i] = dloss * (exp(logits[n * V + i] - normalisers[n]) - q);
    }
}

// nn/embedding.py: add_rows. A block for each token. The first with an id adds all of that id.
KERNEL add_rows(real* table, const long long* ids, const real* rows, int N, int E) {
    long long n = blockIdx.x, id = ids[n];
    for (long long earlier = 0; earlier < n; earlier++)
        if (ids[earlier] == id) return;
    BLOCK_FOR(e, E) {
        real sum = 0;
        for (long long m = n; m < N; m++)
            if (ids[m] == id) sum += rows[m * E + e];
        table[id * E + e] += sum;
    }
}

// nn/adam.py: adam_update. `clip` is on the device, so that the host need not wait for the norm.
KERNEL adam_update(real* values, const real* grads, real* m, real* v, const real* clip, real rate,
                   real beta1, real beta2, real bias1, real bias2, long long P) {
    GRID_FOR(p, P) {
        real g = grads[p] * clip[0];
        m[p] = beta1 * m[p] + (1 - beta1) * g;
        v[p] = beta2 * v[p] + (1 - beta2) * g * g;
        values[p] -= rate * (m[p] / bias1) / (sqrt(v[p] / bias2) + (real)1e-8);
    }
}
