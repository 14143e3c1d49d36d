//! The allocating call of each case of `cases.toml`, and tile through each of its other interfaces.

use std::time::Duration;

use anyhow::Result;
use axten::prelude::*;
use axten_bench_harness::{self as harness, Case, Catalog};
use axten_benches::{call, input, verify};
use criterion::{Criterion, Throughput};

fn main() -> Result<()> {
    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_millis(800))
        .configure_from_args();
    for case in Catalog::load()?.timed() {
        interfaces(&mut criterion, case)?;
    }
    criterion.final_summary();
    Ok(())
}

fn interfaces(criterion: &mut Criterion, case: &Case) -> Result<()> {
    let x = input(case)?;
    let mut y = call(case, &x)?;
    verify(case, &x, &y)?;

    let mut group = criterion.benchmark_group(format!("{} {}", case.op.name(), case.name));
    group.throughput(Throughput::Bytes(case.traffic().bytes().try_into()?));
    group.bench_function("allocating", |b| b.iter(|| call(case, &x).unwrap()));

    if let harness::Op::Tile { repeats } = &case.op {
        let x = &x.tensors[0];
        group.bench_function("into", |b| b.iter(|| x.tile_into(repeats, y.view_mut().unwrap()).unwrap()));

        let mut prepared = axten::ops::TileOp::prepare();
        group.bench_function("prepared", |b| b.iter(|| prepared.call(x, repeats).unwrap()));
        group.bench_function("prepared into", |b| {
            b.iter(|| prepared.call_into(x, repeats, y.view_mut().unwrap()).unwrap());
        });

        let op = Op::find("tile")?;
        let counts: Result<Vec<_>, _> = repeats.iter().map(|&count| i64::try_from(count)).collect();
        let attrs = Attrs::new().with("repeats", counts?);
        group.bench_function("by name", |b| b.iter(|| op.call(&[x], &attrs).unwrap()));
    }
    group.finish();
    Ok(())
}
