//! Functions that the compiler can vectorise inside a closure, which it cannot do with those of `std`.
//!
//! They hold over the whole range, with denormals, infinities and NaN. They give the same bits at every vector level.
//! They stand on fused multiply-adds, which on x86-64 are slow calls unless the code is built for AVX2: use them in a
//! closure marked `#[inline(always)]`, for [`map`](super::map) or [`vectorize`](crate::VectorLevel::vectorize).
//!
//! | function of `f32` or `f64` | most error, in units in the last place |
//! | --- | --- |
//! | [`exp`], [`scaled_exp`], [`log`], [`erf`] | 2 |
//! | [`tanh`], [`sigmoid`], [`sin`], [`cos`] | 3 |

use std::f32::consts::LN_2;

use num_traits::Float;
use sealed::Format;

/// `f32` or `f64`.
pub trait Real: Format {}

impl Real for f32 {}
impl Real for f64 {}

mod sealed {
    pub trait Format: num_traits::Float + From<f32> {
        type Bits: Copy;

        const MANTISSA_BITS: i32;
        /// What the exponent's field holds for 1.
        const BIAS: i32;
        const LOG2_E: Self;
        const FRAC_1_PI: Self;
        /// π in three parts.
        const PI_PARTS: [Self; 3];
        /// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
        const LN_2: [Self; 2];
        /// From here `erf` is 1.
        const ERF_END: f32;

        /// `(exp(r) - 1 - r) / r^2`, for `r` within half of ln 2.
        fn exp_rest(r: Self) -> Self;

        /// `(2 atanh(s) / s - 2) / z`, where `z` is `s^2` and below 0.03.
        fn atanh_rest(z: Self) -> Self;

        /// `(sin(r) / r - 1) / z`, where `z` is `r^2`, for `r` within π / 2.
        fn sine_rest(z: Self) -> Self;

        /// `erf(x) / x - 1`, where `z` is `x^2` and below 1.
        fn erf_near(z: Self) -> Self;

        /// The logarithm of `1 - erf(1 + t)`, as closely as `erf` needs it.
        fn erf_far(t: Self) -> Self;

        /// The sine or cosine of any angle that is not below 0.
        fn far_sine(self, is_cosine: bool) -> Self;

        /// It with its sign flipped if `n` is odd.
        fn flipped(self, n: Self::Bits) -> Self;

        /// The nearest whole number to its product with `factor`, which is small, and an integer whose lowest bits are
        /// that number plus `offset`.
        fn whole(self, factor: Self, offset: i32) -> (Self, Self::Bits);

        /// The power of two whose exponent's field is the lowest bits of `field`. A field of 0 gives 0.
        fn with_exponent(field: Self::Bits) -> Self;

        /// Two such powers, whose fields add up to `fields`.
        fn with_exponents(fields: Self::Bits) -> (Self, Self);

        /// A normal number as `(n, m)`: it is `2^n * m`, with `m` between the roots of 1/2 and of 2.
        fn split(self) -> (Self, Self);
    }
}

macro_rules! bit_operations {
    ($float:ident $bits:ident) => {
        type Bits = $bits;

        const MANTISSA_BITS: i32 = $float::MANTISSA_DIGITS as i32 - 1;
        const BIAS: i32 = $float::MAX_EXP - 1;
        const LOG2_E: Self = std::$float::consts::LOG2_E;
        const FRAC_1_PI: Self = std::$float::consts::FRAC_1_PI;

        #[inline(always)]
        fn flipped(self, n: $bits) -> Self {
            Self::from_bits(self.to_bits() ^ n << ($bits::BITS - 1))
        }

        #[inline(always)]
        fn whole(self, factor: Self, offset: i32) -> (Self, $bits) {
            // Adding this rounds to a whole number, which is then the sum's lowest bits.
            let round = (3u64 << (Self::MANTISSA_BITS - 1)) as Self + offset as Self;
            let sum = self.mul_add(factor, round);
            (sum - round, sum.to_bits())
        }

        #[inline(always)]
        fn with_exponent(field: $bits) -> Self {
            Self::from_bits(field << Self::MANTISSA_BITS)
        }

        #[inline(always)]
        fn with_exponents(fields: $bits) -> (Self, Self) {
            (Self::with_exponent(fields >> 1), Self::with_exponent(fields - (fields >> 1)))
        }

        #[inline(always)]
        fn split(self) -> (Self, Self) {
            let (one, root) = ($float::to_bits(1.0), std::$float::consts::FRAC_1_SQRT_2.to_bits());
            let exponent = self.to_bits().wrapping_add(one - root) >> Self::MANTISSA_BITS;
            let rest = self.to_bits().wrapping_sub(exponent << Self::MANTISSA_BITS).wrapping_add(one);
            ((exponent as i32 - Self::BIAS) as Self, Self::from_bits(rest))
        }
    };
}

