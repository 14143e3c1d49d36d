// What every kernel starts with: the dtypes, casts between them, and packed accessors.
// It includes nothing, since NVRTC has no headers.

namespace axten {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;

template <bool FIRST, class A, class B> struct Choice { using Type = A; };
template <class A, class B> struct Choice<false, A, B> { using Type = B; };
// `A` if `FIRST`, and otherwise `B`.
template <bool FIRST, class A, class B> using Either = typename Choice<FIRST, A, B>::Type;

template <class To, class From> __device__ inline To bit_cast(From value) {
    static_assert(sizeof(To) == sizeof(From), "bit_cast needs types of one size");
    union { From from; To to; } both = {value};
    return both.to;
}

// Converts as axten's `Cast` does, to the same bits but for those of a NaN.
template <class To, class From> __device__ inline To cast(From value);

// A float with `E` bits of exponent and `M` of mantissa. It computes as an `f32`, and rounds when assigned to.
template <class Bits, int E, int M> struct SmallFloat {
    Bits bits;

    SmallFloat() = default;
    template <class From> __device__ SmallFloat(From value) : bits(cast<SmallFloat>(value).bits) {}

    template <class V> __device__ SmallFloat &operator+=(V other) { return *this = f32(*this) + other; }
    template <class V> __device__ SmallFloat &operator-=(V other) { return *this = f32(*this) - other; }
    template <class V> __device__ SmallFloat &operator*=(V other) { return *this = f32(*this) * other; }
    template <class V> __device__ SmallFloat &operator/=(V other) { return *this = f32(*this) / other; }

    __device__ operator f32() const {
        if constexpr (E == 8) return bit_cast<f32>(u32(bits) << 16);
#ifdef __CUDA_ARCH__
        if constexpr (E == 5) {
            f32 value;
            asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(u16(bits << (10 - M))));
            return value;
        }
#endif
        u32 magnitude = bits & ALL_ONES, moved = magnitude << (23 - M);
        // The product mends the exponent's bias, and normalises.
        f32 value = bit_cast<f32>(moved) * bit_cast<f32>((254u - BIAS) << 23);
        if (magnitude >= LARGEST + (E == 4)) value = bit_cast<f32>(moved | 0x7f800000u);
        return bits >> (E + M) ? -value : value;
    }

    // The nearest to `value`, and at a tie the even one.
    __device__ static SmallFloat nearest(f32 value) {
        SmallFloat result;
#ifdef __CUDA_ARCH__
        if constexpr (M == 10) {
            asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
            return result;
        }
#if __CUDA_ARCH__ >= 800
        if constexpr (E == 8) {
            asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
            return result;
        }
#endif
#endif
        u32 all = bit_cast<u32>(value), magnitude = all & 0x7fffffffu;
        // How far the exponent is below the least of a normal number.
        int below = 128 - BIAS - int(magnitude >> 23), shift = 23 - M;
        u32 scaled = magnitude - (u32(127 - BIAS) << 23);
        if (E < 8 && below > 0) {
            scaled = (magnitude & 0x7fffffu) | 0x800000u;
            shift = shift + below < 31 ? shift + below : 31;
        }
        u32 rounded = (scaled + (1u << (shift - 1)) - 1 + (scaled >> shift & 1)) >> shift;
        rounded = magnitude > 0x7f800000u ? ALL_ONES : rounded < LARGEST ? rounded : LARGEST;
        result.bits = Bits(rounded | all >> 31 << (E + M));
        return result;
    }

  private:
    static constexpr int BIAS = (1 << (E - 1)) - 1;
    static constexpr u32 ALL_ONES = (1u << (E + M)) - 1;
    // Infinity, or 448 in f8e4m3, which has none.
    static constexpr u32 LARGEST = E == 4 ? ALL_ONES - 1 : ALL_ONES >> M << M;
};

using f8e4m3 = SmallFloat<u8, 4, 3>;
using f8e5m2 = SmallFloat<u8, 5, 2>;
using f16 = SmallFloat<u16, 5, 10>;
using bf16 = SmallFloat<u16, 8, 7>;

template <class F> struct Complex {
    F re, im;

    __device__ Complex operator+(Complex other) const { return {re + other.re, im + other.im}; }
    __device__ Complex operator-(Complex other) const { return {re - other.re, im - other.im}; }
};

using complex64 = Complex<f32>;
using complex128 = Complex<f64>;

template <class V> constexpr bool is_small_float = false;
template <class Bits, int E, int M> constexpr bool is_small_float<SmallFloat<Bits, E, M>> = true;
template <class V> constexpr bool is_complex = same<V, complex64> || same<V, complex128>;
template <class V> constexpr bool is_float = same<V, f32> || same<V, f64> || is_small_float<V>;

// The type to compute in: `f32` for the floats narrower than that, and otherwise `V`.
template <class V> using Wide = Either<is_small_float<V>, f32, V>;

