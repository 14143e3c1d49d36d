//! Functions that the compiler can vectorise inside a closure, which it cannot do with those of `std`.
//!
//! They hold over the whole range, with denormals, infinities and NaN. They give the same bits at every vector level.
//! They stand on fused multiply-adds, which on x86-64 are slow calls unless the code is built for AVX2: use them in a
//! closure marked `#[inline(always)]`, for [`map`](super::map) or [`vectorize`](crate::VectorLevel::vectorize).
//!
//! | function | takes | most error, in units in the last place |
//! | --- | --- | --- |
//! | [`exp`], [`log`] | `f32`, `f64` | 2 |
//! | [`tanh`], [`sigmoid`], [`sin`], [`cos`] | `f32`, `f64` | 3 |
//! | [`erf`] | `f32` | 2 |

use num_traits::Float;
use sealed::Format;

/// `f32` or `f64`.
pub trait Real: Format {}

impl Real for f32 {}
impl Real for f64 {}

mod sealed {
    pub trait Format: num_traits::Float + From<f32> {
        const MANTISSA_BITS: i32;
        const LOG2_E: Self;
        const FRAC_1_PI: Self;
        /// π in three parts.
        const PI_PARTS: [Self; 3];
        /// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
        const LN_2: [Self; 2];
        /// Below the first `exp` is 0, and above the second it is infinite.
        const EXP_RANGE: [f32; 2];

        /// `(exp(r) - 1 - r) / r^2`, for `r` within half of ln 2.
        fn exp_rest(r: Self) -> Self;

        /// `(2 atanh(s) / s - 2) / z`, where `z` is `s^2` and below 0.03.
        fn atanh_rest(z: Self) -> Self;

        /// `(sin(r) / r - 1) / z`, where `z` is `r^2`, for `r` within π / 2.
        fn sine_rest(z: Self) -> Self;

        /// The sine or cosine of any angle that is not below 0.
        fn far_sine(self, is_cosine: bool) -> Self;

        /// It with its sign flipped if `n` is odd.
        fn flipped(self, n: i32) -> Self;

        /// The nearest whole number to its product with `factor`, which is small, as a float and as an integer.
        fn whole(self, factor: Self) -> (Self, i32);

        /// 2 to the power `n`, which must be a normal number.
        fn power_of_two(n: i32) -> Self;

        /// A normal number as `(n, m)`: it is `2^n * m`, with `m` between the roots of 1/2 and of 2.
        fn split(self) -> (Self, Self);
    }
}

macro_rules! bit_operations {
    ($float:ident $bits:ident) => {
        const MANTISSA_BITS: i32 = $float::MANTISSA_DIGITS as i32 - 1;
        const LOG2_E: Self = std::$float::consts::LOG2_E;
        const FRAC_1_PI: Self = std::$float::consts::FRAC_1_PI;

        #[inline(always)]
        fn flipped(self, n: i32) -> Self {
            Self::from_bits(self.to_bits() ^ (n as $bits) << ($bits::BITS - 1))
        }

        #[inline(always)]
        fn whole(self, factor: Self) -> (Self, i32) {
            // Adding this rounds to a whole number, which is then the sum's lowest bits.
            const ROUND: $float = (3u64 << ($float::MANTISSA_BITS - 1)) as $float;
            let sum = self.mul_add(factor, ROUND);
            (sum - ROUND, sum.to_bits().wrapping_sub(ROUND.to_bits()) as i32)
        }

        #[inline(always)]
        fn power_of_two(n: i32) -> Self {
            Self::from_bits((n.wrapping_add(Self::MAX_EXP - 1) as $bits) << Self::MANTISSA_BITS)
        }

        #[inline(always)]
        fn split(self) -> (Self, Self) {
            let (one, root) = ($float::to_bits(1.0), std::$float::consts::FRAC_1_SQRT_2.to_bits());
            let exponent = self.to_bits().wrapping_add(one - root) >> Self::MANTISSA_BITS;
            let rest = self.to_bits().wrapping_sub(exponent << Self::MANTISSA_BITS).wrapping_add(one);
            ((exponent as i32 - (Self::MAX_EXP - 1)) as Self, Self::from_bits(rest))
        }
    };
}

/// Its polynomials are minimax fits.
impl Format for f32 {
    bit_operations!(f32 u32);

    const LN_2: [Self; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    const EXP_RANGE: [f32; 2] = [-104.0, 89.0];
    const PI_PARTS: [Self; 3] = [std::f32::consts::PI, -8.742_278e-8, -3.430_249e-15];

    #[inline(always)]
    fn sine_rest(z: Self) -> Self {
        polynomial(z, [-0.166_666_6, 0.008_333_069, -1.980_977_8e-4, 2.606_103_2e-6])
    }

    #[inline(always)]
    fn far_sine(self, is_cosine: bool) -> Self {
        let (n, r) = far_half_turns(self, is_cosine.then_some(0.5));
        sine_near_zero(r).flipped(n)
    }

    #[inline(always)]
    fn exp_rest(r: Self) -> Self {
        polynomial(r, [0.5, 0.166_665_45, 0.041_666_403, 0.008_366_403, 0.001_394_065_2])
    }

    #[inline(always)]
    fn atanh_rest(z: Self) -> Self {
        polynomial(z, [0.666_667_76, 0.399_775_83, 0.298_708_08])
    }
}

/// Its polynomials are Taylor's.
impl Format for f64 {
    bit_operations!(f64 u64);

