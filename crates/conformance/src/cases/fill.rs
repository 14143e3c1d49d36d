//! One value to every element of a view.

use axten_tensor_core::{Complex, DType, DTypeClass, Scalar};

use crate::array::{Array, Match};
use crate::layouts::{describe, plain, scattered, shifted, strided};
use crate::operand::Target;
use crate::runner::Runner;

pub fn run(runner: &mut Runner<'_>) {
    let mut layouts = vec![
        plain(&[0]),
        shifted(&[]),
        plain(&[64]),
        shifted(&[131]),
        strided(&[9, 3], &[5, 1], 1),
        scattered(&[3, 4, 5]),
    ];
    layouts.extend(runner.is_large().then(|| shifted(&[(1 << 20) + 7])));
    for dtype in runner.dtypes() {
        for layout in &layouts {
            runner.case(format!("fill/{dtype} {}", describe(layout)), &[dtype], |device| {
                let mut target = Target::new(dtype, layout, device)?;
                target.view_mut()?.fill(uneven(dtype))?;
                target.require(&Array::full(dtype, layout.shape(), uneven(dtype)), Match::Bits)
            });
        }
    }
}

/// A value whose bytes differ, so that repeating only a part of it shows.
fn uneven(dtype: DType) -> Scalar {
    match dtype.class() {
        DTypeClass::Signed | DTypeClass::Unsigned => Scalar::UInt(0x7123_4567_89ab_cdef >> (64 - 8 * dtype.size())),
        _ => Scalar::Complex(Complex::new(-std::f64::consts::PI, std::f64::consts::E)),
    }
}
