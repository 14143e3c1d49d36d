//! A call as a batch of plain matrix products, for every backend.

use axten_tensor_core::{Layout, SmallVec};

/// One loop of a product: its length, and the strides along it of `a`, `b` and the output.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Axis {
    pub len: usize,
    pub strides: [isize; 3],
}

impl Axis {
    /// The stride of an axis of extent 1 may be any number, and this one passes for contiguous.
    pub const UNIT: Self = Self { len: 1, strides: [1; 3] };

    fn new(len: usize, strides: [isize; 3]) -> Self {
        if len == 1 { Self::UNIT } else { Self { len, strides } }
    }

    /// This axis and `inner` as one loop, if they can be.
    fn merged(self, inner: Self) -> Option<Self> {
        let continues = self.strides == inner.strides.map(|stride| stride.wrapping_mul(inner.len as isize));
        if inner.len == 1 { Some(self) } else { continues.then_some(Self { len: self.len * inner.len, ..inner }) }
    }
}

/// `out[batch, row, column]` is the sum over `depth` of `a[batch, row, depth] * b[batch, depth, column]`.
#[derive(Debug)]
pub(super) struct Plan {
    /// Innermost first.
    pub batch: SmallVec<Axis, 4>,
    pub rows: Axis,
    pub columns: Axis,
    pub depth: Axis,
}

impl Plan {
    /// The layouts have passed the shape rule, and none is empty.
    ///
    /// A batch axis along which one operand repeats becomes more rows or columns where strides allow,
    /// so that this operand is read once.
    pub fn new(a: &Layout, b: &Layout, out: &Layout) -> Self {
        let [mut a_axes, mut b_axes, mut out_axes] = [a, b, out].map(|layout| layout.axes().rev());
        let unit = (1, 0);
        let (columns, b_column, out_column) = match b.rank() {
            1 => (1, 0, 0),
            _ => {
                let ((len, stride), (_, out)) = (b_axes.next().unwrap_or(unit), out_axes.next().unwrap_or(unit));
                (len, stride, out)
            }
        };
        let ((depth, a_depth), (_, b_depth)) = (a_axes.next().unwrap_or(unit), b_axes.next().unwrap_or(unit));
        let (rows, a_row, out_row) = match a_axes.next() {
            Some((len, stride)) => (len, stride, out_axes.next().unwrap_or(unit).1),
            None => (1, 0, 0),
        };
        let mut plan = Self {
            batch: SmallVec::new(),
            rows: Axis::new(rows, [a_row, 0, out_row]),
            columns: Axis::new(columns, [0, b_column, out_column]),
            depth: Axis::new(depth, [a_depth, b_depth, 0]),
        };
        for (len, out) in out_axes {
            let [a, b] = [a_axes.next(), b_axes.next()].map(|axis| axis.filter(|axis| axis.0 > 1).unwrap_or(unit).1);
            if len > 1 {
                plan.add(Axis { len, strides: [a, b, out] });
            }
        }
        plan
    }

    fn add(&mut self, axis: Axis) {
        let [a, b, _] = axis.strides;
        let homes = [(b == 0).then_some(&mut self.rows), (a == 0).then_some(&mut self.columns), self.batch.last_mut()];
        for home in homes.into_iter().flatten() {
            if let Some(merged) = axis.merged(*home) {
                *home = merged;
                return;
            }
        }
        self.batch.push(axis);
    }

    /// The number of products.
    pub fn products(&self) -> usize {
        self.batch.iter().map(|axis| axis.len).product()
    }

    /// Where a product's matrices start in `a`, `b` and the output, in elements.
    #[inline]
    pub fn offsets(&self, mut product: usize) -> [isize; 3] {
        self.batch.iter().fold([0; 3], |offsets, axis| {
            let index = product % axis.len;
            product /= axis.len;
            std::array::from_fn(|side| offsets[side] + index as isize * axis.strides[side])
        })
    }
}