    const LN_2: [Self; 2] = [2_977_044_471.0 / 4_294_967_296.0, 1.908_214_929_270_587_7e-10];
    const EXP_RANGE: [f32; 2] = [-746.0, 710.0];
    const PI_PARTS: [Self; 3] = [std::f64::consts::PI, 1.224_646_799_147_353_2e-16, -2.994_769_809_718_339_7e-33];

    #[inline(always)]
    fn sine_rest(z: Self) -> Self {
        const TERMS: [f64; 10] = {
            let (mut terms, mut index) = ([-1.0 / 6.0; 10], 1);
            while index < terms.len() {
                terms[index] = -terms[index - 1] / ((2 * index + 2) * (2 * index + 3)) as f64;
                index += 1;
            }
            terms
        };
        polynomial(z, TERMS)
    }

    #[inline(always)]
    fn far_sine(self, is_cosine: bool) -> Self {
        if is_cosine { self.cos() } else { self.sin() }
    }

    #[inline(always)]
    fn exp_rest(r: Self) -> Self {
        const TERMS: [f64; 12] = {
            let (mut terms, mut index) = ([0.5; 12], 1);
            while index < terms.len() {
                terms[index] = terms[index - 1] / (index + 2) as f64;
                index += 1;
            }
            terms
        };
        polynomial(r, TERMS)
    }

