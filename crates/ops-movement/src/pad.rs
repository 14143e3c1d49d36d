//! Padding.

use std::slice;
use std::str::FromStr;

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{Counts, Error, Extent, Meta, Output, Result, Scalar, TensorRef, bail, ensure};

use crate::pieces::{Pieces, Source, Span, assemble};

/// Adds elements before and after each axis, as NumPy's `pad`.
///
/// `before` and `after` each have a count for every axis, outermost first, or one count for all.
///
/// | `mode` | `1 2 3` with 4 before and 2 after |
/// | --- | --- |
/// | `"constant"` | `v v v v 1 2 3 v v`, where `v` is `value` |
/// | `"edge"` | `1 1 1 1 1 2 3 3 3` |
/// | `"reflect"` | `1 2 3 2 1 2 3 2 1` |
/// | `"wrap"` | `3 1 2 3 1 2 3 1 2` |
///
/// Only `"constant"` looks at `value`, and only it can pad an empty axis.
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_ops_movement::PadExt;
/// use axten_tensor_core::Tensor;
///
/// let x = Tensor::from_vec(vec![1, 2, 3], [3])?;
/// assert_eq!(x.pad([1], [2], "constant", 9)?.to_vec::<i32>()?, [9, 1, 2, 3, 9, 9]);
/// assert_eq!(x.pad([4], [2], "reflect", 0)?.to_vec::<i32>()?, [1, 2, 3, 2, 1, 2, 3, 2, 1]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn pad(
    x: &Meta,
    before: Counts<'_>,
    after: Counts<'_>,
    #[default("constant")] mode: &str,
    #[default(0)] value: Scalar,
) -> Result<Meta> {
    for (name, counts) in [("before", before), ("after", after)] {
        let fits = counts.len() == x.rank() || counts.len() == 1;
        ensure!(fits, Shape, "`{name}` is {counts:?}, but {x} needs a count for each of its axes, or one for all");
    }
    let is_constant = mode.parse::<Mode>().map_err(|error| error.for_argument("mode"))? == Mode::Constant;
    if is_constant {
        value.to_bytes(x.dtype()).map_err(|error| error.for_argument("value"))?;
    }
    Meta::from_fn(x.rank(), x.dtype(), |axis| {
        let (extent, added) = (x.shape()[axis], count(before, axis).plus(count(after, axis))?);
        let has_source = is_constant || extent != 0 || added.admits(0usize);
        ensure!(
            has_source,
            Shape,
            "axis {axis} of {x} is empty, so only the mode \"constant\" can pad it, not {mode:?}"
        );
        extent.plus(added)
    })
}

fn count(counts: Counts<'_>, axis: usize) -> Extent {
    counts.at(axis.min(counts.len() - 1))
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Constant,
    Edge,
    Reflect,
    Wrap,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "constant" => Ok(Self::Constant),
            "edge" => Ok(Self::Edge),
            "reflect" => Ok(Self::Reflect),
            "wrap" => Ok(Self::Wrap),
            _ => bail!(Argument, "unknown mode {name:?}; the modes are constant, edge, reflect and wrap"),
        }
    }
}

#[kernel(op = pad)]
fn by_copies(
    x: &TensorRef<'_>,
    before: Counts<'_>,
    _after: Counts<'_>,
    mode: &str,
    value: Scalar,
    out: Output<'_>,
) -> Result<()> {
    let mode: Mode = mode.parse()?;
    let describe = |pieces: &mut Pieces<'_>| {
        pieces.value = value.cast_to_bytes(x.dtype());
        for (axis, &len) in x.shape().iter().enumerate() {
            if pieces.extent(axis) > len {
                cut(pieces, axis, len, count(before, axis).to_signed() as usize, mode);
            }
        }
    };
    // SAFETY: `cut` covers each padded axis, and the rule lets only a constant pad an empty one.
    unsafe { assemble(slice::from_ref(x), out.uninit()?, describe) }
}

/// Cuts an axis on which the input's `len` indices come after `before` others.
fn cut(pieces: &mut Pieces<'_>, axis: usize, len: usize, before: usize, mode: Mode) {
    let extent = pieces.extent(axis);
    let forward = Span::new(0, len, 0, 1);
    match mode {
        Mode::Reflect if len > 1 => {
            let pattern = [forward, Span::new(len, len - 2, len - 2, -1)];
            pieces.cut(axis, pattern.into_iter().flat_map(|span| span.periodic(2 * len - 2, before, extent)));
        }
        Mode::Reflect | Mode::Wrap => pieces.cut(axis, forward.periodic(len, before, extent)),
        Mode::Constant | Mode::Edge => {
            let source = if mode == Mode::Constant { Source::Value } else { Source::Input(0) };
            let border = |start, end: usize, from| Span { source, ..Span::new(start, end - start, from, 0) };
            let last = len.saturating_sub(1);
            pieces.cut(
                axis,
                [border(0, before, 0), Span { start: before, ..forward }, border(before + len, extent, last)],
            );
        }
    }
}
