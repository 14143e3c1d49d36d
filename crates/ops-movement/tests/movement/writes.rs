//! Writes by index on the CPU.

use axten_ops_movement::*;
use axten_tensor_core::{DType, ErrorKind, Result, Tensor};

#[test]
fn the_last_of_equal_indices_wins_on_any_number_of_threads() -> Result<()> {
    for (count, extent, width) in [(100_000, 5000, 1), (20_000, 999, 5), (4000, 333, 40), (300, 70, 1000)] {
        let mut rng = fastrand::Rng::with_seed(count as u64);
        let indices: Vec<i32> = (0..count).map(|_| rng.i32(0..extent as i32)).collect();
        let mut expected = vec![0; extent * width];
        for (turn, &index) in indices.iter().enumerate() {
            (0..width).for_each(|column| expected[index as usize * width + column] = (turn * width + column) as i32);
        }
        let (indices, x) = (Tensor::from_vec(indices, [count])?, Tensor::zeros([extent, width], DType::I32)?);
        let source = Tensor::arange(count * width, DType::I32)?.reshape([count, width])?;
        let for_each_element = indices.unsqueeze(1)?.broadcast_to([count, width])?.contiguous()?;
        for threads in [1, 2, 3, 7] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let results =
                pool.install(|| [x.index_copy(&indices, &source, 0), x.scatter(&for_each_element, &source, 0)]);
            for result in results {
                assert!(result?.as_slice::<i32>()? == expected, "{count} rows of {width} on {threads} threads");
            }
        }
    }
    Ok(())
}

#[test]
fn the_first_bad_index_is_reported_on_any_thread() -> Result<()> {
    let mut indices = vec![0i64; 300_000];
    (indices[200_001], indices[299_999]) = (-8, 7);
    let (indices, mut x) = (Tensor::from_vec(indices, [3, 100_000])?, Tensor::zeros([3, 7], DType::U8)?);
    let ones = Tensor::scalar(1u8)?.broadcast_to(indices.shape())?;
    for error in [x.gather(&indices, 1).unwrap_err(), x.scatter_in_place(&indices, &ones, 1).unwrap_err()] {
        assert!(error.to_string().contains("index -8 at position [2, 1] is out of range for extent 7"), "{error}");
    }
    assert_eq!(x.to_vec::<u8>()?, [0; 21]);
    Ok(())
}

#[test]
fn a_write_in_place_needs_sole_ownership_and_works_through_a_view() -> Result<()> {
    let mut cache = Tensor::zeros([2, 3], DType::I32)?;
    let (step, value) = (Tensor::scalar(-1i32)?, Tensor::scalar(5i32)?);
    let error = cache.select(0, 1)?.index_copy_in_place(&step, &value, 0).unwrap_err();
    assert_eq!((error.kind(), error.op()), (ErrorKind::NotWritable, Some("index_copy_in_place")));
    cache.view_mut()?.select(0, 1)?.index_copy_in_place(&step, &value, 0)?;
    assert_eq!(cache.to_vec::<i32>()?, [0, 0, 0, 0, 0, 5]);
    Ok(())
}

#[test]
fn broadcast_indices_are_checked_once() -> Result<()> {
    let (x, indices) = (Tensor::zeros([3, 0], DType::U8)?, Tensor::scalar(2i32)?.broadcast_to([1 << 30, 1 << 30])?);
    assert_eq!(x.index_select(&indices, 0)?.shape(), [1 << 30, 1 << 30, 0]);
    Ok(())
}
