//! The cases of ATen's accessor tests, as Paddle has them.

use axten_accessor::{AccessorExt, AccessorMutExt};
use axten_tensor_core::{DType, Result, Tensor, TensorMut, TensorRef};

use crate::{counting, remote};

fn row_order(rows: usize, columns: usize) -> impl Iterator<Item = (usize, [usize; 2])> {
    (0..rows).flat_map(move |i| (0..columns).map(move |j| [i, j])).enumerate()
}

#[test]
fn a_matrix_reads_in_row_order() -> Result<()> {
    let x = counting([3, 4], DType::F32)?;
    let (a, packed) = (x.accessor::<f32, 2>()?, x.packed_accessor64::<f32, 2>()?);
    assert_eq!((a.size(0), a.size(1), a.stride(0), a.stride(1)), (3, 4, 4, 1));
    assert_eq!((packed.size(0), packed.size(1), packed.stride(0), packed.stride(-1)), (3, 4, 4, 1));
    for (value, [i, j]) in row_order(3, 4) {
        assert_eq!([a[[i, j]], a.at(i)[j], a.at(i).at(j)[[]], packed[[i, j]], packed.at(i)[j]], [value as f32; 5]);
    }
    Ok(())
}

#[test]
fn ones_read_as_one() -> Result<()> {
    let x = Tensor::ones([2, 3], DType::F32)?;
    assert_eq!(x.accessor::<f32, 2>()?.rows().flatten().collect::<Vec<_>>(), [&1.0; 6]);
    Ok(())
}

#[test]
fn rank_three() -> Result<()> {
    let x = counting([2, 3, 4], DType::F32)?;
    let a = x.accessor::<f32, 3>()?;
    assert_eq!([a.size(0), a.size(1), a.size(2)], [2, 3, 4]);
    assert_eq!([a[[0, 0, 0]], a[[0, 0, 3]], a[[1, 2, 3]], a.at(1).at(2)[3]], [0.0, 3.0, 23.0, 23.0]);
    Ok(())
}

#[test]
fn writes_show_through_the_data_pointer() -> Result<()> {
    let mut x = Tensor::zeros([2, 3], DType::F32)?;
    let mut a = x.accessor_mut::<f32, 2>()?;
    for (_, [i, j]) in row_order(2, 3) {
        a[[i, j]] = (3 * i) as f32;
        a.at_mut(i)[j] += j as f32;
    }
    // SAFETY: the tensor is six contiguous `f32`s on the host.
    assert_eq!(unsafe { x.data_ptr()?.cast::<[f32; 6]>().read() }, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
    Ok(())
}

#[test]
fn packed_with_32_bits() -> Result<()> {
    let x = counting([2, 3], DType::F32)?;
    let a = x.packed_accessor32::<f32, 2>()?;
    assert_eq!([a.stride(0), a.stride(1)], [3, 1]);
    assert_eq!([a[[0, 0]], a[[0, 2]], a[[1, 0]], a[[1, 2]]], [0.0, 2.0, 3.0, 5.0]);
    Ok(())
}

#[test]
fn packed_with_a_chosen_index() -> Result<()> {
    let x = counting([2, 3, 4], DType::F64)?;
    let a = x.generic_packed_accessor::<f64, 3, i16>()?;
    assert_eq!((a.strides(), a[[1, 2, 3]]), ([12, 4, 1], 23.0));
    let a = a.transpose(0, -1)?;
    assert_eq!((a.shape(), a.strides(), a[[3, 2, 1]]), ([4, 3, 2], [1, 4, 12], 23.0));
    Ok(())
}

#[test]
fn packed_integers() -> Result<()> {
    let x = counting([2, 5], DType::I32)?;
    let a = x.packed_accessor64::<i32, 2>()?;
    assert_eq!([a.size(0), a.size(1)], [2, 5]);
    assert!(row_order(2, 5).all(|(value, index)| a[index] == value as i32));
    Ok(())
}

#[test]
fn packed_on_a_device() -> Result<()> {
    let x = counting([3, 4], DType::F32)?.to_device(&remote::device())?;
    let a = x.packed_accessor64::<f32, 2>()?;
    assert_eq!((a.size(0), a.size(1), a.stride(0), a.stride(1)), (3, 4, 4, 1));
    assert_eq!(a.at(2).raw().data.addr(), remote::ADDRESS + 8 * size_of::<f32>());
    Ok(())
}

#[test]
fn borrowed_tensors_have_every_form() -> Result<()> {
    let mut data = [0u8; 6];
    let mut x = TensorMut::from_slice(&mut data, [6])?;
    x.accessor_mut::<u8, 1>()?[0] = 1;
    x.packed_accessor32_mut::<u8, 1>()?[1] = 2;
    x.packed_accessor64_mut::<u8, 1>()?[[2]] = 3;
    x.generic_packed_accessor_mut::<u8, 1, isize>()?[3] = 4;
    *x.accessor_mut::<u8, 1>()?.get_mut([4]).unwrap() = 5;
    // SAFETY: the indices are below 6.
    unsafe {
        let mut a = x.accessor_mut::<u8, 1>()?;
        a.set_unchecked([5], *a.get_unchecked([4]));
        *a.get_unchecked_mut([5]) += 1;
    }
    assert_eq!(x.accessor::<u8, 1>()?[5], 6);
    assert_eq!(TensorRef::from_slice(&data, [2, 3])?.accessor::<u8, 2>()?.as_slice(), Some(&[1, 2, 3, 4, 5, 6][..]));
    Ok(())
}

#[test]
fn rank_zero_is_one_row_of_one_element() -> Result<()> {
    let mut x = Tensor::scalar(true)?;
    x.accessor_mut::<bool, 0>()?[[]] = false;
    let a = x.accessor::<bool, 0>()?;
    assert_eq!(a.row_slices().unwrap().collect::<Vec<_>>(), [[false]]);
    assert!(!x.packed_accessor32::<bool, 0>()?[[]]);
    Ok(())
}
