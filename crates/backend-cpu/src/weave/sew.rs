//! Running the stitches.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32};

use super::{MOST, Stitch, Strand, WINDOW, Weave};
use crate::copy::turn::half;
use crate::machine::with_byte_shuffles;
use crate::prefetch;

/// Pairs of units, from the same row of each of some planes.
struct Block<'a> {
    inputs: &'a [Strand],
    out: Strand,
    planes: Range<usize>,
    row: usize,
    pairs: usize,
}

impl Weave {
    /// Writes `rows` rows in each of `planes` planes, on this thread.
    ///
    /// # Safety
    ///
    /// There are at least [`least_rows`](Self::least_rows), and just one strand for each input. In each plane of an
    /// input, all from the lowest byte that the rows name to the highest is initialised and not being written.
    /// The lines of the output may be written, share no byte, and nothing else reaches them.
    /// The first input may be the output itself, if the row names only bytes of it that stay where they are.
    pub unsafe fn write(&self, inputs: &[Strand], out: Strand, rows: usize, planes: usize) {
        let (pair, planes_in_block) = (self.least_rows(), (self.rows_in_block / rows).max(1));
        let whole = rows & !(pair - 1);
        for first in (0..planes).step_by(planes_in_block) {
            let planes = first..planes.min(first + planes_in_block);
            let sew = |row: usize, rows: usize| {
                let block = Block { inputs, out, planes: planes.clone(), row, pairs: rows >> pair.ilog2() };
                // SAFETY: these are some of the caller's rows.
                unsafe { self.sew_block(&block) };
            };
            let mut row = 0;
            while row < whole {
                sew(row, self.rows_in_block.min(whole - row));
                row += self.rows_in_block;
            }
            // A last, partial pair is moved back to end where the rows do.
            if whole < rows {
                sew(rows - pair, pair);
            }
        }
    }

    unsafe fn sew_block(&self, block: &Block<'_>) {
        type Sew = unsafe fn(&Weave, &Stitch, &[[u8; WINDOW]], &Block<'_>);
        const fn by_stores<const WINDOWS: usize, const ADDS: bool>() -> [Sew; MOST] {
            [
                Weave::sew::<WINDOWS, 1, ADDS>,
                Weave::sew::<WINDOWS, 2, ADDS>,
                Weave::sew::<WINDOWS, 3, ADDS>,
                Weave::sew::<WINDOWS, 4, ADDS>,
            ]
        }
        const fn by_windows<const ADDS: bool>() -> [[Sew; MOST]; MOST] {
            [by_stores::<1, ADDS>(), by_stores::<2, ADDS>(), by_stores::<3, ADDS>(), by_stores::<4, ADDS>()]
        }
        static ALL: [[[Sew; MOST]; MOST]; 2] = [by_windows::<false>(), by_windows::<true>()];

        let mut shuffles = &self.shuffles[..];
        for stitch in &self.stitches {
            let (windows, stores) = (stitch.windows.len(), stitch.stores.len());
            // SAFETY: the caller names rows of the output.
            unsafe { ALL[usize::from(stitch.adds)][windows - 1][stores - 1](self, stitch, shuffles, block) };
            shuffles = &shuffles[windows * stores..];
        }
    }

    unsafe fn sew<const WINDOWS: usize, const STORES: usize, const ADDS: bool>(
        &self,
        stitch: &Stitch,
        shuffles: &[[u8; WINDOW]],
        block: &Block<'_>,
    ) {
        // SAFETY: the caller's promise carries over.
        with_byte_shuffles!(self.level, simd => unsafe {
            self.sew_with::<_, WINDOWS, STORES, ADDS>(simd, stitch, shuffles, block)
        });
    }

    /// Each half of a vector works on one unit of a pair, so both have the same shuffles.
    #[inline(always)]
    unsafe fn sew_with<S: Simd, const WINDOWS: usize, const STORES: usize, const ADDS: bool>(
        &self,
        simd: S,
        stitch: &Stitch,
        shuffles: &[[u8; WINDOW]],
        block: &Block<'_>,
    ) {
        let (constant, zero) = (Strand { first: self.constant.as_ptr(), plane: 0 }, u8x32::splat(simd, 0));
        let (mut inputs, mut strides, mut table) = ([constant; WINDOWS], [0; WINDOWS], [[zero; WINDOWS]; STORES]);
        for (nth, window) in stitch.windows[..WINDOWS].iter().enumerate() {
            inputs[nth] = block.start(*block.inputs.get(window.input).unwrap_or(&constant), window.offset, window.step);
            strides[nth] = window.step * self.rows_in_unit as isize;
        }
        for (vector, &shuffle) in table.as_flattened_mut().iter_mut().zip(&shuffles[..WINDOWS * STORES]) {
            *vector = u8x32::block_splat(u8x16::load_array(simd, shuffle));
        }
        let stores: [isize; STORES] = std::array::from_fn(|nth| stitch.stores[nth] - stitch.stores[0]);
        let mut out = block.start(block.out, stitch.stores[0], self.line as isize);
        let unit = self.line * self.rows_in_unit;
        let len = 2 * unit * block.pairs;
        let ahead = inputs[0].plane;
        for _ in block.planes.clone() {
            let (mut from, mut to) = (inputs.map(|input| input.first), out.first.cast_mut());
            let end = to.wrapping_add(len);
            while to != end {
                // The processor does not foresee the start of a plane that runs backward.
                if strides[0] < 0 {
                    prefetch(from[0].wrapping_offset(ahead));
                    if WINDOWS > 1 {
                        prefetch(from[0].wrapping_offset(ahead.wrapping_add(strides[0])));
                    }
                }
                let mut windows = [zero; WINDOWS];
                for ((window, from), stride) in windows.iter_mut().zip(&mut from).zip(strides) {
                    // SAFETY: a window lies between bytes that its unit names, or is the constant.
                    *window = unsafe { half(simd, *from).combine(half(simd, from.offset(stride))) };
                    *from = from.wrapping_offset(2 * stride);
                }
                for (shuffles, store) in table.iter().zip(stores) {
                    let mut vector = zero;
                    for (window, &shuffle) in windows.iter().zip(shuffles) {
                        vector |= window.swizzle_dyn_within_blocks(shuffle);
                    }
                    // SAFETY: a store lies within its unit. If it adds, the stitch before wrote there.
                    unsafe {
                        let (first, second) = (to.offset(store), to.add(unit).offset(store));
                        if ADDS {
                            vector |= half(simd, first).combine(half(simd, second));
                        }
                        let (low, high) = vector.split();
                        first.cast::<[u8; WINDOW]>().write(low.into());
                        second.cast::<[u8; WINDOW]>().write(high.into());
                    }
                }
                to = to.wrapping_add(2 * unit);
            }
            for strand in inputs.iter_mut().chain([&mut out]) {
                strand.first = strand.first.wrapping_offset(strand.plane);
            }
        }
    }
}

impl Block<'_> {
    /// `strand` from `offset` in the block's first row.
    #[inline(always)]
    fn start(&self, strand: Strand, offset: isize, step: isize) -> Strand {
        let offset = offset + step * self.row as isize + strand.plane * self.planes.start as isize;
        Strand { first: strand.first.wrapping_offset(offset), ..strand }
    }
}
