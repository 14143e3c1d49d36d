//! What the runners of axten's Rust peers share.

use std::time::Duration;

use anyhow::{Context, Result};
use axten_bench_harness::{Case, Op, View};
use bytemuck::{Pod, pod_collect_to_vec};

/// Calls a function that is generic over its elements with the integer as wide as the case's, which
/// is all that matters to an op that moves data.
#[macro_export]
macro_rules! by_width {
    ($function:ident($case:ident $(, $argument:expr)*)) => {
        match $case.dtype.size() {
            1 => $function::<u8>($case $(, $argument)*),
            2 => $function::<u16>($case $(, $argument)*),
            4 => $function::<u32>($case $(, $argument)*),
            8 => $function::<u64>($case $(, $argument)*),
            _ => $function::<u128>($case $(, $argument)*),
        }
    };
}

/// Answers a job with the times of the crate `peer`, on the cases whose inputs are row-major. candle also
/// takes axes in another order.
pub fn serve(peer: &str, time: fn(&Case, Duration) -> Result<Option<f64>>) -> Result<()> {
    let is_made = |case: &Case| case.view == View::default() || peer == "candle-core" && case.view.steps.is_empty();
    let measure = |case: &Case, budget| if is_made(case) { time(case, budget) } else { Ok(None) };
    axten_bench_harness::serve(&locked_version(peer)?, measure)
}

/// The row-major inputs of a case, as plain data.
pub struct Inputs<T> {
    /// All of them, for the check.
    pub bytes: Vec<u8>,
    /// The shape and elements of each that is not a list of indices.
    pub values: Vec<(Vec<usize>, Vec<T>)>,
    /// The indices, if the op takes any.
    pub indices: Vec<i64>,
}

impl<T: Pod> Inputs<T> {
    /// Draws them.
    pub fn random(case: &Case) -> Self {
        let bytes = case.random_input();
        let mut operands = case.split_input(&bytes);
        let indices = operands.pop_if(|_| matches!(case.op, Op::IndexSelect(_)));
        let indices = indices.map(|(_, bytes)| pod_collect_to_vec(bytes)).unwrap_or_default();
        let values = operands.into_iter().map(|(operand, bytes)| (operand.shape, pod_collect_to_vec(bytes))).collect();
        Self { bytes, values, indices }
    }
}

fn locked_version(name: &str) -> Result<String> {
    let lock: toml::Table = include_str!("../Cargo.lock").parse()?;
    let mut packages = lock["package"].as_array().into_iter().flatten();
    let package = packages.find(|package| package["name"].as_str() == Some(name));
    let version = package.and_then(|package| package["version"].as_str());
    Ok(version.with_context(|| format!("{name} is not in Cargo.lock"))?.into())
}
