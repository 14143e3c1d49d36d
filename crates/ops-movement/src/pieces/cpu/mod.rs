//! Pieces on the CPU. The copy engine takes one at a time, and would have to store each few bytes of a thin one
//! on their own. So thin pieces are put together first: by shuffles if they are few, and by a transpose if they are
//! many.

mod rows;
mod slabs;
mod staged;

use axten_backend_cpu::weave::Weave;
use axten_tensor_core::{Result, Tensor, TensorRef};
use rows::Rows;
use slabs::Slabs;

use super::Pieces;

/// How an output was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Whole,
    Slabs,
    Woven,
    Staged,
}

/// Writes all of the output, which nothing else reaches.
pub(super) fn write(pieces: Pieces<'_>) -> Result<Method> {
    let Some(rows) = Rows::of(&pieces) else { return one_by_one(&pieces) };
    // Thin pieces are read in the output's order. For an input that lies in another, that is worth a pass of its own.
    let is_disorderly = |input: &TensorRef<'_>| rows.is_thin && !rows.suits(input, pieces.out.numel());
    if !pieces.inputs.iter().any(is_disorderly) {
        return by_rows(&pieces, &rows);
    }
    let copy = |input| is_disorderly(input).then(|| input.copy()).transpose();
    let copies: Vec<Option<Tensor>> = pieces.inputs.iter().map(copy).collect::<Result<_>>()?;
    let both = copies.iter().zip(pieces.inputs);
    let inputs: Vec<_> = both.map(|(copy, input)| copy.as_ref().map_or_else(|| input.clone(), Tensor::view)).collect();
    by_rows(&Pieces { inputs: &inputs, ..pieces }, &rows)
}

fn by_rows(pieces: &Pieces<'_>, rows: &Rows) -> Result<Method> {
    let (weave, is_staged) = (&mut Weave::default(), staged::suits(pieces, rows.bytes));
    // SAFETY: each slab is given out once, and no two share an element.
    unsafe {
        if rows.set(pieces, weave, is_staged)? {
            Slabs::of(pieces, slabs::WOVEN, rows.inner).write(&|slab| rows.write(pieces, weave, slab))?;
            Ok(Method::Woven)
        } else if is_staged {
            Slabs::of(pieces, staged::SCRATCH, usize::MAX).write(&|slab| staged::write(pieces, slab))?;
            Ok(Method::Staged)
        } else {
            one_by_one(pieces)
        }
    }
}

fn one_by_one(pieces: &Pieces<'_>) -> Result<Method> {
    // SAFETY: as in `by_rows`.
    unsafe {
        if slabs::are_worth_it(pieces) {
            Slabs::of(pieces, slabs::COPIED, usize::MAX).write(&|slab| pieces.write(slab)).map(|()| Method::Slabs)
        } else {
            pieces.write(&pieces.whole()).map(|()| Method::Whole)
        }
    }
}

#[cfg(test)]
mod tests {
    use axten_tensor_core::{DType, Device};

    use super::super::{Source, Span};
    use super::*;

    /// Which method takes a cat of `count` inputs of `shape` on their second axis.
    fn method(count: usize, [rows, len]: [usize; 2]) -> Result<Option<Method>> {
        let (x, mut taken) = (Tensor::zeros([rows, len], DType::U8)?, None);
        let inputs = vec![x.view(); count];
        // SAFETY: the spans cover the second axis, each with all of one input.
        unsafe {
            Tensor::build([rows, count * len], DType::U8, &Device::cpu()?, |out| {
                let mut pieces = Pieces::new(&inputs, &out);
                pieces.cut(
                    1,
                    (0..count).map(|nth| Span { source: Source::Input(nth), ..Span::new(nth * len, len, 0, 1) }),
                );
                write(pieces).map(|method| taken = Some(method))
            })?
        };
        Ok(taken)
    }

    #[test]
    fn each_method_is_taken() -> Result<()> {
        assert_eq!([method(3, [3001, 1])?, method(2, [3001, 12])?], [Some(Method::Woven); 2]);
        assert_eq!([method(40, [3001, 1])?, method(1000, [1001, 3])?], [Some(Method::Staged); 2]);
        assert_eq!(method(2, [3001, 200])?, Some(Method::Slabs));
        assert_eq!([method(2, [30, 1])?, method(2, [2, 1 << 20])?], [Some(Method::Whole); 2]);
        Ok(())
    }
}
