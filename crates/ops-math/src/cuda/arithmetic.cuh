// Arithmetic that is defined for every value, and agrees with the CPU's.

template <class V> constexpr bool is_integer = !is_float<V> && !is_complex<V>;

// Signed overflow is undefined in C++, so integers are computed in this, and cast back.
template <class V> using Wrapping = Either<!is_integer<V>, V, Either<sizeof(V) == 8, u64, u32>>;

template <class V> __device__ inline Wrapping<V> wrapping(V x) { return Wrapping<V>(x); }

template <class V> __device__ inline V negated(V x) {
    if constexpr (is_complex<V>) return {-x.re, -x.im};
    else return V(-wrapping(x));
}

template <class V> __device__ inline V magnitude(V x) {
    if constexpr (is_float<V>) return fabs(x);
    else return x > 0 ? x : negated(x);
}

template <class V> __device__ inline V product(V a, V b) {
    if constexpr (is_complex<V>) return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    else return V(wrapping(a) * wrapping(b));
}

template <class V> __device__ inline V quotient(V a, V b) {
    if constexpr (is_complex<V>) {
        // Smith's method, which does not square `b`.
        complex128 x = cast<complex128>(a), y = cast<complex128>(b);
        if (y.re == 0 && y.im == 0) return cast<V>(complex128{x.re / fabs(y.re), x.im / fabs(y.re)});
        complex128 turn = fabs(y.re) >= fabs(y.im) ? complex128{1, -y.im / y.re} : complex128{y.re / y.im, -1};
        x = product(x, turn);
        f64 scale = product(y, turn).re;
        return cast<V>(complex128{x.re / scale, x.im / scale});
    } else if constexpr (is_float<V>) {
        return a / b;
    } else if constexpr (V(-1) > 0) {
        return b == 0 ? 0 : a / b;
    } else {
        return b == 0 ? 0 : b == -1 ? negated(a) : V(a / b - (a % b != 0 && (a < 0) != (b < 0)));
    }
}

template <class V> __device__ inline V power(V a, V b) {
    if constexpr (is_float<V>) {
        return pow(a, b);
    } else {
        if constexpr (V(-1) < 0) {
            if (b < 0 && a != 1 && a != -1) return 0;
        }
        Wrapping<V> result = 1, base = a;
        for (Wrapping<V> bits = b; bits; bits >>= 1, base *= base) result *= bits & 1 ? base : 1;
        return V(result);
    }
}

template <class V> __device__ inline bool are_equal(V a, V b) {
    if constexpr (is_complex<V>) return a.re == b.re && a.im == b.im;
    else return a == b;
}

template <class V> __device__ inline V lesser(V a, V b) { return b < a || b != b ? b : a; }
template <class V> __device__ inline V greater(V a, V b) { return b > a || b != b ? b : a; }

template <class V> __device__ inline V logistic(V x) {
    V small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}
