//! The same values as on the CPU.

use std::env;

use anyhow::Result;
use axten::prelude::*;
use axten_conformance::{Size, Suite};

use crate::support::gpu;

#[test]
fn the_suite_passes() -> Result<()> {
    let gpu = gpu!();
    let size = env::var("AXTEN_SUITE_SIZE").map_or(Ok(Size::Standard), |size| size.parse())?;
    let filter = env::var("AXTEN_SUITE_FILTER").unwrap_or_default();
    Suite::new().size(size).filter(filter).check(&*gpu);
    Ok(())
}

/// Several tiles along each axis, with and without ragged edges, and sums that need several blocks.
#[test]
fn shared_memory_kernels_agree_with_the_cpu() -> Result<()> {
    let gpu = gpu!();
    for [rows, columns] in [[256, 144], [131, 197], [3, 4100]] {
        let numbers = Tensor::arange(rows * columns, DType::I64)?.reshape([rows, columns])?;
        for dtype in [DType::U8, DType::I16, DType::I32, DType::I64, DType::Complex128] {
            let x = numbers.to_dtype(dtype)?;
            let y = x.to_device(&gpu)?.permute([1, 0])?.contiguous()?;
            assert!(y.to_bytes()? == x.permute([1, 0])?.to_bytes()?, "transposing {dtype} {rows} by {columns}");
        }
        for axes in [&[0][..], &[1], &[0, 1]] {
            let sums = numbers.to_device(&gpu)?.sum(axes, false)?;
            assert_eq!(sums.to_vec::<i64>()?, numbers.sum(axes, false)?.to_vec::<i64>()?, "{rows} {columns} {axes:?}");
        }
    }
    Ok(())
}

#[test]
fn a_transfer_of_several_staging_buffers_arrives_whole() -> Result<()> {
    let gpu = gpu!();
    let values: Vec<u32> = (0..(7 << 18) + 3).collect();
    assert!(Tensor::from_slice(&values, [values.len()])?.to_device(&gpu)?.to_vec::<u32>()? == values);
    Ok(())
}

#[test]
fn a_packed_accessor_describes_a_device_tensor() -> Result<()> {
    let gpu = gpu!();
    let x = Tensor::arange(12, DType::F32)?.reshape([3, 4])?.to_device(&gpu)?;
    let packed = x.packed_accessor64::<f32, 2>()?;
    assert_eq!([packed.size(0), packed.size(1), packed.stride(0), packed.stride(1)], [3, 4, 4, 1]);
    assert!(x.accessor::<f32, 2>().is_err());
    Ok(())
}
