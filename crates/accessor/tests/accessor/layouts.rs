//! Every way to walk an accessor, on random layouts, against the tensor's own views.

use std::collections::HashSet;

use axten_accessor::{Accessor, AccessorExt, AccessorMut, AccessorMutExt, lockstep};
use axten_tensor_core::{DType, Result, Tensor};
use fastrand::Rng;

use crate::counting;

/// Any strides, in storage whose values are their own offsets. Those that reach nothing are wild.
fn layouts() -> impl Iterator<Item = Tensor> {
    let mut rng = Rng::with_seed(3);
    (0..2000).map(move |_| {
        let shape = [(); 3].map(|()| rng.usize(0..5));
        let mut strides = match rng.bool() {
            true => [shape[1] * shape[2] + rng.usize(0..2), shape[2], 1].map(|stride| stride as isize),
            false => [(); 3].map(|()| rng.isize(-20..=20)),
        };
        for (stride, size) in strides.iter_mut().zip(shape) {
            if size == 1 || shape.contains(&0) {
                *stride = [*stride, isize::MIN, isize::MAX][rng.usize(0..3)];
            }
        }
        counting([400], DType::I32).unwrap().as_strided(shape, strides, 200).unwrap()
    })
}

fn values<const N: usize>(a: Accessor<'_, i32, N>) -> Vec<i32> {
    a.rows().flatten().copied().collect()
}

#[test]
fn every_walk_gives_the_tensors_values() -> Result<()> {
    for x in layouts() {
        let (a, packed, expected) = (x.accessor::<i32, 3>()?, x.packed_accessor32::<i32, 3>()?, x.to_vec::<i32>()?);
        let [p, q, r] = a.shape();
        for (flat, value) in expected.iter().enumerate() {
            let index = [flat / r / q, flat / r % q, flat % r];
            assert_eq!([&a[index], &packed[index], a.get(index).unwrap()], [value; 3], "{x:?}");
        }
        assert_eq!((a.rows().len(), values(a)), (p * q, expected.clone()), "{x:?}");
        assert!(a.rows().rev().flat_map(|row| row.iter().rev()).eq(expected.iter().rev()), "{x:?}");

        let (dense, mut paired) = (x.copy()?, Vec::new());
        for (row, dense) in a.rows().zip(dense.accessor::<i32, 3>()?.rows()) {
            lockstep((row, dense))?.for_each(|(a, b)| assert_eq!(a, b, "{x:?}"));
            lockstep((dense, row, row))?.for_each(|(a, b, c)| paired.push(a + b - c));
        }
        assert_eq!(paired, expected, "{x:?}");

        assert_eq!(a.as_slice(), x.is_contiguous().then_some(&expected[..]), "{x:?}");
        let slices = a.row_slices().map(|rows| rows.flatten().copied().collect());
        assert_eq!(slices, (p * q == 0 || r <= 1 || a.stride(2) == 1).then_some(expected), "{x:?}");
    }
    Ok(())
}

#[test]
fn every_view_is_the_tensors_view() -> Result<()> {
    for (case, x) in layouts().enumerate() {
        let (a, axis) = (x.accessor::<i32, 3>()?, case % 3);
        let size = a.size(axis);
        assert_eq!(values(a.transpose(axis, 0)?), x.transpose(axis, 0)?.to_vec::<i32>()?, "{x:?}");

        assert_eq!(a.axis_iter(axis)?.len(), size);
        for (index, part) in a.axis_iter(axis)?.enumerate().rev() {
            assert_eq!(values(part), x.select(axis, index)?.to_vec::<i32>()?, "{x:?}");
            assert_eq!(values(a.axis_iter(axis)?.nth(index).unwrap()), values(part));
        }
        for index in 0..=size {
            let ((before, after), expected) = (a.split_at(axis, index)?, x.split_at(axis, index)?);
            assert_eq!((values(before), values(after)), (expected.0.to_vec()?, expected.1.to_vec()?), "{x:?}");
            assert_eq!(a.narrow(axis, index, size - index)?.as_slice(), expected.1.as_slice().ok(), "{x:?}");
        }
        for len in [1, 3, usize::MAX] {
            let parts = (0..size).step_by(len).map(|start| x.narrow(axis, start, len.min(size - start))?.to_vec());
            let expected: Vec<Vec<i32>> = parts.collect::<Result<_>>()?;
            assert_eq!(a.chunks(axis, len)?.map(values).collect::<Vec<_>>(), expected, "{x:?}");
        }
    }
    Ok(())
}

/// Holds a mutable reference to every element of `parts` at once, and counts them. None may come twice.
fn distinct<'a, const N: usize>(parts: impl IntoIterator<Item = AccessorMut<'a, i32, N>>) -> usize {
    let elements: Vec<&mut i32> = parts.into_iter().flat_map(|part| part.rows()).flatten().collect();
    assert_eq!(elements.iter().map(|element| &raw const **element).collect::<HashSet<_>>().len(), elements.len());
    elements.len()
}

#[test]
fn mutable_parts_never_share_an_element() -> Result<()> {
    let (mut granted, mut refused) = (0, 0);
    for (case, mut x) in layouts().enumerate() {
        let (numel, axis) = (x.numel(), case % 3);
        let Ok(mut a) = x.accessor_mut::<i32, 3>() else {
            refused += 1;
            continue;
        };
        granted += 1;
        let middle = a.size(axis) / 2;
        assert_eq!(distinct(<[_; 2]>::from(a.reborrow().split_at(axis, middle)?)), numel);
        assert_eq!(distinct(a.reborrow().chunks(axis, 2)?), numel);
        assert_eq!(distinct(a.reborrow().axis_iter(axis)?), numel);

        let mut rows = a.reborrow().rows();
        let ends = [rows.next(), rows.next_back(), rows.next()];
        assert_eq!(distinct(ends.into_iter().flatten().chain(rows)), numel);
    }
    assert!(granted > 100 && refused > 100, "{granted} granted and {refused} refused");
    Ok(())
}

#[test]
fn writes_touch_only_its_own_elements() -> Result<()> {
    for mut x in layouts().filter(Tensor::is_writable) {
        let own = x.to_vec::<i32>()?;
        let source = counting(x.accessor::<i32, 3>()?.shape(), DType::I32)?;
        x.accessor_mut()?.copy_from(source.accessor::<i32, 3>()?)?;
        assert_eq!(x, source);
        x.accessor_mut::<i32, 3>()?.fill(-1);
        let expected: Vec<i32> = (0..400).map(|offset| if own.contains(&offset) { -1 } else { offset }).collect();
        assert_eq!(x.as_strided([400], [1], 0)?.to_vec::<i32>()?, expected, "{x:?}");
    }
    Ok(())
}

#[test]
fn chunks_go_to_other_threads() -> Result<()> {
    let mut x = Tensor::zeros([2, 5], DType::U8)?;
    let chunks = x.accessor_mut::<u8, 2>()?.chunks(1, 2)?;
    rayon::scope(|scope| chunks.zip(1..).for_each(|(mut chunk, value)| scope.spawn(move |_| chunk.fill(value))));
    assert_eq!(x.to_vec::<u8>()?, [1, 1, 2, 2, 3, 1, 1, 2, 2, 3]);
    Ok(())
}
