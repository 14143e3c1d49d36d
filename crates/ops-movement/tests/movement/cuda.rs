//! The index ops on CUDA that do not wait. A device reports a bad index to whoever waits next, so this is one test.

use std::io::Write;

use axten_backend_cuda::Graph;
use axten_ops_movement::*;
use axten_tensor_core::{DType, Device, ErrorKind, Result, Tensor};

#[test]
fn deferred_checks_work_in_a_graph_and_stay_in_bounds() -> Result<()> {
    let gpu: Device = match "cuda:0".parse() {
        Err(error) if std::env::var_os("AXTEN_REQUIRE_CUDA").is_none() => {
            return Ok(writeln!(std::io::stderr(), "skipped the deferred index checks: {error}")?);
        }
        found => found?,
    };
    // So many indices that the write needs its pass of claims, which must start afresh at each launch.
    let mut indices = Tensor::zeros_on([40], DType::I64, &gpu)?;
    let source = Tensor::arange(41, DType::I32)?.narrow(0, 1, 40)?.to_device(&gpu)?;
    let (mut table, mut read) = (Tensor::zeros_on([3], DType::I32, &gpu)?, source.copy()?);
    let step = |table: &mut Tensor, indices: &Tensor, read: &mut Tensor| {
        table.index_copy_in_place(indices, &source, 0)?;
        table.gather_into(indices, 0, read.view_mut()?)
    };
    step(&mut table, &indices, &mut read)?;
    let Err(refused) = Graph::capture(&gpu, || step(&mut table, &indices, &mut read)) else { panic!("it waits") };
    assert!(refused.to_string().contains("defer_index_checks"), "{refused}");

    let mut graph = Graph::capture(&gpu, || defer_index_checks(|| step(&mut table, &indices, &mut read)))?;
    graph.launch()?;
    gpu.synchronize()?;
    assert_eq!((table.to_vec::<i32>()?, read.to_vec::<i32>()?), (vec![40, 0, 0], vec![40; 40]));

    indices.write_at(38, &[1i64 << 40, -1])?;
    graph.launch()?;
    let error = gpu.synchronize().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Index);
    assert!(error.to_string().contains("index 1099511627776 at position 38"), "{error}");
    assert_eq!(table.to_vec::<i32>()?, [38, 0, 40]);
    assert_eq!(read.to_vec::<i32>()?[37..], [38, 0, 40]);

    let nothing = defer_index_checks(|| Tensor::zeros_on([0], DType::U8, &gpu)?.index_select(&indices, 0))?;
    assert_eq!(gpu.synchronize().unwrap_err().kind(), ErrorKind::Index);
    assert_eq!(nothing.to_vec::<u8>()?, [0; 40]);
    gpu.synchronize()
}
