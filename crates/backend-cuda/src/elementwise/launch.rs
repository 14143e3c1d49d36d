//! The launch of `kernels/elementwise.cu`.

use std::iter::zip;

use axten_tensor_core::{CopyAxis, DType, Dims, MapAxis, MapPlan, Result, ensure};

use crate::launch::THREADS;
use crate::memory::Block;
use crate::nest::{self, CACHED, Fields, SMALL, Turns, VECTOR};
use crate::{Access, Argument, ByValue, Grid, Instance, Parameter, Program, Stream};

/// The most loops, as in the kernel. With more that cannot be merged, an output has 2^37 elements.
const MOST_AXES: usize = 36;

/// The elements of a tile, and its length along the output where both loops are long.
const TILE: usize = 8 * THREADS;
const TILE_WIDTH: usize = 64;

/// What one of a thread's turns is, as in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Elements,
    Vectors,
    Tiles,
}

pub(super) fn instance<'a>(
    program: &'a Program,
    output: DType,
    inputs: &[DType],
    mode: Mode,
    wide: bool,
) -> Instance<'a> {
    let inputs = inputs.iter().map(|&dtype| Parameter::Type(dtype));
    program.instance([output.into(), (mode as i32).into(), wide.into()].into_iter().chain(inputs))
}

/// The output, and then each input. It starts as the kernel's struct of that name.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub(crate) struct Sides {
    numbers: [[u8; 16]; MapPlan::SIDES],
    /// A number has none.
    addresses: [u64; MapPlan::SIDES + 1],
    dtypes: [DType; MapPlan::SIDES],
    count: usize,
}

impl Default for Sides {
    fn default() -> Self {
        Self { numbers: [[0; _]; _], addresses: [0; _], dtypes: [DType::U8; _], count: 0 }
    }
}

impl Sides {
    pub fn push_memory(&mut self, address: u64, dtype: DType) {
        (self.addresses[self.count], self.dtypes[self.count]) = (address, dtype);
        self.count += 1;
    }

    pub fn push_number(&mut self, bytes: [u8; 16], dtype: DType) {
        self.numbers[self.count] = bytes;
        self.push_memory(0, dtype);
    }

    fn sizes(&self) -> impl Iterator<Item = usize> {
        self.dtypes[..self.count].iter().map(|dtype| dtype.size())
    }

    /// The elements in a vector of the widest.
    fn lanes(&self) -> usize {
        VECTOR / self.sizes().fold(1, usize::max)
    }

    /// Whether the rows of each are dense and aligned, or repeat one element.
    fn have_vectors(&self, row: &MapAxis, outer: &[MapAxis]) -> bool {
        let lanes = self.lanes();
        self.sizes().enumerate().all(|(side, size)| {
            let is_aligned = self.addresses[side].is_multiple_of((lanes * size) as u64)
                && outer.iter().all(|axis| axis.strides[side].unsigned_abs().is_multiple_of(lanes));
            row.strides[side] == 0 || row.strides[side] == 1 && is_aligned
        })
    }

    /// The loop along which an input runs, if that is not the output's, and the cache cannot hide it, as it does
    /// with short rows, small matrices, or the few channels of an image.
    fn crossing_loop(&self, axes: &[MapAxis]) -> Option<usize> {
        (1..self.count).find_map(|side| {
            let moving = axes.iter().enumerate().filter(|(_, axis)| axis.strides[side] != 0);
            let (nearest, _) = moving.min_by_key(|(_, axis)| axis.strides[side].unsigned_abs())?;
            let reach = axes[..=nearest].iter().map(|axis| axis.len).product::<usize>() * self.dtypes[side].size();
            let (x, y) = (axes[0].len, axes[nearest].len);
            let is_hidden = x < 8 || x * y <= TILE / 4 || y <= 4 && reach <= CACHED;
            (nearest > 0 && axes[0].strides[side] != 0 && !is_hidden).then_some(nearest)
        })
    }
}

/// One expression, queued on a stream.
pub(crate) struct Launch<'a> {
    pub program: &'a Program,
    pub stream: &'a Stream,
    pub uses: &'a [(&'a Block, Access)],
}