/// Its polynomials are minimax fits.
impl Format for f32 {
    bit_operations!(f32 u32);

    const LN_2: [Self; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    const ERF_END: f32 = 4.0;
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

    #[inline(always)]
    fn erf_near(z: Self) -> Self {
        polynomial(
            z,
            [0.128_379_17, -0.376_126_3, 0.112_836_18, -0.026_855_126, 0.005_190_734, -8.030_761_4e-4, 7.920_368e-5],
        )
    }

    #[inline(always)]
    fn erf_far(t: Self) -> Self {
        polynomial(t, [-1.849_605_7, -2.638_952_7, -0.843_290_5, -0.040_809_15, 0.008_752_084, -0.001_038_999])
    }
}

/// Its polynomials are Taylor's, but for the minimax fits of `erf`.
impl Format for f64 {
    bit_operations!(f64 u64);

    const LN_2: [Self; 2] = [2_977_044_471.0 / 4_294_967_296.0, 1.908_214_929_270_587_7e-10];
    const ERF_END: f32 = 6.0;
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

    #[inline(always)]
    fn erf_near(z: Self) -> Self {
        #[rustfmt::skip]
        const TERMS: [f64; 10] = [
            0.1128379167094524, -0.02686617064327414, 0.005223977607407106, -0.0008548325988943857,
            0.00012055295298862777, -1.4924744263686271e-5, 1.6447512929504792e-6, -1.6209140847283999e-7,
            1.3722829819625955e-8, -7.800924568404049e-10,
        ];
        // The largest terms go in last, which rounds least.
        z.mul_add(z.mul_add(polynomial(z, TERMS), -0.3761263890318355), 0.12837916709551256)
    }

