#define KERNEL(name) extern "C" __global__ void name(unsigned* out, int n)
#define AT(T) (*(T*)((char*)out + n))

KERNEL(load_byte) { out[0] = AT(char); }
KERNEL(store_byte) { AT(char) = 1; }
KERNEL(load_vector) { uint4 loaded = AT(uint4); out[0] = loaded.x; }
KERNEL(store_vector) { AT(uint4) = make_uint4(1, 2, 3, 4); }

template <class T> __device__ T reversed(T value, bool wait) {
    __shared__ T values[64];
    values[threadIdx.x] = value;
    if (wait) __syncthreads();
    return values[63 - threadIdx.x];
}
extern "C" __global__ void __launch_bounds__(2 * (16 + 16), 1) reverse(unsigned* out, int n) {
    out[threadIdx.x] = reversed(threadIdx.x, n);
}
KERNEL(index_shared) { __shared__ int values[2][64]; values[0][n] = 0; }

KERNEL(two_barriers) {
    if (threadIdx.x < n) __syncthreads();
    else __syncthreads();
}
KERNEL(leave_early) { if (threadIdx.x >= n) __syncthreads(); }
KERNEL(shuffle_or_barrier) { if (threadIdx.x < n) __syncwarp(); else __syncthreads(); }

KERNEL(shuffle) {
    unsigned t = threadIdx.x;
    out[t] = n == 0 ? __shfl_sync(~0u, t, 3, 8)
        : n == 1 ? __shfl_up_sync(~0u, t, 2, 16)
        : n == 2 ? unsigned(__shfl_down_sync(~0u, double(t), 5))
        : n == 3 ? __shfl_xor_sync(~0u, t, 9)
        : n == 4 ? __ballot_sync(~0u, t % 2)
        : __shfl_sync(1, t, 0);
}

KERNEL(intrinsics) {
    out[0] = __byte_perm(0x33221100, 0x77665544, 0x4172);
    out[1] = __funnelshift_r(0x33221100, 0x77665544, 8);
    out[2] = __funnelshift_l(0x33221100, 0x77665544, 40);
    out[3] = __umulhi(~0u, ~0u);
    out[4] = __umul64hi(3ull << 32, 1ull << 32);
    atomicAdd(out + 5, 1);
}

KERNEL(count) {
    unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    out[threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * (threadIdx.z + blockDim.z * block))] += 1;
}
