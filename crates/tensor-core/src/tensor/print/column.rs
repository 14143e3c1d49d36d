//! The notation and padding of real numbers.

use super::digits::{Digits, Precision};
use crate::Complex;

/// The most digits after the point in an array, unless the format asks for another number.
const DEFAULT_LIMIT: usize = 8;

/// Below this a number is scientific.
const SMALL: f64 = 1e-4;

/// From here up an array is scientific, whatever its dtype.
const LARGE: f64 = 1e8;

/// An array is scientific if its largest and smallest magnitudes differ by more than this factor.
const SPREAD: f64 = 1e3;

const EXPONENT_DIGITS: usize = 2;

/// One notation for all of an array's numbers, so that their points line up.
pub struct Column {
    precision: Precision,
    limit: usize,
    /// Whether positive numbers have a sign, as imaginary parts do.
    signed: bool,
    /// The most digits that any number has after the point.
    places: usize,
    /// How many digits each exponent has, if the notation is scientific.
    exponent: Option<usize>,
    width: usize,
}

impl Column {
    pub fn new(values: &[f64], precision: Precision, limit: Option<usize>, signed: bool) -> Self {
        let limit = limit.unwrap_or(DEFAULT_LIMIT);
        let scientific = needs_exponent(values, precision);
        let notation = if scientific { Precision::scientific } else { Precision::positional };
        let (mut before, mut places, mut exponent, mut special) = (0, 0, EXPONENT_DIGITS, 0);
        for &value in values {
            let sign = sign(value, signed).len();
            if let Some(name) = name(value) {
                special = special.max(sign + name.len());
                continue;
            }
            let digits = notation(precision, value.abs(), limit);
            before = before.max(sign + digits.whole.len());
            places = places.max(digits.fraction.len());
            exponent = exponent.max(digits.exponent.unsigned_abs().to_string().len());
        }
        let exponent = scientific.then_some(exponent);
        let width = before + ".".len() + places + exponent.map_or(0, |digits| "e+".len() + digits);
        Self { precision, limit, signed, places, exponent, width: width.max(special) }
    }

    /// `value` and then `unit`, padded to the column's width.
    pub fn word(&self, value: f64, unit: &str) -> String {
        let (text, padding) = match (name(value), self.exponent) {
            (Some(name), _) => (name.to_owned(), 0),
            (None, Some(width)) => {
                let Digits { whole, fraction, exponent } = self.precision.fixed(value.abs(), self.places);
                (format!("{whole}.{fraction}{}", power(exponent, width)), 0)
            }
            (None, None) => {
                let Digits { whole, fraction, .. } = self.precision.positional(value.abs(), self.limit);
                (format!("{whole}.{fraction}"), self.places - fraction.len())
            }
        };
        let word = format!("{}{text}{unit}{:padding$}", sign(value, self.signed), "");
        format!("{word:>0$}", self.width + unit.len())
    }
}

/// NumPy compares and divides in the array's own dtype.
fn needs_exponent(values: &[f64], precision: Precision) -> bool {
    let magnitudes = values.iter().map(|value| value.abs()).filter(|&value| value.is_finite() && value != 0.0);
    let (least, most) =
        magnitudes.fold((f64::INFINITY, 0.0), |(least, most), value| (value.min(least), value.max(most)));
    most >= precision.positional_limit().min(LARGE)
        || least < precision.round(SMALL)
        || precision.round(most / least) > SPREAD
}

/// A 0-D real tensor, as Python writes a `float`.
pub fn real(value: f64, precision: Precision, limit: Option<usize>) -> String {
    let text = alone(value, precision, limit, false);
    if value.is_finite() && !text.contains(['.', 'e']) { text + ".0" } else { text }
}

/// A 0-D complex tensor, as Python writes a `complex`.
pub fn complex(Complex { re, im }: Complex<f64>, precision: Precision, limit: Option<usize>) -> String {
    let part = |value, signed| alone(value, precision, limit, signed);
    if re.to_bits() == 0 { part(im, false) + "j" } else { format!("({}{}j)", part(re, false), part(im, true)) }
}

/// With no padding, and no point unless digits follow it.
fn alone(value: f64, precision: Precision, limit: Option<usize>, signed: bool) -> String {
    let (sign, magnitude, limit) = (sign(value, signed), value.abs(), limit.unwrap_or(usize::MAX));
    if let Some(name) = name(value) {
        return format!("{sign}{name}");
    }
    let positional = magnitude == 0.0 || (SMALL..precision.positional_limit()).contains(&magnitude);
    let notation = if positional { Precision::positional } else { Precision::scientific };
    let Digits { whole, fraction, exponent } = notation(precision, magnitude, limit);
    let point = if fraction.is_empty() { "" } else { "." };
    let power = if positional { String::new() } else { power(exponent, EXPONENT_DIGITS) };
    format!("{sign}{whole}{point}{fraction}{power}")
}

fn power(exponent: i32, digits: usize) -> String {
    format!("e{exponent:+0width$}", width = digits + 1)
}

fn name(value: f64) -> Option<&'static str> {
    if value.is_nan() { Some("nan") } else { value.is_infinite().then_some("inf") }
}

fn sign(value: f64, signed: bool) -> &'static str {
    match (value.is_sign_negative() && !value.is_nan(), signed) {
        (true, _) => "-",
        (false, true) => "+",
        (false, false) => "",
    }
}
