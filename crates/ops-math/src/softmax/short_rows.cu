// Softmax of rows of a few elements that lie end to end. `x` may be `out`. A block moves many through
// shared memory, where each is the work of one thread.

using Real = Wide<T>;

constexpr u32 THREADS = 256, EACH = 16;

extern "C" __global__ void __launch_bounds__(256)
    short_rows(PackedAccessor64<const T, 3> x, PackedAccessor64<T, 3> out, u32 in_block) {
    // The gaps spread the rows over the banks.
    __shared__ Real shared[THREADS * EACH / 32 * 33];
    const auto slot = [&](u32 at) -> Real & { return shared[at + at / 32]; };
    const i64 first = i64(blockIdx.x) * in_block, left = x.size(0) - first;
    const u32 len = x.size(1), count = (left < in_block ? left : in_block) * len;

    const T *from = x.data + first * len + threadIdx.x;
    T loaded[EACH];
#pragma unroll
    for (u32 nth = 0; nth < EACH; nth++) loaded[nth] = nth * THREADS + threadIdx.x < count ? from[nth * THREADS] : T();
#pragma unroll
    for (u32 nth = 0; nth < EACH; nth++) slot(nth * THREADS + threadIdx.x) = loaded[nth];
    __syncthreads();

    for (u32 start = threadIdx.x * len; start < count; start += THREADS * len) {
        Real top = slot(start), sum = 0;
        for (u32 at = start + 1; at < start + len; at++) top = fmax(top, slot(at));
        for (u32 at = start; at < start + len; at++) sum += slot(at) = exp(slot(at) - top);
        const Real scale = 1 / sum;
        for (u32 at = start; at < start + len; at++) slot(at) *= scale;
    }
    __syncthreads();

    T *to = out.data + first * len + threadIdx.x;
#pragma unroll
    for (u32 nth = 0; nth < EACH; nth++) {
        if (nth * THREADS + threadIdx.x < count) to[nth * THREADS] = cast<T>(slot(nth * THREADS + threadIdx.x));
    }
}
