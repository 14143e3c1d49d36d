//! Where a layout keeps its extents and strides.

/// The highest rank whose layouts need no allocation.
pub(crate) const INLINE_RANK: usize = 6;

/// Extents and strides under one rank. This keeps a tensor at 128 bytes, the most that compilers
/// move without a call to `memcpy`.
#[derive(Clone)]
pub(super) enum Axes {
    Inline { rank: u8, shape: [usize; INLINE_RANK], strides: [isize; INLINE_RANK] },
    Spilled(Box<(Vec<usize>, Vec<isize>)>),
}

impl Axes {
    #[inline]
    pub fn zeroed(rank: usize) -> Self {
        if rank <= INLINE_RANK {
            Self::Inline { rank: rank as u8, shape: [0; _], strides: [0; _] }
        } else {
            Self::Spilled(Box::new((vec![0; rank], vec![0; rank])))
        }
    }

    /// Asks `axis` for each extent and stride, in order.
    #[inline]
    pub fn from_fn(rank: usize, mut axis: impl FnMut(usize) -> (usize, isize)) -> Self {
        let mut axes = Self::zeroed(rank);
        let (shape, strides) = axes.parts_mut();
        for (index, (extent, stride)) in shape.iter_mut().zip(strides).enumerate() {
            (*extent, *stride) = axis(index);
        }
        axes
    }

    #[inline]
    pub fn parts(&self) -> (&[usize], &[isize]) {
        match self {
            Self::Inline { rank, shape, strides } => {
                let rank = usize::from(*rank).min(INLINE_RANK);
                (&shape[..rank], &strides[..rank])
            }
            Self::Spilled(parts) => (&parts.0, &parts.1),
        }
    }

    #[inline]
    pub fn parts_mut(&mut self) -> (&mut [usize], &mut [isize]) {
        match self {
            Self::Inline { rank, shape, strides } => {
                let rank = usize::from(*rank).min(INLINE_RANK);
                (&mut shape[..rank], &mut strides[..rank])
            }
            Self::Spilled(parts) => (&mut parts.0, &mut parts.1),
        }
    }
}
