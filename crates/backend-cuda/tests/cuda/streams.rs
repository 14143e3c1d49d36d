//! Streams, foreign memory and graphs.

use std::sync::{Arc, Mutex};

use axten_backend_cuda::{Graph, Stream, with_stream};
use axten_ops_reduce::SumExt;
use axten_tensor_core::{DType, Foreign, Layout, Result, Tensor};

/// Held by the tests that synchronize, since that takes the device's one report of a bad index.
pub static SYNCHRONIZING: Mutex<()> = Mutex::new(());

#[test]
fn reads_and_writes_on_three_streams_keep_their_order() -> Result<()> {
    let Some(gpu) = crate::gpu() else { return Ok(()) };
    let (reader, writer) = (Stream::new(&gpu)?, Stream::new(&gpu)?);
    let mut x = Tensor::zeros_on([64], DType::I32, &gpu)?;
    let mut copies = Vec::new();
    for value in 1..4 {
        with_stream(&writer, || x.fill(value))?;
        copies.push(with_stream(&reader, || x.copy())?);
    }
    drop(x);
    let reusing = with_stream(&writer, || Tensor::full_on([64], 9, DType::I32, &gpu))?;
    assert_eq!(reusing.to_vec::<i32>()?, [9; 64]);
    for (value, copy) in (1..).zip(copies) {
        assert_eq!(copy.to_vec::<i32>()?, [value; 64]);
    }
    Ok(())
}

#[test]
fn a_foreign_owner_outlives_the_work_on_its_memory() -> Result<()> {
    let _alone = SYNCHRONIZING.lock();
    let Some(gpu) = crate::gpu() else { return Ok(()) };
    let memory = Arc::new(Tensor::full_on([8], 5, DType::I32, &gpu)?);
    let (address, owner) = (memory.data_ptr()?, Box::new(Arc::clone(&memory)));
    let foreign = Foreign { address, bytes: 32, device: gpu.clone(), read_only: true, owner };
    // SAFETY: the owner keeps these bytes alive, and nothing writes them.
    let wrapped = unsafe { Tensor::from_foreign(foreign, DType::I32, Layout::contiguous(&[8])?)? };
    let (copy, watched) = (with_stream(&Stream::new(&gpu)?, || wrapped.copy())?, Arc::downgrade(&memory));
    drop((wrapped, memory));
    let _reusing = Tensor::zeros_on([8], DType::I32, &gpu)?;
    assert_eq!(copy.to_vec::<i32>()?, [5; 8]);
    // Another test's allocation may be releasing it at this moment.
    let released = |_| {
        std::thread::yield_now();
        gpu.synchronize().is_ok() && watched.strong_count() == 0
    };
    assert!((0..10_000).any(released));
    Ok(())
}

#[test]
fn a_graph_replays_on_new_values_and_keeps_its_memory() -> Result<()> {
    let Some(gpu) = crate::gpu() else { return Ok(()) };
    let mut x = Tensor::ones_on([20_000], DType::I32, &gpu)?;
    let mut total = x.sum(.., false)?;
    let mut graph = Graph::capture(&gpu, || x.flip([0])?.copy()?.sum_into(.., false, total.view_mut()?))?;
    x.fill(2)?;
    assert_eq!(total.item::<i64>()?, 20_000, "capturing runs nothing");
    graph.launch()?;
    assert_eq!(total.item::<i64>()?, 40_000);

    x.fill(3)?;
    drop(x);
    let _reusing = Tensor::zeros_on([20_000], DType::I32, &gpu)?;
    with_stream(&Stream::new(&gpu)?, || graph.launch())?;
    assert_eq!(total.item::<i64>()?, 60_000);
    Ok(())
}

#[test]
fn waiting_in_a_capture_is_an_error_that_spoils_nothing() -> Result<()> {
    let Some(gpu) = crate::gpu() else { return Ok(()) };
    let (x, on_cpu) = (Tensor::ones_on([2], DType::U8, &gpu)?, Tensor::ones([2], DType::U8)?);
    let waits: [&dyn Fn() -> Result<()>; 3] =
        [&|| x.to_vec::<u8>().map(drop), &|| on_cpu.to_device(&gpu).map(drop), &|| gpu.synchronize()];
    for wait in waits {
        let error = Graph::capture(&gpu, wait).unwrap_err().to_string();
        assert!(error.contains("while a graph is being captured"), "{error}");
    }
    assert_eq!(x.to_vec::<u8>()?, [1, 1]);
    Ok(())
}