impl Launch<'_> {
    /// `axes` are from the innermost.
    ///
    /// # Safety
    ///
    /// The expression is sound for any elements, and `uses` allows what the loops reach.
    pub unsafe fn run(&self, mut sides: Sides, mut axes: Dims<MapAxis>) -> Result<()> {
        ensure!(
            axes.len() <= MOST_AXES,
            Shape,
            "an elementwise kernel has up to {MOST_AXES} loops, got {}",
            axes.len()
        );
        // SAFETY: the launches share the caller's loops among them.
        unsafe {
            if axes.iter().map(|axis| axis.len).product::<usize>() < SMALL {
                return self.in_mode(Mode::Elements, &sides, &mut axes);
            }
            if let Some(crossing) = sides.crossing_loop(&axes) {
                axes[1..=crossing].rotate_right(1);
                return self.in_mode(Mode::Tiles, &sides, &mut axes);
            }
            let (row, lanes) = (axes[0], sides.lanes());
            let left = row.len % lanes;
            if (left == 0 || row.len >= SMALL) && sides.have_vectors(&row, &axes[1..]) {
                let mut vectors = axes.clone();
                vectors[0] =
                    MapAxis { len: row.len / lanes, strides: row.strides.map(|stride| stride * lanes as isize) };
                self.in_mode(Mode::Vectors, &sides, &mut vectors)?;
                if left == 0 {
                    return Ok(());
                }
                axes[0].len = left;
                for (address, (stride, dtype)) in zip(&mut sides.addresses, zip(row.strides, sides.dtypes)) {
                    *address += ((row.len - left) * stride as usize * dtype.size()) as u64;
                }
            }
            self.in_mode(Mode::Elements, &sides, &mut axes)
        }
    }

    unsafe fn in_mode(&self, mode: Mode, sides: &Sides, axes: &mut [MapAxis]) -> Result<()> {
        let wide = (0..sides.count).any(|side| {
            let own = axes.iter().map(|axis| CopyAxis { len: axis.len, src: axis.strides[side], dst: 0 });
            nest::is_wide(&own.collect::<Dims<_>>())
        });
        let (mut turns, mut steps, mut tiles) = (Turns::ONE, [0; MapPlan::SIDES], [0; 5]);
        if let (Mode::Tiles, [x, y, ..]) = (mode, &mut *axes) {
            let width = x.len.next_power_of_two().min((TILE / y.len.next_power_of_two()).max(TILE_WIDTH));
            let height = TILE / width;
            let crosses = |&side: &usize| (1..x.strides[side].unsigned_abs()).contains(&y.strides[side].unsigned_abs());
            let crossing = (1..sides.count).filter(crosses).map(|side| 1 << side).sum();
            tiles = [x.len, y.len, width.ilog2() as usize, height.ilog2() as usize, crossing];
            (x.len, y.len) = (x.len.div_ceil(width), y.len.div_ceil(height));
        } else {
            // As `TURNS` in the kernel.
            let most = match (mode, sides.lanes()) {
                (Mode::Vectors, 8..) => 2,
                (Mode::Vectors, _) | (_, ..=2) => 4,
                _ => 8,
            };
            if let Some(chosen) = Turns::choose(axes.iter().map(|axis| (axis.len, 1)), 1, most) {
                (turns, axes[chosen.axis].len) = (chosen, chosen.span);
                steps = axes[chosen.axis].strides.map(|stride| stride * chosen.span as isize);
            }
        }

        let (count, mut loops) = (axes.iter().map(|axis| axis.len).product(), Fields::new(wide));
        loops.index(count).turns(turns).offsets(&steps[..sides.count]);
        tiles.into_iter().fold(&mut loops, Fields::index).index(axes.len());
        for axis in axes {
            loops.divisor(axis.len).offsets(&axis.strides[..sides.count]);
        }
        let grid = if mode == Mode::Tiles { Grid::new(count, THREADS)? } else { Grid::covering(count)? };
        let (instance, sides) =
            (instance(self.program, sides.dtypes[0], &sides.dtypes[1..sides.count], mode, wide), ByValue(*sides));
        // SAFETY: these are the kernel's parameters, and it reaches what the loops do.
        unsafe { instance.launch_on(self.stream, grid, self.uses, &[sides.bytes(), loops.as_ptr()]) }
    }
}
