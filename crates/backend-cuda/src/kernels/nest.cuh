// Loops whose lengths are known only at run time. `nest.rs` packs them, and `WIDE` is a parameter.

using Index = Either<WIDE != 0, u64, u32>;
using Offset = Either<WIDE != 0, i64, i32>;

constexpr int THREADS = 256;

// 16 bytes, which one instruction loads or stores.
struct alignas(16) Vector {
    u32 words[4];
};

// One 16-byte store. Left to itself, the compiler splits that of a vector that was built from lanes.
__device__ inline void store(void *dst, const Vector &vector) {
#ifdef __CUDA_ARCH__
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(dst)), "r"(vector.words[0]),
                 "r"(vector.words[1]), "r"(vector.words[2]), "r"(vector.words[3]));
#else
    *static_cast<Vector *>(dst) = vector;
#endif
}

// The type that moves `BYTES` at once.
template <int BYTES>
using Word = Either<BYTES == 1, u8, Either<BYTES == 2, u16, Either<BYTES == 4, u32, Either<BYTES == 8, u64, Vector>>>>;

// Sets one lane of a vector, in which that is still 0. It stays in registers if `lane` is a constant.
template <class Unit> __device__ inline void set_lane(Vector &vector, int lane, Unit value) {
    if constexpr (sizeof(Unit) == 16) {
        vector = value;
    } else if constexpr (sizeof(Unit) == 8) {
        vector.words[2 * lane] = u32(value);
        vector.words[2 * lane + 1] = u32(value >> 32);
    } else {
        vector.words[lane * sizeof(Unit) / 4] += u32(value) << (lane * sizeof(Unit) % 4 * 8);
    }
}

template <class Unit> __device__ inline Unit get_lane(const Vector &vector, int lane) {
    if constexpr (sizeof(Unit) == 16) return vector;
    else if constexpr (sizeof(Unit) == 8) return vector.words[2 * lane] | u64(vector.words[2 * lane + 1]) << 32;
    else return Unit(vector.words[lane * sizeof(Unit) / 4] >> (lane * sizeof(Unit) % 4 * 8));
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

struct Offsets {
    Offset src, dst;
};

// Loops, innermost first.
struct Nest {
    Index rank;
    Axis axes[WIDE ? 68 : 16];

    // Where a step of the loops from `first` to before `end` is.
    __device__ Offsets locate(int first, int end, Index step) const {
        Index src = 0, dst = 0;
#pragma unroll 1
        for (; first < end - 1; first++) {
            Index at = axes[first].len.split(step);
            src += at * axes[first].src;
            dst += at * axes[first].dst;
        }
        if (first < end) {
            src += step * axes[first].src;
            dst += step * axes[first].dst;
        }
        return {Offset(src), Offset(dst)};
    }
};
