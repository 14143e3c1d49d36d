//! The decimal digits that identify a value among those of its dtype.

use crate::{DType, Scalar, with_element};

/// A real dtype, to which values held as `f64` belong.
#[derive(Clone, Copy)]
pub struct Precision(DType);

/// A magnitude, split as it is printed. The exponent is 0 in positional notation.
pub struct Digits {
    pub whole: String,
    pub fraction: String,
    pub exponent: i32,
}

impl Precision {
    /// That of `dtype`, or of its parts if it is complex.
    pub fn of(dtype: DType) -> Self {
        Self(match dtype {
            DType::Complex64 => DType::F32,
            DType::Complex128 => DType::F64,
            real => real,
        })
    }

    /// The nearest value of the dtype.
    pub fn round(self, value: f64) -> f64 {
        with_element!(self.0, T => Scalar::from(Scalar::Float(value).cast::<T>())).cast()
    }

    /// From here up a number is scientific, since positional notation would show digits that the dtype lacks.
    pub fn positional_limit(self) -> f64 {
        match self.0 {
            DType::F8E4M3 | DType::F8E5M2 => 1e1,
            DType::BF16 => 1e2,
            DType::F16 => 1e3,
            DType::F32 => 1e6,
            _ => 1e16,
        }
    }

    /// The shortest digits in positional notation, rounded if more than `limit` follow the point.
    pub fn positional(self, magnitude: f64, limit: usize) -> Digits {
        let shortest = self.shortest(magnitude).without_exponent();
        if shortest.fraction.len() <= limit {
            shortest
        } else {
            Digits::parse(&format!("{magnitude:.limit$}")).trimmed()
        }
    }

    /// The shortest digits in scientific notation, rounded if more than `limit` follow the point.
    pub fn scientific(self, magnitude: f64, limit: usize) -> Digits {
        let shortest = self.shortest(magnitude);
        if shortest.fraction.len() <= limit { shortest } else { self.fixed(magnitude, limit).trimmed() }
    }

    /// Scientific notation with exactly `places` digits after the point.
    pub fn fixed(self, magnitude: f64, places: usize) -> Digits {
        Digits::parse(&self.identifying(magnitude, places).unwrap_or_else(|| format!("{magnitude:.places$e}")))
    }

    /// The fewest digits that round to `magnitude`. Rust's own shortest form of an `f64` will not do:
    /// it breaks ties upward, and NumPy to even.
    fn shortest(self, magnitude: f64) -> Digits {
        /// Seventeen digits identify any `f64`.
        const ENOUGH: usize = 16;
        let places = (0..ENOUGH).find(|&places| self.identifying(magnitude, places).is_some());
        self.fixed(magnitude, places.unwrap_or(ENOUGH))
    }

    /// The nearest number with `places` digits after the point that rounds to `magnitude`, if one does.
    fn identifying(self, magnitude: f64, places: usize) -> Option<String> {
        let nearest = format!("{magnitude:.places$e}");
        if self.read(&nearest) == Some(magnitude) {
            return Some(nearest);
        }
        // Values lie twice as far apart above a power of two, so there the next number up may do.
        if magnitude.to_bits().trailing_zeros() < f64::MANTISSA_DIGITS - 1 {
            return None;
        }
        let Digits { whole, fraction, exponent } = Digits::parse(&nearest);
        let next = ((whole + &fraction).parse::<u64>().ok()? + 1).to_string();
        let (whole, fraction) = next.split_at(next.len() - places);
        Some(format!("{whole}.{fraction}e{exponent}")).filter(|next| self.read(next) == Some(magnitude))
    }

    fn read(self, text: &str) -> Option<f64> {
        match self.0 {
            // Going through `f64` would round twice, which nine digits are enough to show.
            DType::F32 => text.parse::<f32>().ok().map(f64::from),
            _ => text.parse().ok().map(|value| self.round(value)),
        }
    }
}

impl Digits {
    fn parse(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        Self { whole: whole.to_owned(), fraction: fraction.to_owned(), exponent: exponent.parse().unwrap_or(0) }
    }

    fn without_exponent(self) -> Self {
        let zeros = "0".repeat(self.exponent.min(0).unsigned_abs() as usize);
        let point = self.whole.len() + self.exponent.max(0) as usize;
        let mut whole = format!("{:0<point$}", zeros + &self.whole + &self.fraction);
        Self { fraction: whole.split_off(point), whole, exponent: 0 }
    }

    fn trimmed(mut self) -> Self {
        self.fraction.truncate(self.fraction.trim_end_matches('0').len());
        self
    }
}
