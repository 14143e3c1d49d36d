//! Functions of `f32` that the compiler can vectorise inside a closure, which it cannot do with those of `std`.
//!
//! They hold over the whole range, with denormals, infinities and NaN. They have no branch, table or fused
//! multiply-add, so they give the same bits at every vector level. Each polynomial is a minimax fit.
//!
//! | function | most error, in units in the last place |
//! | --- | --- |
//! | [`exp`], [`log`], [`erf`] | 2 |
//! | [`sin`], [`cos`], [`tanh`], [`sigmoid`] | 3 |

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

/// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];

const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;

/// `terms[0] + terms[1] * x + ...`, as its even and its odd half, which do not wait for each other.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, terms: [f32; N]) -> f32 {
    let square = x * x;
    let half = |mut index: usize| {
        let mut sum = terms[index];
        while index >= 2 {
            index -= 2;
            sum = sum * square + terms[index];
        }
        sum
    };
    half((N - 1) & !1) + x * half((N - 2) | 1)
}

/// The smaller of the two, or NaN if `x` is.
#[inline(always)]
fn at_most(x: f32, limit: f32) -> f32 {
    if x > limit { limit } else { x }
}

/// 2 to the power `n`, for `n` from -126 to 127.
#[inline(always)]
fn power_of_two(n: i32) -> f32 {
    f32::from_bits((n.wrapping_add(127) as u32) << MANTISSA_BITS)
}

/// `(n, m)` such that `exp(x)` is `2^n * (1 + m)`, for `x` within ±200.
#[inline(always)]
fn exp_parts(x: f32) -> (i32, f32) {
    /// Adding this rounds to a whole number, which is then the sum's lowest bits.
    const ROUND: f32 = (3 << 22) as f32;
    let sum = x * LOG2_E + ROUND;
    let n = sum - ROUND;
    let r = x - n * LN_2[0] - n * LN_2[1];
    let m = r + r * r * polynomial(r, [0.5, 0.166_665_45, 0.041_666_403, 0.008_366_403, 0.001_394_065_2]);
    (sum.to_bits().wrapping_sub(ROUND.to_bits()) as i32, m)
}

/// e to the power `x`.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Arithmetic that underflows is slow on many processors, and masks make -inf common.
    let vanishes = x < -104.0;
    let (n, m) = exp_parts(if vanishes { 0.0 } else { at_most(x, 89.0) });
    // Two steps reach the denormals and infinity.
    let result = (1.0 + m) * power_of_two(n >> 1) * power_of_two(n.wrapping_sub(n >> 1));
    if vanishes { 0.0 } else { result }
}

/// The natural logarithm.
#[inline(always)]
pub fn log(x: f32) -> f32 {
    let is_denormal = x < f32::MIN_POSITIVE;
    let normal = x * if is_denormal { power_of_two(23) } else { 1.0 };
    // x is 2^n * (1 + f), with 1 + f between the roots of 1/2 and of 2.
    let n = (normal.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32) >> MANTISSA_BITS;
    let f = f32::from_bits(normal.to_bits().wrapping_sub((n as u32) << MANTISSA_BITS)) - 1.0;
    let n = n as f32 - if is_denormal { 23.0 } else { 0.0 };
    // log(1 + f) is 2 atanh(s), and 2 s is f - f s.
    let s = f / (2.0 + f);
    let z = s * s;
    let tail = z * polynomial(z, [0.666_667_76, 0.399_775_83, 0.298_708_08]);
    let result = n * LN_2[0] + (f - (s * (f - tail) - n * LN_2[1]));
    let outside = if x == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    let inside = if x == f32::INFINITY { x } else { result };
    if x > 0.0 { inside } else { outside }
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let (n, m) = exp_parts(2.0 * at_most(x.abs(), 10.0));
    let scale = power_of_two(n);
    let exp_minus_one = scale * m + (scale - 1.0);
    (exp_minus_one / (exp_minus_one + 2.0)).copysign(x)
}

/// `1 / (1 + exp(-x))`.
#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    let small = exp(-x.abs());
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

/// The error function.
#[inline(always)]
pub fn erf(x: f32) -> f32 {
    const NEAR: [f32; 7] =
        [0.128_379_17, -0.376_126_3, 0.112_836_18, -0.026_855_126, 0.005_190_734, -8.030_761_4e-4, 7.920_368e-5];
    /// The logarithm of `1 - erf(1 + t)`.
    const FAR: [f32; 6] = [-1.849_605_7, -2.638_952_7, -0.843_290_5, -0.040_809_15, 0.008_752_084, -0.001_038_999];
    let size = at_most(x.abs(), 4.0);
    let near = size + size * polynomial(size * size, NEAR);
    let (n, m) = exp_parts(polynomial(size - 1.0, FAR));
    let far = 1.0 - (1.0 + m) * power_of_two(n);
    (if size < 1.0 { near } else { far }).copysign(x)
}

/// The sine.
#[inline(always)]
pub fn sin(x: f32) -> f32 {
    f32::from_bits(shifted_sine(x.abs(), None).to_bits() ^ (x.to_bits() & 1 << 31))
}

/// The cosine.
#[inline(always)]
pub fn cos(x: f32) -> f32 {
    shifted_sine(x.abs(), Some(0.5))
}

/// `sin(x + shift * π)`, for `x` not below 0.
///
/// It needs `x / π` modulo 2. The product of an `f32` and 29 bits of `1 / π` is exact in an `f64`, and the leading
/// bits give a large `x` only multiples of 2. So two such pieces and a rest suffice, chosen by the size of `x`.
#[inline(always)]
fn shifted_sine(x: f32, shift: Option<f64>) -> f32 {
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
    let r = ((first - whole + second + rest) * std::f64::consts::PI) as f32;
    let z = r * r;
    let sine = r + r * z * polynomial(z, [-0.166_666_6, 0.008_333_069, -1.980_977_8e-4, 2.606_103_2e-6]);
    f32::from_bits(sine.to_bits() ^ (sum.to_bits() as u32) << 31)
}
