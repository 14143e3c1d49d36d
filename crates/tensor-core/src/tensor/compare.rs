//! Equality and closeness.

use super::{AsTensor, Tensor, TensorMut, TensorRef};
use crate::error::in_op;
use crate::{Complex, DTypeClass, Element, Result, ensure};

/// How many elements are compared at a time: enough to hide the cost of a copy, in bounded memory.
const CHUNK: usize = 1 << 15;

impl_for!(
    [Tensor, TensorRef<'_>, TensorMut<'_>],
    impl Each {
        /// Whether both have the same dtype, shape and values, on whatever devices and strides.
        /// NaN differs from itself, and -0 equals 0.
        ///
        /// `==` gives the same answer, or false where a device cannot be read.
        pub fn equals(&self, other: impl AsTensor) -> Result<bool> {
            in_op("equals", || equal(self.inner(), other.as_tensor()))
        }

        /// Whether `|self - other| <= atol + rtol * |other|` everywhere, as NumPy's `allclose`.
        /// Infinities are close to themselves, and NaN to nothing. Different dtypes or shapes are an error.
        pub fn allclose(&self, other: impl AsTensor, rtol: f64, atol: f64) -> Result<bool> {
            in_op("allclose", || close(self.inner(), other.as_tensor(), rtol, atol))
        }
    }
);

macro_rules! equality {
    ($($type:ty),*) => {$(
        impl<T: AsTensor> PartialEq<T> for $type {
            fn eq(&self, other: &T) -> bool {
                self.equals(other).unwrap_or(false)
            }
        }
    )*};
}

equality!(Tensor, TensorRef<'_>, TensorMut<'_>);

/// Each dtype is compared in a type that keeps all its values apart.
fn equal(a: &TensorRef<'_>, b: &TensorRef<'_>) -> Result<bool> {
    if a.dtype != b.dtype || a.shape() != b.shape() {
        return Ok(false);
    }
    match (a.dtype.class(), a.dtype.size()) {
        (DTypeClass::Complex, _) => all::<Complex<f64>>(a, b, |a, b| a == b),
        (DTypeClass::Float, 8) => all::<f64>(a, b, |a, b| a == b),
        (DTypeClass::Float, _) => all::<f32>(a, b, |a, b| a == b),
        (_, 1) => all::<u8>(a, b, |a, b| a == b),
        _ => all::<i64>(a, b, |a, b| a == b),
    }
}

fn close(a: &TensorRef<'_>, b: &TensorRef<'_>, rtol: f64, atol: f64) -> Result<bool> {
    ensure!(a.dtype == b.dtype, DType, "cannot compare {} with {}; use `to_dtype`", a.dtype, b.dtype);
    ensure!(a.shape() == b.shape(), Shape, "cannot compare shape {:?} with {:?}", a.shape(), b.shape());
    let within = |distance: f64, size: f64| size.is_finite() && distance <= atol + rtol * size;
    match a.dtype.class() {
        DTypeClass::Complex => all::<Complex<f64>>(a, b, |a, b| a == b || within((a - b).norm(), b.norm())),
        DTypeClass::Float => all::<f64>(a, b, |a, b| a == b || within((a - b).abs(), b.abs())),
        DTypeClass::Signed => all::<i64>(a, b, |a, b| within(a.abs_diff(b) as f64, b.unsigned_abs() as f64)),
        DTypeClass::Unsigned | DTypeClass::Bool => all::<u64>(a, b, |a, b| within(a.abs_diff(b) as f64, b as f64)),
    }
}

/// Whether `agree` holds for each pair of elements, cast to `T`.
fn all<T: Element>(a: &TensorRef<'_>, b: &TensorRef<'_>, agree: impl Fn(T, T) -> bool) -> Result<bool> {
    let numel = a.numel();
    let mut buffer = vec![T::default(); 2 * numel.min(CHUNK)];
    for start in (0..numel).step_by(CHUNK) {
        let len = CHUNK.min(numel - start);
        let (left, right) = buffer[..2 * len].split_at_mut(len);
        a.read_cast_at(start, left)?;
        b.read_cast_at(start, right)?;
        // Folding without an early exit lets the loop be vectorised.
        if !left.iter().zip(right).fold(true, |so_far, (&a, &mut b)| so_far & agree(a, b)) {
            return Ok(false);
        }
    }
    Ok(true)
}
