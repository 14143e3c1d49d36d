// What NVRTC knows without a header, in plain C++. `grid.rs` holds the other half of `Machine` and
// `module.rs` that of `Entry`. `__global__` and `__launch_bounds__` are left for `compiler.rs` to find.

#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __shared__ static
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_assume(condition) ((void)0)
#define UNCHECKED __attribute__((no_sanitize("kernel-address", "alignment", "bounds")))

using size_t = decltype(sizeof 0);
using ptrdiff_t = long;

#define VECTORS(name, T) \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
    struct name##3 { T x, y, z; }; \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(uchar, unsigned char) VECTORS(ushort, unsigned short) VECTORS(int, int) VECTORS(uint, unsigned)
VECTORS(longlong, long long) VECTORS(ulonglong, unsigned long long) VECTORS(float, float) VECTORS(double, double)
#undef VECTORS

extern "C" char __ehdr_start[], __bss_start[], _end[];

namespace stand_in {
using u64 = unsigned long long;

struct Machine {
    uint3 thread, block, block_size, grid_size;
    void* run;
    void (*access)(void* run, const void* address, size_t bytes);
    void (*barrier)(void* run, unsigned line);
    const u64* (*exchange)(void* run, unsigned mask, u64 value);
    void (*fail)(void* run, int code, const char* what, const char* file, unsigned line);
    char *image, *shared, *end;
};
extern "C" {
[[gnu::visibility("default")]] Machine stand_in_machine = {{}, {}, {}, {}, 0, 0, 0, 0, 0, __ehdr_start, __bss_start, _end};
}
#define MACHINE stand_in::stand_in_machine

struct Entry {
    void (*call)(char** parameters);
    size_t max_threads, count;
    const size_t* sizes;
};

template <size_t... I> struct Indices {};
template <class... P> constexpr size_t sizes[] = {sizeof(P)..., 0};

template <class... P, size_t... I> UNCHECKED void spread(void (*kernel)(P...), char** parameters, Indices<I...>) {
    kernel(*(P*)parameters[I]...);
}
template <auto kernel, size_t count> void call(char** parameters) {
    spread(kernel, parameters, Indices<__integer_pack(count)...>{});
}
template <auto kernel, class... P> constexpr Entry describe(void (*)(P...), size_t max_threads, size_t = 0) {
    return {call<kernel, sizeof...(P)>, max_threads, sizeof...(P), sizes<P...>};
}

template <class To, class From> UNCHECKED To bits(From from) {
    To to{};
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

inline int lane() {
    return (MACHINE.thread.x + MACHINE.block_size.x * (MACHINE.thread.y + MACHINE.block_size.y * MACHINE.thread.z)) % 32;
}
// A source outside the caller's group of `width` lanes stands for the caller itself.
template <class T> UNCHECKED T shuffle(unsigned mask, T value, int source, int width) {
    static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
    if ((source & -width) != (lane() & -width)) source = lane();
    return bits<T>(MACHINE.exchange(MACHINE.run, mask, bits<u64>(value))[source]);
}

struct Place { const char* file; unsigned line; };
}  // namespace stand_in

// The calls that the compiler's instrumentation makes.
#define HOOK extern "C" UNCHECKED void
#define ACCESS(suffix, bytes, ...) \
    HOOK __asan_load##suffix##_noabort(void* at, ##__VA_ARGS__) { MACHINE.access(MACHINE.run, at, bytes); } \
    HOOK __asan_store##suffix##_noabort(void* at, ##__VA_ARGS__) { MACHINE.access(MACHINE.run, at, bytes); }
ACCESS(1, 1) ACCESS(2, 2) ACCESS(4, 4) ACCESS(8, 8) ACCESS(16, 16) ACCESS(N, n, long n)
HOOK __asan_handle_no_return() {}
HOOK __ubsan_handle_type_mismatch_v1(void* at, void*) {
    MACHINE.fail(MACHINE.run, 716, "a misaligned access", ((stand_in::Place*)at)->file, ((stand_in::Place*)at)->line);
}
HOOK __ubsan_handle_out_of_bounds(void* at, void*) {
    MACHINE.fail(MACHINE.run, 700, "an index outside its array", ((stand_in::Place*)at)->file, ((stand_in::Place*)at)->line);
}

static const uint3 &threadIdx = MACHINE.thread, &blockIdx = MACHINE.block;
static const uint3 &blockDim = MACHINE.block_size, &gridDim = MACHINE.grid_size;
constexpr int warpSize = 32;

inline void __trap(const char* file = __builtin_FILE(), unsigned line = __builtin_LINE()) {
    MACHINE.fail(MACHINE.run, 719, "a trap", file, line);
}
inline void __syncthreads(unsigned line = __builtin_LINE()) { MACHINE.barrier(MACHINE.run, line); }
inline void __syncwarp(unsigned mask = ~0u) { MACHINE.exchange(MACHINE.run, mask, 0); }
inline void __threadfence() {}
inline void __threadfence_block() {}

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return stand_in::shuffle(mask, value, (stand_in::lane() & -width) | (source & (width - 1)), width);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned by, int width = 32) {
    return stand_in::shuffle(mask, value, stand_in::lane() - by, width);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned by, int width = 32) {
    return stand_in::shuffle(mask, value, stand_in::lane() + by, width);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
    int source = stand_in::lane() ^ flip;
    return stand_in::shuffle(mask, value, source, source < stand_in::lane() ? 32 : width);
}
UNCHECKED inline unsigned __ballot_sync(unsigned mask, int vote) {
    auto votes = MACHINE.exchange(MACHINE.run, mask, vote != 0);
    unsigned ballot = 0;
    for (int lane = 0; lane < 32; ++lane) ballot |= unsigned(votes[lane] == 1) << lane;
    return ballot;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

// One thread runs at a time.
#define ATOMIC(name, result) \
    template <class T, class U> T atomic##name(T* at, U operand) { T old = *at, x = operand; *at = result; return old; }
ATOMIC(Add, old + x) ATOMIC(Sub, old - x) ATOMIC(Exch, x) ATOMIC(Min, x < old ? x : old) ATOMIC(Max, x > old ? x : old)
ATOMIC(And, old & x) ATOMIC(Or, old | x) ATOMIC(Xor, old ^ x) ATOMIC(Inc, old >= x ? 0 : old + 1)
template <class T, class U, class V> T atomicCAS(T* at, U expected, V x) { T old = *at; if (old == T(expected)) *at = x; return old; }

template <class T> T __ldg(const T* at) { return *at; }
template <class T> T __ldcs(const T* at) { return *at; }
template <class T> void __stcs(T* at, T value) { *at = value; }
template <class T> void __stwb(T* at, T value) { *at = value; }
inline void* memcpy(void* to, const void* from, size_t bytes) {
    for (size_t i = 0; i < bytes; ++i) ((char*)to)[i] = ((const char*)from)[i];
    return to;
}
extern "C" int printf(const char*, ...);

inline unsigned __umulhi(unsigned a, unsigned b) { return stand_in::u64(a) * b >> 32; }
inline stand_in::u64 __umul64hi(stand_in::u64 a, stand_in::u64 b) { return (unsigned __int128)a * b >> 64; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return (stand_in::u64(high) << 32 | low) << (by & 31) >> 32; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return (stand_in::u64(high) << 32 | low) >> (by & 31); }
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) { return by < 32 ? __funnelshift_l(low, high, by) : low; }
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) { return by < 32 ? __funnelshift_r(low, high, by) : high; }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    stand_in::u64 bytes = stand_in::u64(high) << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

