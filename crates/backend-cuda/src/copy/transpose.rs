//! The launch of `kernels/transpose.cu`, for copies whose two sides run along different axes.

use axten_tensor_core::{CopyAxis, Result};

use super::{Units, VECTOR, dense, instance};
use crate::launch::THREADS;
use crate::memory::Block;
use crate::nest::{self, Axes, Fields, NEST};
use crate::{Access, Argument, Grid, Program, Stream, source};

pub(super) static PROGRAM: Program =
    Program::new("transpose", source!(file "../kernels/transpose.cu")).parameters(&["UNIT", "WIDE"]).preceded_by(NEST);

/// The vectors that a block moves, and those that it has room for with padding.
const TILE: usize = 4 * THREADS;
const PADDED_TILE: usize = 1088;

/// With shorter runs in the destination, in bytes, a gather reads few enough streams to keep them all in the cache.
const SHORTEST_RUN: usize = 64;

pub(super) struct Transpose {
    unit: usize,
    src: u64,
    dst: u64,
    pub wide: bool,
    /// The loop along which the source runs.
    x: CopyAxis,
    /// The other loops, of which the first `inner` make up y.
    axes: Axes,
    inner: usize,
    pub columns: usize,
    pub rows: usize,
    pub wide_loads: bool,
    pub wide_stores: bool,
}

impl Transpose {
    /// `None` if the copy is better gathered.
    #[inline]
    pub fn new(units: &Units) -> Option<Self> {
        let &Units { unit, mut src, mut dst, ref axes } = units;
        let along = axes.iter().position(|axis| axis.src.abs() == 1)?;
        let inner = dense(&axes[..along]);
        let y_len = nest::steps(&axes[..inner]);
        if y_len * unit < SHORTEST_RUN || axes[..inner].iter().any(|axis| axis.src == 0) {
            return None;
        }
        let (wide, mut axes) = (nest::is_wide(axes), axes.clone());
        let mut x = axes.remove(along);
        if x.src < 0 {
            src -= ((x.len - 1) * unit) as u64;
            dst += ((x.len - 1) * unit) as u64 * x.dst as u64;
            (x.src, x.dst) = (1, -x.dst);
        }

        let lanes = VECTOR / unit;
        let columns = x.len.min(if unit < 4 { 128 } else { 256 } / unit);
        // Rows come in eights of bands, which is 128 bytes of the destination.
        let eights = (TILE / columns).min(PADDED_TILE / (columns | 1)) / 8;
        let rows = eights.min(y_len.div_ceil(8 * lanes)) * 8 * lanes;

        let whole = |units: isize| units.unsigned_abs().is_multiple_of(lanes);
        let (y, outer) = axes.split_at(inner);
        // A few channels: the rows of a tile are one run, which vectors may cross.
        let one_run = columns == x.len && matches!(y, [y] if y.src == x.len as isize && whole(y.src * y.len as isize));
        let wide_loads = src.is_multiple_of(VECTOR as u64)
            && outer.iter().all(|axis| whole(axis.src))
            && (one_run || whole(x.len as isize) && y.iter().all(|axis| whole(axis.src)));
        let wide_stores = dst.is_multiple_of(VECTOR as u64)
            && outer.iter().all(|axis| whole(axis.dst))
            && whole(y_len as isize)
            && whole(x.dst);
        Some(Self { unit, src, dst, wide, x, axes, inner, columns, rows, wide_loads, wide_stores })
    }

    /// # Safety
    ///
    /// The units lie within `uses`.
    pub unsafe fn launch(&self, stream: &Stream, uses: &[(&Block, Access)]) -> Result<()> {
        let (y, outer) = self.axes.split_at(self.inner);
        let (x_tiles, y_tiles) = (self.x.len.div_ceil(self.columns), nest::steps(y).div_ceil(self.rows));
        let grid = Grid::new(x_tiles * y_tiles * nest::steps(outer), THREADS)?;
        let mut plan = Fields::new(self.wide);
        plan.index(self.x.len).index(nest::steps(y)).index(self.x.dst as usize).index(self.inner);
        plan.index(self.wide_loads.into()).index(self.wide_stores.into());
        plan.divisor(self.columns).divisor(self.rows).divisor(x_tiles).divisor(y_tiles);
        let arguments = [self.src.bytes(), self.dst.bytes(), plan.nest(&self.axes)];
        // SAFETY: these are the kernel's parameters, and the caller promises the rest.
        unsafe { instance(&PROGRAM, self.unit, self.wide).launch_on(stream, grid, uses, &arguments) }
    }
}
