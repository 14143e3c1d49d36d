//! Sum and mean.

use axten_backend_cpu::reduce::Reducer;
use axten_tensor_core::{Cast, Complex, DType, DTypeSet, Element, Output, Result, TensorRef};

use super::run;

/// Adds in the output's dtype, or in `f32` for the narrow floats. A float total is then divided.
pub(crate) fn total(x: &TensorRef<'_>, axes: Option<&[i64]>, divisor: usize, out: Output<'_>) -> Result<()> {
    match out.meta().dtype() {
        dtype @ (DType::I64 | DType::U64) => run(&Wrapping(dtype), x, axes, out),
        DType::F64 => run(&Divided::<f64>::by(divisor), x, axes, out),
        DType::Complex64 => run(&Divided::<Complex<f32>>::by(divisor), x, axes, out),
        DType::Complex128 => run(&Divided::<Complex<f64>>::by(divisor), x, axes, out),
        _ => run(&Divided::<f32>::by(divisor), x, axes, out),
    }
}

/// A sum of integers in this dtype of 64 bits. Signed and unsigned ones wrap alike.
struct Wrapping(DType);

impl Reducer for Wrapping {
    type In = i64;
    type Acc = i64;
    type Out = i64;
    const LIFTS: bool = false;
    const FUSED: DTypeSet = DTypeSet::of(&[DType::Bool, DType::U8, DType::I32]);

    fn dtypes(&self) -> (DType, DType) {
        (self.0, self.0)
    }

    fn empty(&self) -> i64 {
        0
    }

    #[inline(always)]
    fn lift(&self, value: i64) -> i64 {
        value
    }

    #[inline(always)]
    fn combine(&self, a: i64, b: i64) -> i64 {
        a.wrapping_add(b)
    }

    #[inline(always)]
    fn finish(&self, total: i64) -> i64 {
        total
    }
}

trait Inexact: Element + std::ops::Add<Output = Self> {
    /// Divides by a real number.
    fn over(self, divisor: Self) -> Self;
}

macro_rules! inexact {
    ($($real:ty),*) => {$(
        impl Inexact for $real {
            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                self / divisor
            }
        }

        impl Inexact for Complex<$real> {
            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                self / divisor.re
            }
        }
    )*};
}

inexact!(f32, f64);

/// A sum, divided by this unless it is 1.
struct Divided<T>(Option<T>);

impl<T: Inexact> Divided<T> {
    fn by(divisor: usize) -> Self {
        Self((divisor != 1).then(|| (divisor as u64).cast()))
    }
}

impl<T: Inexact> Reducer for Divided<T> {
    type In = T;
    type Acc = T;
    type Out = T;
    const LIFTS: bool = false;
    const FUSED: DTypeSet = DTypeSet::of(if matches!(T::DTYPE, DType::F32) { &[DType::F16, DType::BF16] } else { &[] });

    fn empty(&self) -> T {
        T::default()
    }

    #[inline(always)]
    fn lift(&self, value: T) -> T {
        value
    }

    #[inline(always)]
    fn combine(&self, a: T, b: T) -> T {
        a + b
    }

    /// NumPy's sums start from 0, so none is -0.
    #[inline(always)]
    fn finish(&self, total: T) -> T {
        let total = total + T::default();
        self.0.map_or(total, |divisor| total.over(divisor))
    }
}