// Truncates to `f32` and sets the last bit if anything was lost. Rounding that to a narrower float
// gives what one rounding of `value` would.
template <class From> __device__ inline f32 round_to_odd(From value) {
    if constexpr (same<From, f32> || sizeof(From) < 4) {
        return f32(value);
    } else if constexpr (sizeof(From) == 8 && !same<From, f64>) {
        // Beyond 53 bits, the lowest 11 matter only as one that is set or not.
        bool negative = From(-1) < From(0) && i64(value) < 0;
        u64 magnitude = negative ? 0 - u64(value) : u64(value);
        if (magnitude >> 53 && magnitude & 0x7ff) magnitude = (magnitude | 0x800) >> 11 << 11;
        return round_to_odd(negative ? -f64(magnitude) : f64(magnitude));
    } else {
        f64 exact = f64(value);
        f32 nearest = f32(exact);
        if (f64(nearest) == exact || exact != exact) return nearest;
        bool rounded_away = exact < 0 ? f64(nearest) < exact : f64(nearest) > exact;
        return bit_cast<f32>((bit_cast<u32>(nearest) - rounded_away) | 1);
    }
}

template <class To, class From> __device__ inline To cast(From value) {
    if constexpr (same<To, From>) {
        return value;
    } else if constexpr (is_small_float<From>) {
        return cast<To>(f32(value));
    } else if constexpr (is_complex<To>) {
        using Part = decltype(To::re);
        if constexpr (is_complex<From>) return {Part(value.re), Part(value.im)};
        else return {Part(value), 0};
    } else if constexpr (is_complex<From>) {
        if constexpr (same<To, bool>) return value.re != 0 || value.im != 0;
        else return cast<To>(value.re);
    } else if constexpr (is_small_float<To>) {
        return To::nearest(round_to_odd(value));
    } else if constexpr (is_float<From> && !is_float<To> && !same<To, bool>) {
        constexpr bool is_signed = To(-1) < To(0);
        constexpr To most = To(~0ull >> (64 - 8 * sizeof(To) + is_signed)), least = To(~most);
        return value != value ? To(0) : value <= From(least) ? least : value >= From(most) ? most : To(value);
    } else {
        return To(value);
    }
}

// A tensor of rank `N`, as Rust's `RawAccessor`. `V` may be `const`. Nothing checks an index.
template <class V, int N, class I> struct PackedAccessor {
    V *data;
    I sizes[N];
    I strides[N];

    __device__ I size(int axis) const { return sizes[axis < 0 ? axis + N : axis]; }
    __device__ I stride(int axis) const { return strides[axis < 0 ? axis + N : axis]; }

    // An element at rank 1, and otherwise an accessor of one rank less.
    __device__ decltype(auto) operator[](I index) const {
        if constexpr (N == 1) {
            return data[index * strides[0]];
        } else {
            PackedAccessor<V, N - 1, I> rest;
            rest.data = data + index * strides[0];
            for (int axis = 1; axis < N; axis++) {
                rest.sizes[axis - 1] = sizes[axis];
                rest.strides[axis - 1] = strides[axis];
            }
            return rest;
        }
    }
};

template <class V, class I> struct PackedAccessor<V, 0, I> {
    V *data;

    __device__ V &operator*() const { return *data; }
};

template <class V, int N> using PackedAccessor32 = PackedAccessor<V, N, i32>;
template <class V, int N> using PackedAccessor64 = PackedAccessor<V, N, i64>;

// This thread's number along x in the whole grid.
__device__ inline i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

// The sum of `value` over a block that lies along x, given to all its threads. All must call it.
template <class V> __device__ inline V block_sum(V value) {
    __shared__ V sums[1024];
    sums[threadIdx.x] = value;
    for (u32 left = blockDim.x; left > 1; left = (left + 1) / 2) {
        __syncthreads();
        if (threadIdx.x < left / 2) sums[threadIdx.x] = sums[threadIdx.x] + sums[threadIdx.x + (left + 1) / 2];
    }
    __syncthreads();
    value = sums[0];
    __syncthreads();
    return value;
}

// Reports an index that is out of range to the host's next `synchronize`. The first report is kept.
struct IndexFault {
    u64 *slot;

    __device__ void report(i64 index, i64 position, i64 extent) const {
        if (atomicCAS(slot, 0ull, 1ull) != 0) return;
        slot[1] = index;
        slot[2] = position;
        slot[3] = extent;
        __threadfence();
        atomicCAS(slot, 1ull, 2ull);
    }
};

} // namespace axten

using namespace axten;

// These stay apart, since a kernel may well have a `Vector` of its own.
namespace axten_words {

// 16 bytes, which one instruction loads or stores.
struct alignas(16) Vector {
    u32 words[4];
};

// The type that moves `BYTES` at once.
template <int BYTES>
using Word = Either<BYTES == 1, u8, Either<BYTES == 2, u16, Either<BYTES == 4, u32, Either<BYTES == 8, u64, Vector>>>>;

} // namespace axten_words