#define BITS(name, To, From) inline To name(From x) { return stand_in::bits<To>(x); }
BITS(__float_as_int, int, float) BITS(__float_as_uint, unsigned, float) BITS(__int_as_float, float, int)
BITS(__uint_as_float, float, unsigned) BITS(__double_as_longlong, long long, double) BITS(__longlong_as_double, double, long long)

#define UNARY(name) \
    extern "C" double name(double); extern "C" float name##f(float); \
    inline float name(float x) { return name##f(x); }
#define BINARY(name) \
    extern "C" double name(double, double); extern "C" float name##f(float, float); \
    inline float name(float x, float y) { return name##f(x, y); }
UNARY(sqrt) UNARY(cbrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log1p) UNARY(sin) UNARY(cos)
UNARY(tan) UNARY(tanh) UNARY(erf) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round) UNARY(rint)
BINARY(pow) BINARY(fmin) BINARY(fmax) BINARY(fmod) BINARY(hypot) BINARY(atan2) BINARY(copysign)
extern "C" double fma(double, double, double), ldexp(double, int);
extern "C" float fmaf(float, float, float), ldexpf(float, int);
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float rsqrt(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float __expf(float x) { return expf(x); }
template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> T abs(T x) { return x <= 0 ? 0 - x : x; }
template <class A, class B> auto min(A a, B b) -> decltype(a + b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) -> decltype(a + b) { return b > a || a != a ? b : a; }

#undef ACCESS
#undef ATOMIC
#undef BINARY
#undef BITS
#undef HOOK
#undef MACHINE
#undef UNARY
#undef UNCHECKED