    #[inline(always)]
    fn erf_far(t: Self) -> Self {
        #[rustfmt::skip]
        const TERMS: [f64; 16] = [
            -2.638967514234725, -0.8431072563621942, -0.04156109796654711, 0.010033824549114348,
            -0.0019778972127032653, 0.00023730009553260583, 2.6341537404189208e-5, -2.7286832494250046e-5,
            9.794064960595115e-6, -2.2566805640586678e-6, 2.975974514652878e-7, 7.713244101716718e-9,
            -1.3799793952928056e-8, 3.1924902378910776e-9, -3.6192890907960886e-10, 1.736890709504706e-11,
        ];
        t.mul_add(polynomial(t, TERMS), -1.8496055099332485)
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

/// The larger of the two, or NaN if `x` is.
#[inline(always)]
fn at_least<T: Real>(x: T, limit: f32) -> T {
    if x < limit.into() { limit.into() } else { x }
}

/// `(n + offset, m)` such that `exp(x)` is `2^n * (1 + m)`, for a small `n`.
#[inline(always)]
fn exp_parts<T: Real>(x: T, offset: i32) -> (T::Bits, T) {
    let (whole, n) = x.whole(T::LOG2_E, offset);
    let r = whole.mul_add(-T::LN_2[1], whole.mul_add(-T::LN_2[0], x));
    (n, (r * r).mul_add(T::exp_rest(r), r))
}

/// As [`exp_parts`], where a very low `x` gives a field of 0. The result is then 0 with no arithmetic that underflows,
/// which is slow on many processors; and masks make -inf common.
#[inline(always)]
fn floored_exp_parts<T: Real>(x: T, offset: i32) -> (T::Bits, T) {
    exp_parts(at_least(x, -offset as f32 * LN_2), offset)
}

/// e to the power `x`.
#[inline(always)]
pub fn exp<T: Real>(x: T) -> T {
    let (fields, m) = floored_exp_parts(at_most(x, (T::BIAS + 2) as f32 * LN_2), 2 * T::BIAS);
    // Two steps reach the denormals and infinity.
    let (first, second) = T::with_exponents(fields);
    m.mul_add(first, first) * second
}

/// `exp(x)` times 2⁶⁴, for `x` not above 0. It is quicker than [`exp`], and the factor cancels in a ratio, as in
/// softmax. The stated error holds wherever `exp(x)` is not 0.
#[inline(always)]
pub fn scaled_exp<T: Real>(x: T) -> T {
    let (field, m) = floored_exp_parts(x, T::BIAS + 64);
    let scale = T::with_exponent(field);
    m.mul_add(scale, scale)
}

/// The natural logarithm.
#[inline(always)]
pub fn log<T: Real>(x: T) -> T {
    let is_denormal = x < T::min_positive_value();
    let (n, m) = (x * if is_denormal { ((1u64 << T::MANTISSA_BITS) as f32).into() } else { T::one() }).split();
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
    let (field, m) = exp_parts(size + size, T::BIAS);
    let scale = T::with_exponent(field);
    let exp_minus_one = scale.mul_add(m, scale - T::one());
    (exp_minus_one / (exp_minus_one + 2.0f32.into())).copysign(x)
}

/// `1 / (1 + exp(-x))`.
#[inline(always)]
pub fn sigmoid<T: Real>(x: T) -> T {
    let (small, one) = (scaled_exp(-x.abs()), scaled_exp(T::zero()));
    (if x < T::zero() { small } else { one }) / (one + small)
}

/// The error function.
#[inline(always)]
pub fn erf<T: Real>(x: T) -> T {
    let (size, one) = (at_most(x.abs(), T::ERF_END), T::one());
    let near = size.mul_add(T::erf_near(size * size), size);
    let (field, m) = exp_parts(T::erf_far(size - one), T::BIAS);
    let scale = T::with_exponent(field);
    (if size < one { near } else { one - m.mul_add(scale, scale) }).copysign(x)
}

/// The sine. That of an `f64` is vectorised only [`usually`](super::usually), for a [small angle](is_small_angle).
#[inline(always)]
pub fn sin<T: Real>(x: T) -> T {
    let (whole, n) = x.abs().whole(T::FRAC_1_PI, 0);
    let sine = if is_small_angle(x) { near_sine(x.abs(), whole, n) } else { x.abs().far_sine(false) };
    sine * T::one().copysign(x)
}

/// The cosine. It is vectorised as [`sin`] is.
#[inline(always)]
pub fn cos<T: Real>(x: T) -> T {
    let half: T = 0.5f32.into();
    let (whole, n) = x.abs().mul_add(T::FRAC_1_PI, half).whole(T::one(), 0);
    if is_small_angle(x) { near_sine(x.abs(), whole - half, n) } else { x.abs().far_sine(true) }
}

/// Whether [`sin`] and [`cos`] take their quick way for `x`: the test to give to [`usually`](super::usually).
#[inline(always)]
pub fn is_small_angle<T: Real>(x: T) -> bool {
    x.abs() < 65_536f32.into()
}

/// The sine of `x - half_turns * π`, which is within π / 2, with its sign flipped if `n` is odd.
#[inline(always)]
fn near_sine<T: Real>(x: T, half_turns: T, n: T::Bits) -> T {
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
fn far_half_turns(x: f32, shift: Option<f64>) -> (u32, f32) {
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
    (sum.to_bits() as u32, ((first - whole + second + rest) * std::f64::consts::PI) as f32)
}
