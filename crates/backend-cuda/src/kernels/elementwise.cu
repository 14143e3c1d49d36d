// The `expression` that precedes this file, at each element. A thread takes one, or, where the rows
// of each side are dense and aligned or repeat one element, as many as make 16 bytes on the widest.

template <class... Types> struct Shared {
    static constexpr int COUNT = sizeof...(Types);
    // Sizes are powers of two.
    static constexpr int SIZES = (sizeof(Types) | ...);
    static constexpr int LANES = SIZES >= 16 ? 1 : SIZES >= 8 ? 2 : SIZES >= 4 ? 4 : SIZES >= 2 ? 8 : 16;
};

constexpr int SIDES = Inputs<Shared>::COUNT, LANES = Inputs<Shared>::LANES;

// The output, and then each input. One with no address is a number.
struct Sides {
    Vector numbers[7];
    u64 addresses[8];
};

// Loops, innermost first. Strides are signed, and are held unsigned so that sums of them wrap.
struct Loops {
    Index threads;
    // The elements in a row if the innermost loop steps by `LANES`, and otherwise 0.
    Index row_len;
    Index rank;
    struct {
        Divisor len;
        Index strides[SIDES];
    } axes[WIDE ? 36 : 16];
};

template <class V> struct alignas(sizeof(V) * LANES) Lanes {
    V values[LANES];
};

// One input, as one thread sees it.
template <class V> struct Input {
    const V *first;
    V number;
    bool repeats;

    __device__ Input(u64 address, Index offset, Vector bytes, bool repeats)
        : first(address ? reinterpret_cast<const V *>(address) + Offset(offset) : nullptr),
          number(bit_cast<V>(get_lane<Word<sizeof(V)>>(bytes, 0))), repeats(repeats) {}

    __device__ V one(Index lane) const { return first ? first[repeats ? 0 : lane] : number; }

    __device__ Lanes<V> all() const {
        if (!repeats) return bit_cast<Lanes<V>>(*reinterpret_cast<const Word<sizeof(Lanes<V>)> *>(first));
        Lanes<V> lanes;
        V value = one(0);
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) lanes.values[lane] = value;
        return lanes;
    }
};

template <class... In> __device__ inline void write_lanes(Out *out, Lanes<In>... inputs) {
    Lanes<Out> results;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) results.values[lane] = cast<Out>(expression(0, inputs.values[lane]...));
    using Stored = Word<sizeof(results)>;
    if constexpr (sizeof(results) == 16) store(out, bit_cast<Vector>(results));
    else *reinterpret_cast<Stored *>(out) = bit_cast<Stored>(results);
}

template <class... In> __device__ inline void write_row(Out *out, bool whole, Index count, Input<In>... inputs) {
    if (whole) return write_lanes(out, inputs.all()...);
#pragma unroll 1
    for (Index lane = 0; lane < count; lane++) out[lane] = cast<Out>(expression(0, inputs.one(lane)...));
}

template <int... SIDE> struct Numbered {};
template <int LAST, int... SIDE> struct Numbering : Numbering<LAST - 1, LAST, SIDE...> {};
template <int... SIDE> struct Numbering<0, SIDE...> : Numbered<SIDE...> {};

template <class, class... In> struct Thread {
    template <int... SIDE>
    __device__ static void run(Numbered<SIDE...>, const Sides &sides, const Loops &loops, Index step) {
        Index offsets[SIDES] = {}, left = 1;
#pragma unroll 1
        for (Index axis = 0; axis < loops.rank; axis++) {
            Index at = axis + 1 < loops.rank ? loops.axes[axis].len.split(step) : step;
            if (axis == 0 && loops.row_len) left = loops.row_len - at * LANES;
#pragma unroll
            for (int side = 0; side < SIDES; side++) offsets[side] += at * loops.axes[axis].strides[side];
        }
        write_row(reinterpret_cast<Out *>(sides.addresses[0]) + Offset(offsets[0]), loops.row_len && left >= LANES, left,
                  Input<In>(sides.addresses[SIDE], offsets[SIDE], sides.numbers[SIDE], loops.axes[0].strides[SIDE] == 0)...);
    }
};

extern "C" __global__ void elementwise(const Sides sides, const Loops loops) {
    Index step = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (step < loops.threads) Inputs<Thread>::run(Numbering<SIDES - 1>(), sides, loops, step);
}
