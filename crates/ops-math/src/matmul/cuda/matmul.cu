// Products that cuBLAS does not take: `A` and `B` may differ, and strides may be any.

struct Axis {
    i64 len, a, b, out;
};

struct Product {
    const A *a;
    const B *b;
    A *out;
    Axis batch, rows, columns, depth;
};

using W = Wide<A>;

constexpr int LANES = 32, THREADS = 256;

// As many elements as make one 16-byte load of `b`, which is no wider than `a`.
constexpr int RUN = 16 / sizeof(B);

template <class V> struct alignas(16) Run {
    V values[RUN];
};

// For a few rows, with the columns of `b` contiguous: a warp reads one column, and makes one output.
__device__ inline void dots(Product p) {
    i64 at = thread_index() / LANES, lane = threadIdx.x % LANES;
    i64 row = at % p.rows.len, column = at / p.rows.len % p.columns.len, item = at / p.rows.len / p.columns.len;
    if (item >= p.batch.len) return;
    const A *a = p.a + item * p.batch.a + row * p.rows.a;
    const B *b = p.b + item * p.batch.b + column * p.columns.b;
    W sum = 0;
    // Alignment decides only how a run is loaded, so that the sum does not depend on addresses.
    const i64 done = p.depth.len / RUN * RUN;
    if (p.depth.a == 1 && (u64(a) | u64(b)) % 16 == 0) {
#pragma unroll 4
        for (i64 k = lane * RUN; k < done; k += LANES * RUN) {
            const Run<A> left = *reinterpret_cast<const Run<A> *>(a + k);
            const Run<B> right = *reinterpret_cast<const Run<B> *>(b + k);
#pragma unroll
            for (int nth = 0; nth < RUN; nth++) sum += W(left.values[nth]) * W(right.values[nth]);
        }
    } else {
        for (i64 k = lane * RUN; k < done; k += LANES * RUN) {
#pragma unroll
            for (int nth = 0; nth < RUN; nth++) sum += W(a[(k + nth) * p.depth.a]) * W(b[k + nth]);
        }
    }
    for (i64 k = done + lane; k < p.depth.len; k += LANES) sum += W(a[k * p.depth.a]) * W(b[k]);
    for (int by = LANES / 2; by > 0; by /= 2) sum += __shfl_down_sync(~0u, sum, by);
    if (lane == 0) p.out[item * p.batch.out + row * p.rows.out + column * p.columns.out] = sum;
}

// A block makes a square of the output, EACH by EACH for each thread, from panels in shared memory.
constexpr int SIDE = 64, STEP = 16, EACH = 4, ACROSS = SIDE / EACH;

// Fills a panel, with zeros past the edges. Neighbouring threads read along the depth if that is contiguous.
template <class V>
__device__ inline void stage(W (*panel)[SIDE + 1], const V *from, i64 lines, i64 line_stride, i64 depth, i64 depth_stride) {
    for (int at = threadIdx.x; at < SIDE * STEP; at += THREADS) {
        int k = depth_stride == 1 ? at % STEP : at / SIDE, line = depth_stride == 1 ? at / STEP : at % SIDE;
        panel[k][line] = line < lines && k < depth ? W(from[line * line_stride + k * depth_stride]) : W(0);
    }
}

__device__ inline void tiles(Product p) {
    __shared__ W left[STEP][SIDE + 1], right[STEP][SIDE + 1];
    i64 down = (p.rows.len + SIDE - 1) / SIDE, across = (p.columns.len + SIDE - 1) / SIDE;
    i64 top = blockIdx.x % down * SIDE, first = blockIdx.x / down % across * SIDE, item = blockIdx.x / down / across;
    const A *a = p.a + item * p.batch.a + top * p.rows.a;
    const B *b = p.b + item * p.batch.b + first * p.columns.b;
    int y = threadIdx.x / ACROSS, x = threadIdx.x % ACROSS;
    W sums[EACH][EACH] = {};
    for (i64 done = 0; done < p.depth.len; done += STEP) {
        stage(left, a + done * p.depth.a, p.rows.len - top, p.rows.a, p.depth.len - done, p.depth.a);
        stage(right, b + done * p.depth.b, p.columns.len - first, p.columns.b, p.depth.len - done, p.depth.b);
        __syncthreads();
        for (int k = 0; k < STEP; k++)
            for (int i = 0; i < EACH; i++)
                for (int j = 0; j < EACH; j++) sums[i][j] += left[k][y + i * ACROSS] * right[k][x + j * ACROSS];
        __syncthreads();
    }
    for (int i = 0; i < EACH; i++) {
        for (int j = 0; j < EACH; j++) {
            i64 row = top + y + i * ACROSS, column = first + x + j * ACROSS;
            if (row < p.rows.len && column < p.columns.len)
                p.out[item * p.batch.out + row * p.rows.out + column * p.columns.out] = sums[i][j];
        }
    }
}

extern "C" __global__ void __launch_bounds__(256) matmul(Product product) {
    if constexpr (DOTS) dots(product);
    else tiles(product);
}
