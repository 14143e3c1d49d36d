//! Matrices in host memory, as addresses and strides.

use std::ops::Range;
use std::ptr::NonNull;

use axten_tensor_core::{DType, Layout, Result, TensorMut, TensorRef};

/// A matrix that borrows nothing. Whoever reads or writes through it vouches for its memory.
#[derive(Clone, Copy)]
pub(super) struct Matrix {
    pub data: NonNull<u8>,
    pub dtype: DType,
    pub shape: [usize; 2],
    /// In elements.
    pub strides: [isize; 2],
}

// SAFETY: it is only an address.
unsafe impl Sync for Matrix {}

impl Matrix {
    #[inline]
    pub fn transposed(self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], strides: [self.strides[1], self.strides[0]], ..self }
    }

    /// # Safety
    ///
    /// A matrix of this layout starts that many elements on, in the same tensor.
    #[inline]
    pub unsafe fn moved(self, elements: isize) -> Self {
        // SAFETY: the caller names an element.
        Self { data: unsafe { self.data.offset(elements * self.dtype.size() as isize) }, ..self }
    }

    /// # Safety
    ///
    /// Both ranges are within the shape, and neither is empty.
    #[inline]
    pub unsafe fn block(self, rows: &Range<usize>, columns: &Range<usize>) -> Self {
        let first = rows.start as isize * self.strides[0] + columns.start as isize * self.strides[1];
        // SAFETY: the caller names an element.
        Self { shape: [rows.len(), columns.len()], ..unsafe { self.moved(first) } }
    }

    /// The address of an element, for any index.
    #[inline(always)]
    pub fn at<T>(&self, row: usize, column: usize) -> *mut T {
        let [down, across] = self.strides;
        self.data.as_ptr().cast::<T>().wrapping_offset(row as isize * down).wrapping_offset(column as isize * across)
    }

    /// Whether neighbours in a row are closer together than those in a column.
    pub fn is_row_major(&self) -> bool {
        let [down, across] = self.strides.map(isize::unsigned_abs);
        self.shape[0] == 1 || self.shape[1] > 1 && across <= down
    }

    /// Copies `src` here, and converts it to this dtype.
    ///
    /// # Safety
    ///
    /// `src` may be read and this may be written, and they are apart.
    pub unsafe fn cast_from(self, src: Self) -> Result<()> {
        // SAFETY: the caller promises it, and the destination is not read.
        unsafe {
            let ((from, src_layout), (to, layout)) = (src.parts()?, self.parts()?);
            let src = TensorRef::from_raw_parts(from, src.dtype, src_layout)?;
            TensorMut::from_raw_parts(to, self.dtype, layout)?.into_write_only().cast_from(src)
        }
    }

    /// The lowest address, and the layout from there.
    unsafe fn parts(self) -> Result<(NonNull<u8>, Layout)> {
        let layout = Layout::strided(&self.shape, &self.strides)?;
        // SAFETY: that many elements before the first lies the lowest.
        Ok((unsafe { self.moved(-(layout.offset() as isize)) }.data, layout))
    }
}

/// Room for one block at a time, which grows to the largest.
#[derive(Default)]
pub(super) struct Buffer(Vec<f64>);

impl Buffer {
    /// An uninitialised matrix without gaps, which lasts until the next call.
    pub fn matrix(&mut self, dtype: DType, shape @ [rows, columns]: [usize; 2], row_major: bool) -> Matrix {
        self.0.reserve((rows * columns * dtype.size()).div_ceil(size_of::<f64>()));
        let data = NonNull::from(self.0.spare_capacity_mut()).cast();
        Matrix { data, dtype, shape, strides: if row_major { [columns as isize, 1] } else { [1, rows as isize] } }
    }
}
