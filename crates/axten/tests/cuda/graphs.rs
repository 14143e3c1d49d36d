//! Capturing calls in a graph, and what is refused meanwhile.

use std::{ptr, thread};

use anyhow::Result;
use axten::ErrorKind;
use axten::cuda::{Graph, Stream, pool, with_stream};
use axten::prelude::*;

use crate::support::{Handle, assert_fails, counting, driver, gpu, users_stream};

#[test]
fn each_launch_reads_the_input_as_it_is_then() -> Result<()> {
    let gpu = gpu!();
    let (mut x, mut y) = (counting(3, &gpu)?, Tensor::zeros_on([6], DType::F32, &gpu)?);
    x.tile_into([2], y.view_mut()?)?;
    y.fill(-1.0)?;

    let mut graph = Graph::capture(&gpu, || x.tile_into([2], y.view_mut()?))?;
    assert_eq!(y.to_vec::<f32>()?, [-1.0; 6], "capturing runs nothing");
    graph.launch()?;
    assert_eq!(y.to_vec::<f32>()?, [0.0, 1.0, 2.0].repeat(2));

    x.fill(5.0)?;
    drop(x);
    with_stream(&Stream::new(&gpu)?, || graph.launch())?;
    drop(graph);
    assert_eq!(y.to_vec::<f32>()?, [5.0; 6]);
    Ok(())
}

#[test]
fn a_graph_keeps_the_tensors_that_were_made_in_it() -> Result<()> {
    let gpu = gpu!();
    let (mut x, mut total) = (counting(4, &gpu)?, None);
    let chain = |x: &Tensor| x.tile([20_000])?.sum([0], false);
    chain(&x)?;
    let mut graph = Graph::capture(&gpu, || chain(&x).map(|sum| total = Some(sum)))?;
    let total = total.expect("the body ran");
    for value in [1.0, 2.0] {
        x.fill(value)?;
        graph.launch()?;
        assert_eq!(total.to_vec::<f32>()?, [80_000.0 * value]);
    }
    Ok(())
}

#[test]
fn a_call_that_waits_is_an_error_that_spoils_nothing() -> Result<()> {
    let gpu = gpu!();
    let (x, mut y, host) = (counting(2, &gpu)?, counting(4, &gpu)?, Tensor::arange(2, DType::F32)?);
    let counts = Tensor::from_vec(vec![2i64], [1])?.to_device(&gpu)?;
    x.tile([2])?;
    let mut graph = Graph::capture(&gpu, || {
        for result in [
            x.to_vec::<f32>().map(drop),
            host.to_device(&gpu).map(drop),
            x.tile(&counts).map(drop),
            gpu.synchronize(),
            Stream::current(&gpu)?.synchronize(),
            pool::trim(&gpu),
        ] {
            assert_fails(result, ErrorKind::Device, &["captured"]);
        }
        x.tile_into([2], y.view_mut()?)
    })?;
    graph.launch()?;
    assert_eq!(y.to_vec::<f32>()?, [0.0, 1.0, 0.0, 1.0]);

    assert_fails(Graph::capture(&gpu, || gpu.synchronize()), ErrorKind::Device, &["captured"]);
    Ok(gpu.synchronize()?)
}

#[test]
fn other_threads_work_during_a_capture() -> Result<()> {
    let gpu = gpu!();
    let gpu: &Device = &gpu;
    let (x, mut y) = (counting(2, gpu)?, counting(4, gpu)?);
    x.tile([2])?;
    let mut graph = Graph::capture(gpu, || {
        x.tile_into([2], y.view_mut()?)?;
        let other = || gpu.synchronize().and_then(|()| x.tile([2])?.to_vec::<f32>());
        assert_eq!(thread::scope(|scope| scope.spawn(other).join()).unwrap()?, [0.0, 1.0, 0.0, 1.0]);
        Ok(())
    })?;
    graph.launch()?;
    assert_eq!(y.to_vec::<f32>()?, [0.0, 1.0, 0.0, 1.0]);
    Ok(())
}

#[test]
fn a_user_captures_a_warmed_up_call_on_their_own_stream() -> Result<()> {
    /// The strictest, and the one that most programs use.
    const GLOBAL_MODE: u32 = 0;
    let gpu = gpu!();
    let stream = users_stream(&gpu, Box::new(()))?;
    let (mut x, mut y, doomed) = (counting(3, &gpu)?, counting(6, &gpu)?, counting(70_000, &gpu)?);
    let (raw, mut graph, mut executable) = (stream.as_raw(), ptr::null_mut(), ptr::null_mut());
    with_stream(&stream, || {
        x.tile_into([2], y.view_mut()?)?;
        doomed.copy()?;
        // SAFETY: the types are those of `cuda.h`, and the tensors outlive the launch.
        unsafe {
            driver!(cuStreamBeginCapture_v2(raw => Handle, GLOBAL_MODE => u32));
            x.tile_into([2], y.view_mut()?)?;
            assert_fails(x.to_vec::<f32>(), ErrorKind::Device, &["captured"]);
            assert_fails(x.tile([2]), ErrorKind::Device, &["`_into`"]);
            drop(doomed);
            let device: &Device = &gpu;
            let elsewhere = thread::scope(|scope| {
                scope
                    .spawn(|| counting(70_000, device)?.max(.., false)?.item::<f32>().map_err(anyhow::Error::from))
                    .join()
            });
            assert_eq!(elsewhere.expect("no panic")?, 69_999.0);
            driver!(cuStreamEndCapture(raw => Handle, &mut graph => &mut Handle));
            driver!(cuGraphInstantiateWithFlags(&mut executable => &mut Handle, graph => Handle, 0 => u64));
            x.fill(8.0)?;
            driver!(cuGraphLaunch(executable => Handle, raw => Handle));
            driver!(cuGraphExecDestroy(executable => Handle));
            driver!(cuGraphDestroy(graph => Handle));
        }
        assert_eq!(y.to_vec::<f32>()?, [8.0; 6]);
        Ok(())
    })
}
