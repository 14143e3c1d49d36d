//! The launch of `kernels/transpose.cu`, for aligned copies whose two sides run along different axes.

use axten_tensor_core::{CopyAxis, Result};

use super::{BURST, Units, dense};
use crate::launch::THREADS;
use crate::memory::Block;
use crate::nest::{self, Axes, Fields, NEST, VECTOR};
use crate::{Access, Argument, Grid, Instance, Program, Stream, source};

static PROGRAM: Program = Program::new("transpose", source!(file "../kernels/transpose.cu"))
    .parameters(&["UNIT", "LANES", "COLUMNS", "WIDE"])
    .preceded_by(NEST);

fn instance(unit: usize, lanes: usize, columns: usize, wide: bool) -> Instance<'static> {
    PROGRAM.instance([unit as i32, lanes as i32, columns as i32, wide.into()])
}

crate::list_instances!(
    [(1, 16, 16), (1, 8, 3), (2, 4, 4), (4, 4, 4), (8, 2, 2), (16, 1, 1)].map(|(unit, lanes, columns)| instance(
        unit,
        lanes,
        columns,
        unit == 2
    ))
);

/// The most channels of the pixels that a thread takes whole.
const CHANNELS: usize = 8;

pub(super) struct Transpose {
    unit: usize,
    src: u64,
    dst: u64,
    pub wide: bool,
    pub lanes: usize,
    pub columns: usize,
    /// From one of a thread's words to the next, on each side.
    steps: [isize; 2],
    /// The loops over threads, of which the first `inner` make up y.
    axes: Axes,
    inner: usize,
    /// The threads of a block along x.
    pub width: usize,
}

impl Transpose {
    /// `None` if the copy is not aligned, or would leave too many threads idle.
    #[inline]
    pub fn new(units: &Units) -> Option<Self> {
        let along = units.axes.iter().position(|axis| axis.src.abs() == 1)?;
        let words = [VECTOR, VECTOR / 2].into_iter().take(if units.unit < 4 { 2 } else { 1 });
        words.into_iter().find_map(|word| Self::in_words(units, along, word))
    }

    fn in_words(units: &Units, along: usize, word: usize) -> Option<Self> {
        let &Units { unit, mut src, mut dst, ref axes } = units;
        let (lanes, wide, mut inner) = (word / unit, nest::is_wide(axes), dense(&axes[..along]));
        let mut axes = axes.clone();
        let mut x = axes.remove(along);
        if x.src < 0 {
            src -= ((x.len - 1) * unit) as u64;
            dst = dst.wrapping_add_signed(((x.len - 1) * unit) as isize as i64 * x.dst as i64);
            (x.src, x.dst) = (1, -x.dst);
        }
        let (y, others) = axes.split_first_mut().filter(|_| inner > 0)?;
        let is_pixels = x.len <= CHANNELS && y.src == x.len as isize;
        let (columns, src_step) = if is_pixels { (x.len, lanes as isize) } else { (lanes, y.src) };
        let strides = others.iter().fold(src_step | x.dst, |bits, axis| bits | axis.src | axis.dst);
        if !((strides as usize | y.len).is_multiple_of(lanes)
            && x.len.is_multiple_of(columns)
            && (src | dst).is_multiple_of(word as u64))
        {
            return None;
        }
        let coarser = |axis: CopyAxis, by: usize| CopyAxis {
            len: axis.len / by,
            src: axis.src * by as isize,
            dst: axis.dst * by as isize,
        };
        *y = coarser(*y, lanes);

        // Once y fills a block, x has more need of the other loops.
        inner = (1..inner).find(|&count| nest::steps(&axes[..count]) >= THREADS).unwrap_or(inner);
        axes.insert(inner, coarser(x, columns));
        axes[inner + 1..].sort_unstable_by_key(|axis| axis.src.unsigned_abs());
        let (x_len, y_len) = (nest::steps(&axes[inner..]), nest::steps(&axes[..inner]));
        let run = (x.len / columns).next_power_of_two().min(16);
        let width = run.max(THREADS / y_len.next_power_of_two().min(THREADS));
        let threads = x_len.next_multiple_of(width) * y_len.next_multiple_of(THREADS / width);
        let is_worth_it = y_len * word >= BURST && (2 * x_len * y_len >= threads || threads == THREADS);
        is_worth_it.then_some(Self {
            unit,
            src,
            dst,
            wide,
            lanes,
            columns,
            steps: [src_step, x.dst],
            axes,
            inner,
            width,
        })
    }

    /// # Safety
    ///
    /// The units lie within `uses`.
    pub unsafe fn launch(&self, stream: &Stream, uses: &[(&Block, Access)]) -> Result<()> {
        let (y, x) = self.axes.split_at(self.inner);
        let (x_len, y_len, height) = (nest::steps(x), nest::steps(y), THREADS / self.width);
        let grid = Grid::new(x_len.div_ceil(self.width) * y_len.div_ceil(height), THREADS)?;
        let mut plan = Fields::new(self.wide);
        plan.offsets(&self.steps).index(x_len).index(y_len);
        // A warp stores whole bursts, and loads runs as long as that leaves room for.
        plan.index(self.width.ilog2() as usize).index(height.min(BURST / (self.lanes * self.unit)).ilog2() as usize);
        plan.divisor(y_len.div_ceil(height)).index(self.inner);
        let arguments = [self.src.bytes(), self.dst.bytes(), plan.nest(&self.axes)];
        // SAFETY: these are the kernel's parameters, and the caller promises the rest.
        unsafe { instance(self.unit, self.lanes, self.columns, self.wide).launch_on(stream, grid, uses, &arguments) }
    }
}
