// Loops whose lengths are known only at run time. `nest.rs` packs them, and `WIDE` is a parameter.

using Index = Either<WIDE != 0, u64, u32>;
using Offset = Either<WIDE != 0, i64, i32>;

constexpr int THREADS = 256;

using namespace axten_words;

// Values that lie side by side. They stay in registers while every index is a constant.
template <class V, int N> struct Lanes {
    V values[N];
};

// One store. Left to itself, the compiler splits that of a vector that was built from lanes. One that
// `streams` is the first to leave the cache.
template <class V> __device__ inline void store(void *dst, V value, bool streams = false) {
    const auto word = bit_cast<Word<sizeof(V)>>(value);
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(V) == 16) {
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0;"
                     "@p st.global.cs.v4.u32 [%0], {%1, %2, %3, %4}; @!p st.global.v4.u32 [%0], {%1, %2, %3, %4}; }"
                     ::"l"(__cvta_generic_to_global(dst)), "r"(word.words[0]), "r"(word.words[1]), "r"(word.words[2]),
                     "r"(word.words[3]), "r"(u32(streams)));
        return;
    }
#endif
    *static_cast<Word<sizeof(V)> *>(dst) = word;
}

struct Divisor {
    Index value, multiplier, shift;

    // Divides `number`, whose top bit is clear, in place, and returns the remainder.
    __device__ Index split(Index &number) const {
        Index whole = number;
        if constexpr (WIDE) number = (Index(__umul64hi(whole, multiplier)) + whole) >> shift;
        else number = (__umulhi(u32(whole), u32(multiplier)) + whole) >> shift;
        return whole - number * value;
    }
};

// Strides are signed, and are held unsigned so that sums of them wrap.
struct Axis {
    Divisor len;
    Index src, dst;
};

// A step of some loops, and once it has been located, where that is on both sides.
struct Place {
    Index step, src, dst;
};

// Locates several steps of the loops from `first` to before `end` at once. The last loop has no end.
template <int N> __device__ inline void locate_all(const Axis *axes, int first, int end, Place (&places)[N]) {
#pragma unroll 1
    for (; first < end - 1; first++) {
        const Axis axis = axes[first];
#pragma unroll
        for (Place &place : places) {
            Index at = axis.len.split(place.step);
            place.src += at * axis.src;
            place.dst += at * axis.dst;
        }
    }
    if (first >= end) return;
#pragma unroll
    for (Place &place : places) {
        place.src += place.step * axes[first].src;
        place.dst += place.step * axes[first].dst;
    }
}

// Loops, innermost first.
struct Nest {
    Index rank;
    Axis axes[WIDE ? 68 : 16];

    __device__ Place locate(int first, int end, Index step) const {
        Place place[] = {{step, 0, 0}};
        locate_all(axes, first, end, place);
        return place[0];
    }
};

// One loop of which the threads cover only a span, and each takes further turns a span apart.
struct Turns {
    Divisor below, span;
    // The threads in the first `full` steps of the span take `count` turns, and the others one less.
    Index count, full;

    __device__ Index of(Index thread) const {
        below.split(thread);
        return count - (span.split(thread) >= full);
    }
};
