// The `expression` that precedes this file, at each element. A thread starts the loads of all its
// turns, and then computes and stores them. `MODE` says what a turn is.

enum Mode {
    // One element.
    ELEMENTS,
    // As many as make 16 bytes on the widest side. The rows of each side are dense and aligned, or repeat one element.
    VECTORS,
    // One element of the block's tile of the first two loops. Inputs that run along the second cross shared memory.
    TILES,
};

constexpr Mode MODE = Mode(axten_mode);

template <class... Types> struct Shared {
    static constexpr int COUNT = sizeof...(Types);
    // Sizes are powers of two.
    static constexpr int SIZES = (sizeof(Types) | ...);
    static constexpr int WIDEST = SIZES >= 16 ? 16 : SIZES >= 8 ? 8 : SIZES >= 4 ? 4 : SIZES >= 2 ? 2 : 1;
};

constexpr int SIDES = Inputs<Shared>::COUNT, WIDEST = Inputs<Shared>::WIDEST, LANES = MODE == VECTORS ? 16 / WIDEST : 1;
constexpr int TURNS = MODE == TILES ? 8 : LANES >= 8 ? 2 : LANES * WIDEST >= 8 ? 4 : 8;

// The output, and then each input. One with no address is a number.
struct Sides {
    Vector numbers[7];
    u64 addresses[8];
};

// Loops, innermost first. Strides are signed, and are held unsigned so that sums of them wrap.
struct Loops {
    // How many threads there are, and how far a turn moves. Tiles need neither.
    Index threads;
    Turns turns;
    Index steps[SIDES];
    // The lengths that tiles cut, the logarithms of a tile's, and a bit for each side that runs along y.
    Index x_len, y_len, x_bits, y_bits, crossing;
    Index rank;
    struct {
        Divisor len;
        Index strides[SIDES];
    } axes[WIDE ? 36 : 16];
};

// Where a thread's turns are.
struct Thread {
    const Loops &loops;
    Index origins[SIDES] = {};
    // What is left from the tile's corner; or in `left[0]`, how many turns there are.
    Index left[2];

    __device__ Thread(const Loops &loops, Index step) : loops(loops), left{loops.x_len, loops.y_len} {
        if (MODE != TILES) left[0] = loops.turns.of(step);
#pragma unroll 1
        for (Index axis = 0; axis < loops.rank; axis++) {
            Index at = loops.axes[axis].len.split(step);
            if (MODE == TILES && axis == 0) left[0] -= at <<= loops.x_bits;
            if (MODE == TILES && axis == 1) left[1] -= at <<= loops.y_bits;
#pragma unroll
            for (int side = 0; side < SIDES; side++) origins[side] += at * loops.axes[axis].strides[side];
        }
    }

    __device__ bool crosses(int side) const { return MODE == TILES && side > 0 && loops.crossing >> side & 1; }

    // Whether there is such a turn, and if so where.
    __device__ bool find(int side, u32 turn, Offset &offset) const {
        if (MODE != TILES) return offset = Offset(origins[side] + turn * loops.steps[side]), turn < left[0];
        const int along = crosses(side);
        const u32 at = turn * THREADS + threadIdx.x, bits = along ? loops.y_bits : loops.x_bits;
        const u32 far = at >> bits, near = at - (far << bits);
        offset =
            Offset(origins[side] + near * loops.axes[along].strides[side] + far * loops.axes[!along].strides[side]);
        return near < (along ? left[1] : left[0]) && far < (along ? left[0] : left[1]);
    }
};

// One input's values in each of a thread's turns.
template <class V> struct Input {
    using Loaded = Either<MODE == VECTORS, Word<sizeof(V) * LANES>, V>;
    Loaded turns[TURNS];

    __device__ static Loaded repeated(V value) {
        Lanes<V, LANES> lanes;
#pragma unroll
        for (V &lane : lanes.values) lane = value;
        return bit_cast<Loaded>(lanes);
    }

    __device__ Input(const Sides &sides, const Thread &thread, int side) {
        const V *first = reinterpret_cast<const V *>(sides.addresses[side]);
        Offset at;
        if (first && (MODE != VECTORS || thread.loops.axes[0].strides[side] != 0)) {
#pragma unroll
            for (int turn = 0; turn < TURNS; turn++) {
                turns[turn] = thread.find(side, turn, at) ? *reinterpret_cast<const Loaded *>(first + at) : Loaded();
            }
        } else {
            const V number = bit_cast<Lanes<V, 16 / sizeof(V)>>(sides.numbers[side]).values[0];
#pragma unroll
            for (int turn = 0; turn < TURNS; turn++) {
                turns[turn] = repeated(MODE == VECTORS && first && thread.find(side, turn, at) ? first[at] : number);
            }
        }
    }

    // Trades values that were loaded along y for those at the output's places. The gaps spread them over the banks.
    __device__ void cross(const Loops &loops, void *memory) {
        const auto slot = [&](u32 at) -> Loaded & { return static_cast<Loaded *>(memory)[at + at / 32]; };
        __syncthreads();
#pragma unroll
        for (u32 turn = 0; turn < TURNS; turn++) slot(turn * THREADS + threadIdx.x) = turns[turn];
        __syncthreads();
#pragma unroll
        for (u32 turn = 0; turn < TURNS; turn++) {
            const u32 at = turn * THREADS + threadIdx.x, y = at >> loops.x_bits;
            turns[turn] = slot((at - (y << loops.x_bits)) << loops.y_bits | y);
        }
    }

    __device__ V at(int turn, int lane) const { return bit_cast<Lanes<V, LANES>>(turns[turn]).values[lane]; }
};

template <int... SIDE> struct Numbered {};
template <int LAST, int... SIDE> struct Numbering : Numbering<LAST - 1, LAST, SIDE...> {};
template <int... SIDE> struct Numbering<0, SIDE...> : Numbered<SIDE...> {};

template <class, class... In> struct Body {
    template <int... SIDE> __device__ static void run(Numbered<SIDE...>, const Sides &sides, const Thread &thread) {
        finish<SIDE...>(reinterpret_cast<Out *>(sides.addresses[0]), thread, Input<In>(sides, thread, SIDE)...);
    }

    template <int... SIDE> __device__ static void finish(Out *out, const Thread &thread, Input<In>... inputs) {
        if constexpr (MODE == TILES) {
            __shared__ Word<WIDEST> tile[TURNS * THREADS / 32 * 33];
            ((thread.crosses(SIDE) ? inputs.cross(thread.loops, tile) : void()), ...);
        }
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            Offset at;
            if (!thread.find(0, turn, at)) continue;
            Lanes<Out, LANES> results;
#pragma unroll
            for (int lane = 0; lane < LANES; lane++)
                results.values[lane] = cast<Out>(expression(0, inputs.at(turn, lane)...));
            if constexpr (MODE == VECTORS) store(out + at, results);
            else out[at] = results.values[0];
        }
    }
};

extern "C" __global__ void __launch_bounds__(256) elementwise(const Sides sides, const Loops loops) {
    const Index step = MODE == TILES ? blockIdx.x : Index(blockIdx.x) * THREADS + threadIdx.x;
    if (MODE == TILES || step < loops.threads) Inputs<Body>::run(Numbering<SIDES - 1>(), sides, Thread(loops, step));
}
