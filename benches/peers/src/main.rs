//! The runner for axten's Rust peers: `axten-peers CRATE` times one of them.

mod candle;
mod ndarray;
mod rten;

use anyhow::{Context, Result, bail};
use axten_bench_harness::serve;

/// Calls a function that is generic over its elements with the integer as wide as the case's, which
/// is all that matters to an op that moves data.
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
use by_width;

fn main() -> Result<()> {
    let peer = std::env::args().nth(1).unwrap_or_default();
    let time = match peer.as_str() {
        "candle-core" => candle::time,
        "ndarray" => ndarray::time,
        "rten" => rten::time,
        _ => bail!("expected candle-core, ndarray or rten"),
    };
    serve(&locked_version(&peer)?, time)
}

fn locked_version(name: &str) -> Result<String> {
    let lock: toml::Table = include_str!("../Cargo.lock").parse()?;
    let mut packages = lock["package"].as_array().into_iter().flatten();
    let package = packages.find(|package| package["name"].as_str() == Some(name));
    let version = package.and_then(|package| package["version"].as_str());
    Ok(version.with_context(|| format!("{name} is not in Cargo.lock"))?.into())
}
