//! With a part of CUDA missing, an error says how to get it, and work on the CPU goes on.

use std::env;
use std::process::Command;

use anyhow::{Result, ensure};
use axten::ErrorKind;
use axten::prelude::*;

use crate::support::{DRIVER, assert_fails, counting, gpu, say_skipped, test_name};

const CHILD: &str = "AXTEN_TEST_CHILD";

/// Runs `body` in a process of its own, whose environment `prepare` has changed.
fn in_child(prepare: impl FnOnce(&mut Command) -> &mut Command, body: impl FnOnce() -> Result<()>) -> Result<()> {
    if env::var_os(CHILD).is_some() {
        body()?;
        assert_eq!(Tensor::arange(2, DType::U8)?.tile([2])?.to_vec::<u8>()?, [0, 1, 0, 1]);
        return Ok(());
    }
    let mut child = Command::new(env::current_exe()?);
    child.args(["--exact", &test_name()]).env(CHILD, "1").stderr(std::io::stderr());
    let report = String::from_utf8(prepare(&mut child).output()?.stdout)?;
    ensure!(report.contains("ok. 1 passed"), "{report}");
    Ok(())
}

/// Takes the folders that hold `library` off the loader's path.
fn hide<'a>(child: &'a mut Command, library: &str) -> &'a mut Command {
    let path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let rest = env::split_paths(&path).filter(|folder| !folder.join(library).exists());
    child.env("LD_LIBRARY_PATH", env::join_paths(rest).expect("it was a path before"))
}

#[test]
fn no_driver() -> Result<()> {
    in_child(
        |child| hide(child, "libcuda.so.1"),
        || {
            match *DRIVER {
                Some(_) => say_skipped("the driver is installed for the whole system"),
                None => assert_fails(Device::open("cuda", 0), ErrorKind::Device, &["no CUDA driver", "install"]),
            }
            Ok(())
        },
    )
}

#[test]
fn no_device() -> Result<()> {
    if env::var_os(CHILD).is_none() {
        gpu!();
    }
    in_child(
        |child| child.env("CUDA_VISIBLE_DEVICES", ""),
        || {
            assert_fails(Device::open("cuda", 0), ErrorKind::Device, &["no device", "CUDA_VISIBLE_DEVICES"]);
            Ok(())
        },
    )
}

#[test]
fn no_nvrtc_where_it_is_said_to_be() -> Result<()> {
    let (gpu, empty) = (gpu!(), tempfile::tempdir()?);
    in_child(
        |child| child.env("AXTEN_NVRTC", empty.path()),
        || {
            let x = counting(3, &gpu)?;
            assert_fails(x.to_dtype(DType::U8), ErrorKind::Device, &["AXTEN_NVRTC", "pip install"]);
            assert_eq!(x.to_vec::<f32>()?, [0.0, 1.0, 2.0]);
            Ok(())
        },
    )
}

#[test]
fn no_nvrtc_anywhere() -> Result<()> {
    let (gpu, empty) = (gpu!(), tempfile::tempdir()?);
    let places = ["AXTEN_NVRTC", "VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH", "PATH"];
    in_child(
        |child| hide(child, "libnvrtc.so.13").envs(places.map(|name| (name, ""))).env("HOME", empty.path()),
        || {
            match counting(3, &gpu)?.to_dtype(DType::U8) {
                Ok(_) => say_skipped("NVRTC is installed for the whole system"),
                result => assert_fails(result, ErrorKind::Device, &["NVRTC", "not found", "pip install"]),
            }
            Ok(())
        },
    )
}

#[test]
fn no_cublas() -> Result<()> {
    let (gpu, empty) = (gpu!(), tempfile::tempdir()?);
    let places = ["VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH", "PATH"];
    in_child(
        |child| hide(child, "libcublas.so.13").envs(places.map(|name| (name, ""))).env("HOME", empty.path()),
        || {
            let x = counting(3, &gpu)?;
            match x.matmul(&x) {
                Ok(_) => say_skipped("cuBLAS is installed for the whole system"),
                result => assert_fails(result, ErrorKind::Device, &["cuBLAS", "not found", "pip install"]),
            }
            Ok(())
        },
    )
}
