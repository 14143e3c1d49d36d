//! Views, which touch no data: the whole cost is that of a new layout and a shared handle.

use std::hint::black_box;

use anyhow::Result;
use axten::prelude::*;
use criterion::Criterion;

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    let x = Tensor::zeros([8, 12, 512, 64], DType::F32)?;
    let x = || black_box(&x);

    let mut group = criterion.benchmark_group("view");
    group.bench_function("clone", |b| b.iter(|| x().clone()));
    group.bench_function("reshape", |b| b.iter(|| x().reshape([96, 512, 64]).unwrap()));
    group.bench_function("permute", |b| b.iter(|| x().permute([0, 2, 1, 3]).unwrap()));
    group.bench_function("narrow", |b| b.iter(|| x().narrow(2, 128, 256).unwrap()));
    group.bench_function("select", |b| b.iter(|| x().select(1, 3).unwrap()));
    group.bench_function("flip", |b| b.iter(|| x().flip([-1]).unwrap()));
    group.bench_function("unsqueeze", |b| b.iter(|| x().unsqueeze(0).unwrap()));
    group.finish();
    criterion.final_summary();
    Ok(())
}
