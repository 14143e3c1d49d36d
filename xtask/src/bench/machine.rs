//! The machine that the figures were taken on.

use std::env::consts::{ARCH, OS};
use std::{fs, thread};

use anyhow::Result;
use xshell::{Shell, cmd};

/// How many threads can run at once.
pub fn threads() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The processor and the compiler, as the end of a sentence.
pub fn describe() -> Result<String> {
    let details = [Some(ARCH.into()), vectors().map(Into::into), last_cache(), Some(OS.into())];
    let details = details.into_iter().flatten().collect::<Vec<String>>().join(", ");
    let model = model().unwrap_or_else(|| "an unnamed processor".into());
    let sh = Shell::new()?;
    let compiler = cmd!(sh, "rustc --version").read()?;
    let compiler = compiler.split(" (").next().unwrap_or(&compiler);
    Ok(format!("{} cores of {model} ({details}), with {compiler}", threads()))
}

fn model() -> Option<String> {
    let info = fs::read_to_string("/proc/cpuinfo").ok()?;
    let line = info.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().into())
}

fn last_cache() -> Option<String> {
    let size = fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size").ok()?;
    let kibibytes: usize = size.trim().strip_suffix('K')?.parse().ok()?;
    Some(format!("{} MiB L3", kibibytes >> 10))
}

fn vectors() -> Option<&'static str> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        return Some("AVX-512");
    } else if is_x86_feature_detected!("avx2") {
        return Some("AVX2");
    }
    cfg!(target_arch = "aarch64").then_some("NEON")
}
