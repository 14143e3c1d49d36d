//! Printing, character for character as NumPy's `print`.

mod column;
mod digits;
mod grid;

use std::fmt;

use super::{Tensor, TensorMut, TensorRef};
use crate::{Complex, DTypeClass, Device, Element, Layout, Result};
use column::Column;
use digits::Precision;

/// A tensor with more elements than this is abridged.
const THRESHOLD: usize = 1000;

/// How many indices an abridged axis shows at each end.
const EDGE: usize = 3;

macro_rules! display {
    ($($type:ty),*) => {$(
        /// Shows the values as NumPy's `print` does, and reads only those that it shows.
        ///
        /// `{:.3}` allows three digits after the point, where the default is eight. If the values
        /// cannot be read, it shows the metadata and the error.
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                print(self.inner(), f)
            }
        }
    )*};
}

display!(Tensor, TensorRef<'_>, TensorMut<'_>);

fn print(tensor: &TensorRef<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if tensor.is_empty() {
        return f.write_str("[]");
    }
    let abridged = tensor.numel() > THRESHOLD;
    let axes: Vec<_> = tensor.shape().iter().map(|&extent| grid::Axis::new(extent, abridged)).collect();
    match shown(tensor, &axes).and_then(|shown| words(&shown, axes.is_empty(), f.precision())) {
        Ok(words) => grid::write(f, &axes, &words),
        // `fmt::Error` would make `to_string` and `println!` panic.
        Err(error) => write!(f, "<{} on {}, which cannot be read: {error}>", tensor.meta(), tensor.device()),
    }
}

/// The elements that are shown, in order. An axis with a gap becomes two: which end, and where in it.
fn shown<'a>(tensor: &TensorRef<'a>, axes: &[grid::Axis]) -> Result<TensorRef<'a>> {
    let mut kept = Vec::new();
    for ((extent, stride), axis) in tensor.layout().axes().zip(axes) {
        if axis.has_gap {
            kept.extend([(2, (extent - EDGE) as isize * stride), (EDGE, stride)]);
        } else if extent > 1 {
            kept.push((extent, stride));
        }
    }
    let (shape, strides): (Vec<_>, Vec<_>) = kept.into_iter().unzip();
    Ok(tensor.relaid(Layout::new(&shape, &strides, tensor.offset())?))
}

/// The text of each element. Those of an array are padded to one width, and a 0-D tensor's is `alone`.
fn words(shown: &TensorRef<'_>, alone: bool, limit: Option<usize>) -> Result<Vec<String>> {
    let precision = Precision::of(shown.dtype());
    let column = |values: &[f64], signed| Column::new(values, precision, limit, signed);
    Ok(match shown.dtype().class() {
        DTypeClass::Bool => {
            let truth = if alone { "True" } else { " True" };
            read(shown)?.into_iter().map(|value| if value { truth } else { "False" }.to_owned()).collect()
        }
        DTypeClass::Signed => aligned(&read::<i64>(shown)?),
        DTypeClass::Unsigned => aligned(&read::<u64>(shown)?),
        DTypeClass::Float if alone => vec![column::real(read(shown)?[0], precision, limit)],
        DTypeClass::Complex if alone => vec![column::complex(read(shown)?[0], precision, limit)],
        DTypeClass::Float => {
            let values = read(shown)?;
            let column = column(&values, false);
            values.iter().map(|&value| column.word(value, "")).collect()
        }
        DTypeClass::Complex => {
            let (re, im): (Vec<_>, Vec<_>) = read::<Complex<f64>>(shown)?.iter().map(|z| (z.re, z.im)).unzip();
            let (left, right) = (column(&re, false), column(&im, true));
            re.iter().zip(&im).map(|(&re, &im)| left.word(re, "") + &right.word(im, "j")).collect()
        }
    })
}

/// The cast runs on the CPU, since the device may not store `T`.
fn read<T: Element>(shown: &TensorRef<'_>) -> Result<Vec<T>> {
    shown.copy_as(T::DTYPE, Device::cpu_ref()?)?.to_vec()
}

fn aligned(values: &[impl fmt::Display]) -> Vec<String> {
    let width = values.iter().map(|value| value.to_string().len()).max().unwrap_or(0);
    values.iter().map(|value| format!("{value:>width$}")).collect()
}
