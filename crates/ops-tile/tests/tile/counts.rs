//! Where counts come from, inference without data, and what is refused.

use axten_ops_tile::{Repeats, TileExt, TileOp};
use axten_tensor_core::DType::*;
use axten_tensor_core::ErrorKind::{self, *};
use axten_tensor_core::{Attr, Attrs, Count, Meta, Result, Tensor};

use crate::support::Table;

fn counts(values: &[i64]) -> Result<Tensor> {
    Tensor::from_slice(values, [values.len()])
}

#[test]
fn the_first_source_that_is_present_wins() -> Result<()> {
    let mut table = Table::default();
    let x = Tensor::zeros([2, 3], F32)?;
    let tensor = Some(Attr::from(counts(&[2, 9, 4])?.to_dtype(I32)?.slice(0, .., -2)?));
    let list = vec![counts(&[5])?.into(), 6.into()];
    let rows: [(_, _, _, &[usize]); _] = [
        (tensor.clone(), list.clone(), vec![7], &[8, 6]),
        (tensor, vec![1.5.into()], vec![-1], &[8, 6]),
        (Some(counts(&[])?.into()), list.clone(), vec![7], &[2, 3]),
        (None, list, vec![7, 7, 7], &[10, 18]),
        (None, vec![], vec![7], &[2, 21]),
    ];
    for (tensor, list, plain, shape) in rows {
        let repeats = Repeats { tensor, list, plain };
        table.equal(x.tile(&repeats)?.shape(), shape);
        let by_name = TileOp::op().call(&[&x], &Attrs::new().with("repeats", repeats))?;
        table.equal(by_name[0].downcast_ref::<Tensor>()?.shape(), shape);
    }
    Ok(())
}

#[test]
fn inference_without_data() -> Result<()> {
    let mut table = Table::default();
    let meta = |shape: &[i64]| Meta::from_signed(shape, I64);
    let (x, one) = (meta(&[-1, 0, 3])?, meta(&[1])?);
    table.equal(TileOp::infer(&x, [2, 2, 2])?.to_signed(), [-1, 0, 6]);
    table.equal(TileOp::infer(&x, [0, 1, 1])?.to_signed(), [0, 0, 3]);
    table.equal(TileOp::infer(&x, &one)?.to_signed(), [-1, 0, -1]);
    table.equal(TileOp::infer(&x, &meta(&[4])?)?.to_signed(), [-1, -1, 0, -1]);
    table.equal(TileOp::infer(meta(&[2, 3])?, [Count::from(&one), 2.into()])?.to_signed(), [-1, 6]);
    table.fails(TileOp::infer(&x, &meta(&[-1])?), Shape, &["number of counts"]);
    table.fails(TileOp::infer(&x, [Count::from(&one), (-1).into()]), Argument, &["entry 1", "negative"]);
    table.fails(Tensor::zeros([1], I64)?.tile(&one), Argument, &["repeats", "no data"]);
    Ok(())
}

#[test]
fn a_prepared_call_follows_counts_in_a_tensor() -> Result<()> {
    let (x, mut repeats, mut tile) = (counts(&[1, 2])?, counts(&[2])?, TileOp::prepare());
    assert_eq!(tile.call(&x, &repeats)?.shape(), [4]);
    repeats.fill(3)?;
    assert_eq!(tile.call(&x, &repeats)?.shape(), [6]);
    Ok(())
}

#[test]
fn faults_of_other_libraries() -> Result<()> {
    let mut table = Table::default();
    table.equal(Tensor::ones([2, 2], F32)?.tile([0, 2])?.shape(), [0, 4]);
    table.equal(Tensor::ones([0, 5], F32)?.tile([1, 0])?.shape(), [0, 0]);
    table.fails(Tensor::ones([1, 1, 1], F32)?.tile([100_000_000; 3]), Overflow, &["tile", "overflows"]);
    let x = counts(&[1, 2])?;
    x.tile([1])?.fill(0)?;
    table.equal(x.to_vec::<i64>()?, [1, 2]);
    Ok(())
}

#[test]
fn bad_counts_and_destinations_name_the_cause_and_write_nothing() -> Result<()> {
    let mut table = Table::default();
    let (x, one) = (Tensor::zeros([2, 3], F32)?, counts(&[1])?);
    let mut out = Tensor::ones([2, 3], F32)?;
    let rows: [(Attr, _, &[&str]); _] = [
        ([0, -1].into(), Argument, &["tile: argument `repeats`", "entry 1 is -1", "negative"]),
        (counts(&[0, -1])?.into(), Argument, &["`repeats`", "entry 1 is -1"]),
        (Attr::List(vec![1.into(), counts(&[-1])?.into()]), Argument, &["entry 1 is -1"]),
        ([i64::MAX].into(), Overflow, &["3 * 9223372036854775807 overflows"]),
        (vec![1; 65].into(), Shape, &["65", "64"]),
        (one.to_dtype(F32)?.into(), ErrorKind::DType, &["`repeats`", "i32 or i64", "f32"]),
        (one.unsqueeze(0)?.into(), Shape, &["`repeats`", "rank 1", "[1, 1]"]),
        (Attr::List(vec![1.into(), counts(&[])?.into()]), Shape, &["entry 1", "one element", "[0]"]),
        (Attr::List(vec![counts(&[1, 1])?.into()]), Shape, &["entry 0", "one element", "[2]"]),
        (Attr::List(vec![one.to_dtype(F64)?.into()]), ErrorKind::DType, &["entry 0", "f64"]),
    ];
    for (counts, kind, words) in rows {
        let repeats = Repeats { tensor: Some(counts), ..Repeats::default() };
        table.fails(x.tile(&repeats), kind, words);
        table.fails(x.tile_into(&repeats, out.view_mut()?), kind, words);
    }
    table.fails(x.tile([u64::MAX]), Overflow, &["`repeats`", "limit"]);
    table.fails(x.tile([1i64 << 60]), Overflow, &["tile", "bytes"]);
    table.fails(x.tile([1i64 << 45]), OutOfMemory, &["tile", "bytes"]);
    table.fails(x.tile_into([2], out.view_mut()?), Shape, &["destination is f32 [2, 3]", "f32 [2, 6]"]);
    table.fails(x.to_dtype(I32)?.tile_into([1], out.view_mut()?), ErrorKind::DType, &["f32", "i32"]);
    let shared = out.clone();
    table.fails(out.view_mut().and_then(|out| shared.tile_into([1], out)), NotWritable, &["shared", "unshare()"]);
    table.equal(out.to_vec::<f32>()?, [1.0; 6]);
    Ok(())
}
