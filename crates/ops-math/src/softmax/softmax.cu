// Softmax along the middle axis. `x` may be `out`. A block takes some lines, and `lanes` threads share
// each. A thread holds `EACH` elements, in runs of `RUN`, so that a line of one such segment is read once.

using Real = Wide<T>;

constexpr u32 THREADS = 256;

// A longer line is read twice. With few lines, each `blockIdx.y` takes some segments, in two launches.
enum Pass : u32 { BOTH, TOTAL, SCALE };

// The largest of some elements, and the sum of their exponentials relative to that.
struct alignas(2 * sizeof(Real)) Total {
    Real top, sum;
};

template <class V> struct alignas(RUN * sizeof(V)) Run {
    V values[RUN];
};

// Left to itself, the compiler splits the store of a vector that was built from lanes.
template <class V> __device__ inline void write(V *at, Run<V> run) {
    if constexpr (sizeof run == 16) __stwb(reinterpret_cast<uint4 *>(at), bit_cast<uint4>(run));
    else *reinterpret_cast<Run<V> *>(at) = run;
}

// Combines the values of the threads that share a line, which are `next` apart, and gives all of them the result.
template <class Combine> __device__ inline Real across(Real value, u32 lanes, u32 next, Combine combine) {
    __shared__ Real shared[THREADS];
    u32 apart = next;
#pragma unroll 1
    for (; apart < 32 && apart < lanes * next; apart *= 2) value = combine(value, __shfl_xor_sync(~0u, value, apart));
    if (apart == lanes * next) return value;
    __syncthreads();
    shared[threadIdx.x] = value;
    __syncthreads();
    const u32 first = threadIdx.x & ~(lanes * next - apart);
    value = shared[first];
#pragma unroll 1
    for (u32 other = apart; other < lanes * next; other += apart) value = combine(value, shared[first + other]);
    return value;
}

// NaN is lost here, but it reaches the sum anyway.
__device__ inline Real larger(Real a, Real b) { return fmax(a, b); }

// What to subtract from elements up to `top`. Masked ones must come to 0, also before any other is seen.
__device__ inline Real shift(Real top) { return isinf(top) && top < 0 ? 0 : top; }

extern "C" __global__ void __launch_bounds__(THREADS)
    softmax(PackedAccessor64<const T, 3> x, PackedAccessor64<T, 3> out, Total *totals, u32 lanes_log2, Pass pass) {
    // Neighbouring threads take neighbouring elements of a line, or else neighbouring lines.
    const bool along = x.size(2) == 1;
    const u32 lanes = 1u << lanes_log2, in_block = THREADS >> lanes_log2, next = along ? 1 : in_block;
    const u32 lane = along ? threadIdx.x & (lanes - 1) : threadIdx.x * lanes / THREADS;
    const u32 own = along ? threadIdx.x >> lanes_log2 : threadIdx.x & (in_block - 1);
    const i64 lines = x.size(0) * x.size(2), len = x.size(1), segment = lanes * EACH;
    const Real lowest = bit_cast<f32>(0xff800000u);

    const i64 line = i64(blockIdx.x) * in_block + own;
    const i64 outer = along ? line : line / x.size(2), inner = line - outer * x.size(2);
    const bool exists = line < lines;
    Real values[EACH];

    // Visits this thread's runs in the segment at `start`, and says which of them exist.
    const auto each_run = [&](const auto &side, i64 start, auto visit) {
        const int left = !exists ? 0 : len - start < segment ? len - start : segment;
        const i64 stride = RUN > 1 ? 1 : side.stride(1);
        auto *at = side.data + outer * side.stride(0) + inner * side.stride(2) + (start + lane * RUN) * stride;
#pragma unroll
        for (int nth = 0; nth < EACH; nth += RUN, at += stride * lanes * RUN)
            visit(values + nth, at, int(nth * lanes + lane * RUN) < left);
    };
    const auto load = [&](i64 start) {
        each_run(x, start, [&](Real *values, const T *at, bool exists) {
            const Run<T> run = exists ? *reinterpret_cast<const Run<T> *>(at) : Run<T>();
#pragma unroll
            for (int nth = 0; nth < RUN; nth++) values[nth] = exists ? Real(run.values[nth]) : lowest;
        });
    };
    const auto store = [&](i64 start, auto result) {
        each_run(out, start, [&](const Real *values, T *at, bool exists) {
            Run<T> run;
#pragma unroll
            for (int nth = 0; nth < RUN; nth++) run.values[nth] = cast<T>(result(values[nth]));
            if (exists) write(at, run);
        });
    };

    // The top is that of all the threads that share the line, and the sum at first only this one's.
    Real top = lowest, sum = 0;
    const i64 first = blockIdx.y * segment, step = gridDim.y * segment;
#pragma unroll 1
    for (i64 start = first; start < len && pass != SCALE; start += step) {
        load(start);
        const Total before = {top, sum};
#pragma unroll
        for (Real value : values) top = larger(top, value);
        top = across(top, lanes, next, larger);
        sum = 0;
#pragma unroll
        for (Real &value : values) sum += value = exp(value - shift(top));
        if (start > first) sum += before.sum * exp(before.top - shift(top));
    }
    if (pass == SCALE) {
        const u32 parts = exists ? gridDim.y : 0;
#pragma unroll 4
        for (u32 part = lane; part < parts; part += lanes) top = larger(top, totals[part * lines + line].top);
        top = across(top, lanes, next, larger);
#pragma unroll 4
        for (u32 part = lane; part < parts; part += lanes) {
            const Total other = totals[part * lines + line];
            sum += other.sum * exp(other.top - shift(top));
        }
    }
    sum = across(sum, lanes, next, [](Real a, Real b) { return a + b; });
    if (pass == TOTAL) {
        if (exists && lane == 0) totals[blockIdx.y * lines + line] = {top, sum};
        return;
    }

    const Real scale = 1 / sum;
    if (len <= segment) return store(0, [&](Real value) { return value * scale; });
#pragma unroll 1
    for (i64 start = first; start < len; start += step) {
        load(start);
        store(start, [&](Real value) { return exp(value - shift(top)) * scale; });
    }
}
