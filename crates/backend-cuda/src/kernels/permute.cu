// A copy of any order and alignment, in boxes that have long runs on both sides. A block reads a box
// into shared memory in the source's order, and writes it in the destination's.
//
// All boxes have one shape, so a thread finds its places in a box once. The last box along an axis
// overlaps the one before, and writes the same values again.

using Unit = Word<UNIT>;
constexpr int RANK = 12;

struct Permute {
    Index volume, boxes, inner_rank, outer_rank;
    // The loops within a box. The source of the second is shared memory.
    Axis reading[RANK], writing[RANK];
    // The loops over boxes: how long a box is, and where the last one starts.
    struct {
        Axis axis;
        Index len, last;
    } outer[RANK];
};

// With these gaps, a warp's units lie in different banks also when they are a power of two apart.
__device__ constexpr u32 padded(u32 at) { return at + at / 32 + at / 1024; }

extern "C" __global__ void __launch_bounds__(THREADS)
    permute(const Unit *__restrict__ src, Unit *dst, const Permute plan) {
    __shared__ Unit shared[padded(EACH * THREADS)];
    Place reads[EACH], writes[EACH];
#pragma unroll
    for (u32 nth = 0; nth < EACH; nth++) {
        const Index step = nth * THREADS + threadIdx.x;
        reads[nth] = writes[nth] = {step < plan.volume ? step : plan.volume - 1, 0, 0};
    }
    locate_all(plan.reading, 0, plan.inner_rank, reads);
    locate_all(plan.writing, 0, plan.inner_rank, writes);
#pragma unroll
    for (Place &write : writes) write.src = padded(write.src);

    // Starts the loads of a box, and returns where that goes.
    Unit units[EACH];
    const auto load = [&](Index box) {
        Place origin = {box, 0, 0};
#pragma unroll 1
        for (int nth = 0; nth < plan.outer_rank; nth++) {
            const auto &outer = plan.outer[nth];
            Index at = outer.axis.len.split(origin.step) * outer.len;
            at = at < outer.last ? at : outer.last;
            origin.src += at * outer.axis.src;
            origin.dst += at * outer.axis.dst;
        }
#pragma unroll
        for (int nth = 0; nth < EACH; nth++) units[nth] = (src + Offset(origin.src))[Offset(reads[nth].src)];
        return dst + Offset(origin.dst);
    };

    Unit *next = load(blockIdx.x);
#pragma unroll 1
    for (Index box = blockIdx.x; box < plan.boxes;) {
#pragma unroll
        for (int nth = 0; nth < EACH; nth++) shared[padded(nth * THREADS) + padded(threadIdx.x)] = units[nth];
        __syncthreads();
        Unit *to = next;
        box += gridDim.x;
        if (box < plan.boxes) next = load(box);
#pragma unroll
        for (const Place &write : writes) to[Offset(write.dst)] = shared[write.src];
        __syncthreads();
    }
}
