//! Where a layout keeps its extents and strides.

/// The highest rank whose layouts need no allocation.
pub(crate) const INLINE_RANK: usize = 6;

/// Extents and strides under one rank. This keeps a tensor at 128 bytes, the most that compilers
/// move without a call to `memcpy`.
#[derive(Clone)]
pub(super) enum Axes {
    Inline { rank: Rank, shape: [usize; INLINE_RANK], strides: [isize; INLINE_RANK] },
    Spilled(Box<(Vec<usize>, Vec<isize>)>),
}

/// A rank up to [`INLINE_RANK`]. As a whole word with values to spare, it also holds the tags of
/// `Axes` and of any `Result` around a tensor. Narrower tags make every move of a tensor stall.
#[derive(Clone, Copy)]
#[repr(usize)]
pub(super) enum Rank {
    Zero,
    One,
    Two,
    Three,
    Four,
    Five,
    Six,
}

impl Rank {
    #[inline(always)]
    fn new(rank: usize) -> Option<Self> {
        Some(match rank {
            0 => Self::Zero,
            1 => Self::One,
            2 => Self::Two,
            3 => Self::Three,
            4 => Self::Four,
            5 => Self::Five,
            6 => Self::Six,
            _ => return None,
        })
    }
}

impl Axes {
    /// Asks `axis` for each extent and stride, from the last axis to the first.
    ///
    /// The loop has a fixed length so that it is unrolled, and the result is built in registers.
    #[inline(always)]
    pub fn from_fn(len: usize, mut axis: impl FnMut(usize) -> (usize, isize)) -> Self {
        let Some(rank) = Rank::new(len) else {
            let mut parts = Box::new((vec![0; len], vec![0; len]));
            (0..len).rev().for_each(|index| (parts.0[index], parts.1[index]) = axis(index));
            return Self::Spilled(parts);
        };
        let (mut shape, mut strides) = ([0; _], [0; _]);
        for index in (0..INLINE_RANK).rev() {
            if index < len {
                (shape[index], strides[index]) = axis(index);
            }
        }
        Self::Inline { rank, shape, strides }
    }

    #[inline(always)]
    pub fn parts(&self) -> (&[usize], &[isize]) {
        match self {
            Self::Inline { rank, shape, strides } => (&shape[..*rank as usize], &strides[..*rank as usize]),
            Self::Spilled(parts) => (&parts.0, &parts.1),
        }
    }

    #[inline(always)]
    pub fn parts_mut(&mut self) -> (&mut [usize], &mut [isize]) {
        match self {
            Self::Inline { rank, shape, strides } => (&mut shape[..*rank as usize], &mut strides[..*rank as usize]),
            Self::Spilled(parts) => (&mut parts.0, &mut parts.1),
        }
    }
}
