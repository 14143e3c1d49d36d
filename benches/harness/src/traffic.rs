//! The memory traffic that a case cannot avoid.

use std::iter::zip;

use crate::{Case, DType, Indexed, Op, Operand};

const CACHE_LINE: usize = 64;

/// The memory traffic that no implementation of a case can avoid. Its time is the *floor*.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// Writing this many bytes, as `memset` does.
    Write(usize),
    /// Reading this many bytes, as `memchr` does.
    Read(usize),
    /// A `memcpy` of the smaller count of bytes, and then reading or writing what is left of the larger.
    Copy {
        /// The bytes of the cache lines that are read.
        read: usize,
        /// The bytes that are written.
        written: usize,
    },
}

impl Traffic {
    /// How many bytes are read, and how many written.
    pub fn read_and_written(self) -> (usize, usize) {
        match self {
            Self::Write(bytes) => (0, bytes),
            Self::Read(bytes) => (bytes, 0),
            Self::Copy { read, written } => (read, written),
        }
    }

    /// How many bytes move, in the busier direction.
    pub fn bytes(self) -> usize {
        let (read, written) = self.read_and_written();
        read.max(written)
    }
}

impl Case {
    /// The traffic of the cache lines that this case must touch.
    pub fn traffic(&self) -> Traffic {
        let operands = self.operands();
        let read = match self.op {
            Op::Tile { .. } => return Traffic::Write(self.output_size()),
            Op::TileGrad { .. } => return Traffic::Read(touched(&operands[0])),
            _ if self.op.reduced().is_some() => return Traffic::Read(touched(&operands[0])),
            Op::IndexSelect(by) => picked(&operands[0], by, false) + operands[1].size(),
            Op::Gather(by) => picked(&operands[0], by, true) + operands[1].size(),
            Op::RepeatInterleave { ref repeats, axis } if repeats.len() > 1 => {
                touched(&operands[0]) + self.shape[axis] * size_of::<i64>()
            }
            _ => operands.iter().map(touched).sum(),
        };
        Traffic::Copy { read, written: self.output_size() }
    }

    /// The case whose traffic is this one's floor beside peers: a plain copy of the output, unless
    /// this one only writes or only reads.
    pub fn yardstick(&self) -> Self {
        match self.traffic() {
            Traffic::Copy { written, .. } => Self::new(Op::Contiguous, DType::U8, vec![written]),
            _ => self.clone(),
        }
    }
}

/// The bytes of the cache lines that hold an element of `x`.
fn touched(x: &Operand) -> usize {
    let size = x.dtype.size();
    let axes = zip(&x.strides, &x.shape).filter(|&(_, &extent)| extent > 1);
    let mut axes: Vec<_> = axes.map(|(stride, &extent)| (stride.unsigned_abs() * size, extent)).collect();
    axes.sort_unstable();

    // A run goes on over any gap that is too short to hold a line.
    let (mut run, mut runs, mut alignment) = (size, 1, CACHE_LINE);
    for (stride, extent) in axes {
        if runs == 1 && stride < run + CACHE_LINE {
            run += (extent - 1) * stride;
        } else {
            runs *= extent;
            alignment = alignment.min(1 << stride.trailing_zeros());
        }
    }
    // The mean over the places in a line where a run can start.
    let padded = run.next_multiple_of(alignment) + CACHE_LINE - alignment;
    if runs == 1 { run } else { runs * padded }
}

/// The expected bytes of the lines of `x` that random indices hit, each lane by itself or all alike.
fn picked(x: &Operand, Indexed { axis, indices }: Indexed, each_lane: bool) -> usize {
    let (lines, size, extent) = (touched(x) as f64, x.dtype.size(), x.shape[axis] as f64);
    let indices_in_line = (CACHE_LINE as f64 / (x.strides[axis].unsigned_abs() * size) as f64).clamp(1.0, extent);
    let elements_in_line = (x.shape.iter().product::<usize>() * CACHE_LINE) as f64 / lines;
    let lanes_in_line = if each_lane { (elements_in_line / indices_in_line).max(1.0) } else { 1.0 };
    let missed = (1.0 - indices_in_line / extent).powf(indices as f64 * lanes_in_line);
    (lines * (1.0 - missed)) as usize
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::reference::coordinate;

    #[test]
    fn the_lines_of_a_view_are_within_a_twentieth_of_a_count() {
        for view in ["steps=1,1", "steps=1,-3", "steps=2,1", "steps=1,40", "order=1,0 steps=1,5", "steps=7,2"] {
            for shape in ["1000,3", "999,17", "64,64", "5,1001"] {
                let x = &format!("contiguous f32 {shape} {view}").parse::<Case>().unwrap().operands()[0];
                let line = |element| x.position(&coordinate(element, &x.shape)) * 4 / CACHE_LINE;
                let lines = (0..x.shape.iter().product()).map(line).collect::<BTreeSet<_>>().len();
                let ratio = touched(x) as f64 / (lines * CACHE_LINE) as f64;
                assert!((0.95..1.05).contains(&ratio), "{shape} {view}: {ratio}");
            }
        }
    }

    #[test]
    fn few_indices_read_their_own_lines_and_many_read_all() {
        let read = |case: &str| case.parse::<Case>().unwrap().traffic().read_and_written().0;
        assert!(read("index_select f32 100000,256 axis=0 indices=10").abs_diff(10 * (1024 + 8)) < 8);
        assert!(read("index_select f32 100000 axis=0 indices=10").abs_diff(10 * (64 + 8)) < 8);
        assert!(read("index_select f32 100,64 axis=1 indices=256").abs_diff(25600 + 256 * 8) < 8);
        assert_eq!(read("repeat_interleave u8 1000 2 axis=0"), 1000);
        assert_eq!(read("repeat_interleave u8 1000 2,3 axis=0"), 1000 + 1000 * 8);
    }
}