    #[inline(always)]
    fn atanh_rest(z: Self) -> Self {
        const TERMS: [f64; 10] = {
            let (mut terms, mut index) = ([0.0; 10], 0);
            while index < terms.len() {
                terms[index] = 2.0 / (2 * index + 3) as f64;
                index += 1;
            }
            terms
        };
        polynomial(z, TERMS)
    }
}

/// `terms[0] + terms[1] * x + ...`, as its even and its odd half, which do not wait for each other.
#[inline(always)]
fn polynomial<T: Float, const N: usize>(x: T, terms: [T; N]) -> T {
    let square = x * x;
    let (mut even, mut odd) = (terms[(N - 1) & !1], terms[(N - 2) | 1]);
    for pair in (0..(N - 1) / 2).rev() {
        even = even.mul_add(square, terms[2 * pair]);
    }
    for pair in (0..(N - 2) / 2).rev() {
        odd = odd.mul_add(square, terms[2 * pair + 1]);
    }
    x.mul_add(odd, even)
}

/// The smaller of the two, or NaN if `x` is.
#[inline(always)]
fn at_most<T: Real>(x: T, limit: f32) -> T {
    if x > limit.into() { limit.into() } else { x }
}

/// `(n, m)` such that `exp(x)` is `2^n * (1 + m)`, for `x` within its range.
#[inline(always)]
fn exp_parts<T: Real>(x: T) -> (i32, T) {
    let (whole, n) = x.whole(T::LOG2_E);
    let r = whole.mul_add(-T::LN_2[1], whole.mul_add(-T::LN_2[0], x));
    (n, (r * r).mul_add(T::exp_rest(r), r))
}

/// e to the power `x`.
#[inline(always)]
pub fn exp<T: Real>(x: T) -> T {
    // Arithmetic that underflows is slow on many processors, and masks make -inf common.
    let vanishes = x < T::EXP_RANGE[0].into();
    let (n, m) = exp_parts(if vanishes { T::zero() } else { at_most(x, T::EXP_RANGE[1]) });
    // Two steps reach the denormals and infinity.
    let scale = T::power_of_two(n >> 1);
    let result = m.mul_add(scale, scale) * T::power_of_two(n.wrapping_sub(n >> 1));
    if vanishes { T::zero() } else { result }
}

/// The natural logarithm.
#[inline(always)]
pub fn log<T: Real>(x: T) -> T {
    let is_denormal = x < T::min_positive_value();
    let (n, m) = (x * if is_denormal { T::power_of_two(T::MANTISSA_BITS) } else { T::one() }).split();
    let n = n - if is_denormal { (T::MANTISSA_BITS as f32).into() } else { T::zero() };
    // log(1 + f) is 2 atanh(s), and 2 s is f - f s.
    let f = m - T::one();
    let s = f / (f + 2.0f32.into());
    let z = s * s;
    let result = n.mul_add(T::LN_2[0], f + s.mul_add(z.mul_add(T::atanh_rest(z), -f), n * T::LN_2[1]));
    let outside = if x == T::zero() { T::neg_infinity() } else { T::nan() };
    let inside = if x == T::infinity() { x } else { result };
    if x > T::zero() { inside } else { outside }
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh<T: Real>(x: T) -> T {
    let size = at_most(x.abs(), 20.0);
    let (n, m) = exp_parts(size + size);
    let scale = T::power_of_two(n);
    let exp_minus_one = scale.mul_add(m, scale - T::one());
    (exp_minus_one / (exp_minus_one + 2.0f32.into())).copysign(x)
}

/// `1 / (1 + exp(-x))`.
#[inline(always)]
pub fn sigmoid<T: Real>(x: T) -> T {
    let small = exp(-x.abs());
    (if x < T::zero() { small } else { T::one() }) / (T::one() + small)
}

/// The error function.
#[inline(always)]
pub fn erf(x: f32) -> f32 {
    const NEAR: [f32; 7] =
        [0.128_379_17, -0.376_126_3, 0.112_836_18, -0.026_855_126, 0.005_190_734, -8.030_761_4e-4, 7.920_368e-5];
    /// The logarithm of `1 - erf(1 + t)`.
    const FAR: [f32; 6] = [-1.849_605_7, -2.638_952_7, -0.843_290_5, -0.040_809_15, 0.008_752_084, -0.001_038_999];
    let size = at_most(x.abs(), 4.0);
    let near = size.mul_add(polynomial(size * size, NEAR), size);
    let (n, m) = exp_parts(polynomial(size - 1.0, FAR));
    let far = (1.0 + m).mul_add(-f32::power_of_two(n), 1.0);
    (if size < 1.0 { near } else { far }).copysign(x)
}

/// The sine. That of an `f64` is vectorised only [`usually`](super::usually), for a [small angle](is_small_angle).
#[inline(always)]
pub fn sin<T: Real>(x: T) -> T {
    let (whole, n) = x.abs().whole(T::FRAC_1_PI);
    let sine = if is_small_angle(x) { near_sine(x.abs(), whole, n) } else { x.abs().far_sine(false) };
    sine * T::one().copysign(x)
}

/// The cosine. It is vectorised as [`sin`] is.
#[inline(always)]
pub fn cos<T: Real>(x: T) -> T {
    let half: T = 0.5f32.into();
    let (whole, n) = x.abs().mul_add(T::FRAC_1_PI, half).whole(T::one());
    if is_small_angle(x) { near_sine(x.abs(), whole - half, n) } else { x.abs().far_sine(true) }
}

/// Whether [`sin`] and [`cos`] take their quick way for `x`: the test to give to [`usually`](super::usually).
#[inline(always)]
pub fn is_small_angle<T: Real>(x: T) -> bool {
    x.abs() < 65_536f32.into()
}

/// The sine of `x - half_turns * π`, which is within π / 2, with its sign flipped if `n` is odd.
#[inline(always)]
fn near_sine<T: Real>(x: T, half_turns: T, n: i32) -> T {
    let [first, second, third] = T::PI_PARTS;
    sine_near_zero(half_turns.mul_add(-third, half_turns.mul_add(-second, half_turns.mul_add(-first, x)))).flipped(n)
}

#[inline(always)]
fn sine_near_zero<T: Real>(r: T) -> T {
    let z = r * r;
    (r * z).mul_add(T::sine_rest(z), r)
}

/// `x + shift * π` as `n * π + r`, with `r` within π / 2, for `x` not below 0. Only the parity of `n` is right.
///
/// It needs `x / π` modulo 2. The product of an `f32` and 29 bits of `1 / π` is exact in an `f64`, and the leading
/// bits give a large `x` only multiples of 2. So two such pieces and a rest suffice, chosen by the size of `x`.
#[inline(always)]
fn far_half_turns(x: f32, shift: Option<f64>) -> (i32, f32) {
    const PIECES: [[f64; 3]; 4] = [
        [0.318_309_884_518_384_93, 1.665_405_736_928_082_8e-9, 1.138_005_036_539_198e-18],
        [1.665_405_736_928_082_8e-9, 1.138_005_030_367_416_5e-18, 6.171_781_642_345_22e-27],
        [1.138_005_030_367_416_5e-18, 6.171_781_631_153_255e-27, 1.119_196_542_851_984_7e-35],
        [6.171_781_631_153_255e-27, 1.119_196_541_541_783_2e-35, 1.310_201_590_874_657e-44],
    ];
    /// Adding these rounds to an even number, and to a whole number whose parity is the sum's lowest bit.
    const TO_EVEN: f64 = (1u64 << 53) as f64;
    const TO_WHOLE: f64 = (3u64 << 51) as f64;
    let x = f64::from(x);
    let part = |index: usize| {
        let low = if x < (1u128 << 53) as f64 { PIECES[0][index] } else { PIECES[1][index] };
        let high = if x < (1u128 << 111) as f64 { PIECES[2][index] } else { PIECES[3][index] };
        x * if x < (1u128 << 82) as f64 { low } else { high }
    };
    let (first, second, rest) = (part(0), part(1), part(2));
    let first = first - (first + TO_EVEN - TO_EVEN);
    let sum = first + second + shift.map_or(rest, |shift| rest + shift) + TO_WHOLE;
    let whole = shift.map_or(sum - TO_WHOLE, |shift| sum - TO_WHOLE - shift);
    (sum.to_bits() as i32, ((first - whole + second + rest) * std::f64::consts::PI) as f32)
}
