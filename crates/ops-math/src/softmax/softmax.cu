// Softmax along the middle axis. A block takes some lines, and `lanes` threads share each. `x` may be `out`.

using Real = Wide<T>;

constexpr u32 THREADS = 256;

// Combines the values of the threads that share a line, which are `next` apart, and gives all of them the result.
template <class Combine> __device__ inline Real across(Real value, u32 lane, u32 lanes, u32 next, Combine combine) {
    __shared__ Real shared[THREADS];
    __syncthreads();
    shared[threadIdx.x] = value;
    for (u32 half = lanes / 2; half > 0; half /= 2) {
        __syncthreads();
        if (lane < half) shared[threadIdx.x] = combine(shared[threadIdx.x], shared[threadIdx.x + half * next]);
    }
    __syncthreads();
    return shared[threadIdx.x - lane * next];
}

extern "C" __global__ void softmax(PackedAccessor64<const T, 3> x, PackedAccessor64<T, 3> out, u32 lanes) {
    // Neighbouring threads take neighbouring elements of a line, or else neighbouring lines.
    const bool along = x.size(2) == 1;
    const u32 in_block = THREADS / lanes, next = along ? 1 : in_block;
    const u32 lane = along ? threadIdx.x % lanes : threadIdx.x / in_block;
    const i64 line = i64(blockIdx.x) * in_block + (along ? threadIdx.x / lanes : threadIdx.x % in_block);
    const bool exists = line < x.size(0) * x.size(2);
    const i64 len = exists ? x.size(1) : 0, outer = exists ? line / x.size(2) : 0, inner = exists ? line % x.size(2) : 0;
    const auto from = x[outer];

    // NaN may be lost here, since it reaches the sum anyway.
    const auto larger = [](Real a, Real b) { return a > b ? a : b; };
    Real top = exists ? Real(from[0][inner]) : 0;
    for (i64 at = lane; at < len; at += lanes) top = larger(top, Real(from[at][inner]));
    top = across(top, lane, lanes, next, larger);

    // Two levels keep the error of a long sum small.
    Real total = 0;
    for (i64 at = lane; at < len;) {
        Real sum = 0;
        for (int turn = 0; turn < 64 && at < len; turn++, at += lanes) sum += exp(Real(from[at][inner]) - top);
        total += sum;
    }
    const Real scale = 1 / across(total, lane, lanes, next, [](Real a, Real b) { return a + b; });
    for (i64 at = lane; at < len; at += lanes) out[outer][at][inner] = cast<T>(exp(Real(from[at][inner]) - top) * scale);
}
