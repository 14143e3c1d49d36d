// A copy from `From` to `To`. A thread takes one element, or, where rows are dense and aligned on
// both sides, as many as make 16 bytes on the wider.

constexpr int LANES = 16 / (sizeof(From) > sizeof(To) ? sizeof(From) : sizeof(To));

template <class V> struct alignas(sizeof(V) * LANES) Lanes {
    V values[LANES];
};

struct Convert {
    Index threads;
    // The elements in a row if the innermost loop steps by `LANES`, and otherwise 0.
    Index row_len;
    Nest nest;
};

extern "C" __global__ void convert(const From *__restrict__ src, To *dst, const Convert plan) {
    Index step = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (step >= plan.threads) return;
    Offsets at = plan.nest.locate(0, plan.nest.rank, step);
    src += at.src;
    dst += at.dst;

    Index left = plan.row_len ? plan.row_len - plan.nest.axes[0].len.split(step) * LANES : 1;
    if (plan.row_len && left >= LANES) {
        using Loaded = Word<sizeof(Lanes<From>)>;
        using Stored = Word<sizeof(Lanes<To>)>;
        Lanes<From> from = bit_cast<Lanes<From>>(*reinterpret_cast<const Loaded *>(src));
        Lanes<To> to;
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) to.values[lane] = cast<To>(from.values[lane]);
        *reinterpret_cast<Stored *>(dst) = bit_cast<Stored>(to);
    } else {
#pragma unroll 1
        for (Index lane = 0; lane < left; lane++) dst[lane] = cast<To>(src[lane]);
    }
}
