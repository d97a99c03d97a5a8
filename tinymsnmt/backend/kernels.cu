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

// Every thread gets log(sum(exp(x))). x[0] is finite.
__device__ real log_sum_exp(const real* x, int n) {
    real top = x[0], total = 0;
    BLOCK_FOR(i, n) top = fmax(top, x[i]);
    top = block_reduce(top, true);
    BLOCK_FOR(i, n) total += exp(x[i] - top);
    return top + log(block_sum(total));
}

__device__ real sigmoid(real x) { return 1 / (1 + exp(-x)); }

// nn/lstm.py: lstm_cell. z and gates are (B, 4, H); the others (B, H).
KERNEL lstm_forward(const real* z, const real* c_before, real* gates, real* c, real* h, int B, int H) {
    GRID_FOR(n, 1LL * B * H) {
        long long at = n / H * 4 * H + n % H;
        real i = gates[at] = sigmoid(z[at]);
        real f = gates[at + H] = sigmoid(z[at + H]);
        real o = gates[at + 2 * H] = sigmoid(z[at + 2 * H]);
        real g = gates[at + 3 * H] = tanh(z[at + 3 * H]);
        c[n] = f * c_before[n] + i * g;
        h[n] = o * tanh(c[n]);
    }
}

KERNEL lstm_backward(const real* dh, const real* dc_after, const real* gates, const real* c_before,
                     const real* c, real* dz, real* dc_before, int B, int H) {
    GRID_FOR(n, 1LL * B * H) {
        long long at = n / H * 4 * H + n % H;
        real i = gates[at], f = gates[at + H], o = gates[at + 2 * H], g = gates[at + 3 * H];
        real tanh_c = tanh(c[n]);
        real dc = dc_after[n] + dh[n] * o * (1 - tanh_c * tanh_c);
        dz[at] = dc * g * i * (1 - i);
        dz[at + H] = dc * c_before[n] * f * (1 - f);
        dz[at + 2 * H] = dh[n] * tanh_c * o * (1 - o);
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
    __syncthreads();
    real normaliser = log_sum_exp(a, S);
    BLOCK_FOR(j, S) a[j] = exp(a[j] - normaliser);
}

// A block for each sentence. The tanh is computed again, which is cheaper than storing it.
KERNEL attention_backward(const real* da, const real* queries, const real* keys, const real* v,
                          const real* a, real* de, real* dqueries, real* dkeys, real* dv,
                          int T, int S, int A) {
    long long b = blockIdx.x;
    da += b * T * S, a += b * T * S, de += b * T * S, queries += b * T * A, dqueries += b * T * A;
    keys += b * S * A, dkeys += b * S * A, dv += b * A;
    BLOCK_FOR(t, T) {
        real mean = 0;  // of da, under the weights a
        for (int j = t * S; j < (t + 1) * S; j++) mean += a[j] * da[j];
        for (int j = t * S; j < (t + 1) * S; j++) de[j] = a[j] * (da[j] - mean);
    }
    __syncthreads();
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
                   real beta1, real beta2, real epsilon, long long P) {
    GRID_FOR(p, P) {
        real g = grads[p] * clip[0];
        m[p] = beta1 * m[p] + (1 - beta1) * g;
        v[p] = beta2 * v[p] + (1 - beta2) * g * g;
        values[p] -= rate * m[p] / (sqrt(v[p]) + epsilon);
    }
}
