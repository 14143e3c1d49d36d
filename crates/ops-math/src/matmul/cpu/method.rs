//! Which kernel suits a product.

use axten_tensor_core::DType;

use super::matrix::Matrix;

/// The most rows whose sums fit the registers together, which the streaming kernels take in one pass.
pub(super) const GROUP: usize = 4;

/// With more rows than this to share it, the cost of packing `b` is small however it is done.
const SHARED: usize = 256;

/// From this depth, what is done once for each output costs little beside the sum.
const DEEP: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    /// [`few::dots`](super::few::dots).
    Dots,
    /// [`few::sums`](super::few::sums).
    Sums,
    /// [`panels::panels`](super::panels::panels).
    Panels,
    /// [`many::gemm`](super::many::gemm), which packs `b` and reads `a` where it lies.
    Library,
}

impl Method {
    /// The method, and whether it is to be given the transposed product.
    pub fn choose([a, b, out]: [Matrix; 3], wide: DType) -> (Self, bool) {
        let ([rows, columns], depth) = (out.shape, a.shape[1]);
        // The library needs a vector's worth of columns, unless the sums are too short for vectors too.
        let is_narrow = columns < 2 * GROUP && (depth >= 2 * GROUP || a.strides[0] == 1);
        let mirrored = (is_narrow && rows > columns.max(GROUP)).then(|| Self::streaming(columns, a.transposed()));
        if let Some(method) = mirrored.flatten() {
            return (method, true);
        }
        if let Some(method) = Self::streaming(rows, b) {
            return (method, false);
        }
        // The library takes no half floats. It is slow where it must transpose `b` to pack it, or `b` is narrow.
        let is_mirrored = b.dtype == wide && !out.is_row_major();
        let [b, out] = if is_mirrored { [a, out].map(Matrix::transposed) } else { [b, out] };
        let is_slow = b.dtype != wide || b.strides[1] != 1 && out.shape[0] <= SHARED || out.shape[1] < 4 * GROUP;
        (if is_slow { Self::Panels } else { Self::Library }, is_mirrored)
    }

    /// The kernel that streams `b` past so many rows, if that beats packing it.
    fn streaming(rows: usize, b: Matrix) -> Option<Self> {
        let [depth, columns] = b.shape;
        match b.strides {
            [1, across] if across != 1 || depth >= columns => {
                (rows <= if depth >= DEEP { 5 * GROUP } else { 2 * GROUP }).then_some(Self::Dots)
            }
            [_, 1] => (rows <= 2 * GROUP).then_some(Self::Sums),
            _ => None,
        }
    }
}
