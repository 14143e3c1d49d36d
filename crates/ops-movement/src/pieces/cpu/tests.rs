//! Which method takes which pieces. The crate's other tests check what they write.

use axten_tensor_core::{DType, Device, Result, Tensor};

use super::{Method, write};
use crate::pieces::{Pieces, Source, Span};

/// Which method takes a cat of `count` times the bytes `x` on their second axis, into every `step`th byte.
fn joining(count: usize, x: &Tensor, step: isize) -> Result<Option<Method>> {
    let (&[rows, len], view, mut taken) = (x.shape(), x.view(), None) else { return Ok(None) };
    let inputs = vec![&view; count];
    // SAFETY: the spans cover the second axis, each with all of one input. The tensor is dropped unread.
    unsafe {
        Tensor::build([rows, count * len, step as usize], DType::U8, &Device::cpu()?, |out| {
            let out = out.select(2, 0)?;
            let mut pieces = Pieces::new(&inputs, &out);
            pieces.cut(1, (0..count).map(|nth| Span { source: Source::Input(nth), ..Span::new(nth * len, len, 0, 1) }));
            write(&pieces).map(|method| taken = Some(method))
        })?
    };
    Ok(taken)
}

#[test]
fn each_method_is_taken() -> Result<()> {
    let bytes = |shape: [usize; 2]| Tensor::zeros(shape, DType::U8);
    let cases = [
        (2, bytes([30, 1])?, 1, Method::Apart),
        (40, bytes([1, 2000])?, 1, Method::Apart),
        (2, bytes([900, 900])?.transpose(0, 1)?, 1, Method::Apart),
        (3, bytes([30_001, 1])?, 1, Method::Weave),
        (2, bytes([30_001, 5])?, 1, Method::Weave),
        (40, bytes([3001, 1])?, 1, Method::Strokes),
        (1000, bytes([1001, 3])?, 1, Method::Strokes),
        (2, bytes([3001, 200])?, 1, Method::Strokes),
        (2, bytes([2, 1 << 20])?, 1, Method::Strokes),
        (30, bytes([90_003, 1])?.as_strided([30_001, 1], [3, 1], 0)?, 1, Method::Tidied),
        (3, bytes([100_001, 1])?, 2, Method::Buffered),
    ];
    for (count, x, step, method) in cases {
        assert_eq!(joining(count, &x, step)?, Some(method), "{count} of {:?}", x.layout());
    }
    Ok(())
}
