//! The runner for the tensor libraries among axten's Rust peers: `libraries CRATE` times one of them.

mod candle;
mod ndarray;
mod rten;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let peer = std::env::args().nth(1).unwrap_or_default();
    let time = match peer.as_str() {
        "candle-core" => candle::time,
        "ndarray" => ndarray::time,
        "rten" => rten::time,
        _ => bail!("expected candle-core, ndarray or rten"),
    };
    axten_peers::serve(&peer, time)
}
