//! Saving: strides, devices, and what happens to the old file.

use std::fs;
use std::io::{self, Write};
use std::mem::MaybeUninit;

use axten_interop::npy;
use axten_tensor_core::{
    Allocation, Backend, BackendInfo, CopyPlan, DType, DTypeSet, Device, Memory, Result, Storage, Tensor, error,
};

use crate::written;

#[test]
fn any_strides_come_back_the_same() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("x.npy");
    let x = Tensor::arange(60, DType::Complex64)?.reshape([3, 4, 5])?;
    let views = [
        x.permute([1, 2, 0])?,
        x.permute([2, 1, 0])?,
        x.flip([0, 2])?,
        x.slice(2, 1.., 2)?,
        x.select(0, 2)?,
        x.narrow(1, 2, 0)?,
        x.narrow(1, 1, 1)?.broadcast_to([2, 3, 6, 5])?,
        Tensor::declare([1; 64], DType::F16, &Device::cpu()?)?,
    ];
    for view in views {
        npy::save(&path, &view)?;
        assert_eq!(npy::load(&path)?, view);
        assert_eq!(fs::read(&path)?, written(&view));
    }
    assert_eq!(fs::read_dir(&folder)?.count(), 1);
    Ok(())
}

/// Keeps the data, and the size of the largest write.
#[derive(Default)]
struct Recorder(Vec<u8>, usize);

impl Write for Recorder {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1 = self.1.max(bytes.len());
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_large_view_is_streamed_in_parts() -> Result<()> {
    let view = Tensor::arange(1201, DType::F64)?.flip([0])?.broadcast_to([1001, 1201])?;
    let mut recorder = Recorder::default();
    npy::write(&mut recorder, &view)?;
    assert!(recorder.1 <= 4 << 20);
    assert_eq!(npy::read(&recorder.0[..])?, view);
    Ok(())
}

/// The CPU's memory, posing as a device that the host cannot read.
struct Remote(Device);

// SAFETY: the CPU backend does all the work.
#[expect(clippy::undocumented_unsafe_blocks, reason = "each method passes on its caller's promises")]
unsafe impl Backend for Remote {
    fn allocate(&self, request: Allocation<'_>) -> Result<Storage> {
        self.0.backend().allocate(request)
    }

    unsafe fn upload(&self, src: &[u8], dst: Memory<'_>, offset: usize) -> Result<()> {
        unsafe { self.0.backend().upload(src, dst, offset) }
    }

    unsafe fn download(&self, src: Memory<'_>, offset: usize, dst: &mut [MaybeUninit<u8>]) -> Result<()> {
        unsafe { self.0.backend().download(src, offset, dst) }
    }

    unsafe fn copy(&self, plan: &CopyPlan, width: usize, src: Memory<'_>, dst: Memory<'_>) -> Result<()> {
        unsafe { self.0.backend().copy(plan, width, src, dst) }
    }

    unsafe fn convert(&self, plan: &CopyPlan, src: (Memory<'_>, DType), dst: (Memory<'_>, DType)) -> Result<()> {
        unsafe { self.0.backend().convert(plan, src, dst) }
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

#[test]
fn a_tensor_on_a_device_is_saved_as_on_the_host() -> Result<()> {
    static INFO: BackendInfo = BackendInfo::new("remote", DTypeSet::ALL, |_| Err(error!(Device, "it is never opened")));
    let host = Tensor::arange(12, DType::I32)?.reshape([3, 4])?;
    let remote = host.to_device(&Device::from_backend(&INFO, 0, Remote(Device::cpu()?)))?;
    assert!(remote.as_bytes().is_err());
    assert_eq!(written(&remote), written(&host));
    assert_eq!(written(&remote.flip([1])?), written(&host.flip([1])?));
    Ok(())
}

#[test]
fn what_npy_cannot_hold_leaves_the_old_file() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("x.npy");
    fs::write(&path, "old")?;
    for dtype in [DType::BF16, DType::F8E4M3, DType::F8E5M2] {
        let message = npy::save(&path, Tensor::zeros([2], dtype)?).unwrap_err().to_string();
        assert!(message.contains(&format!("x.npy: npy has no dtype for {dtype}")), "{message}");
    }
    let endless = Tensor::scalar(1.0f64)?.broadcast_to([usize::MAX / 4])?;
    assert!(npy::save(&path, endless).unwrap_err().to_string().contains("overflows"));
    assert_eq!(fs::read(&path)?, b"old");
    Ok(())
}

#[test]
#[cfg(unix)]
fn permissions_are_ordinary_or_the_old_files() -> Result<()> {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir()?;
    let (path, ordinary) = (folder.path().join("x.npy"), folder.path().join("ordinary"));
    fs::write(&ordinary, "")?;
    npy::save(&path, Tensor::scalar(1)?)?;
    assert_eq!(path.metadata()?.permissions(), ordinary.metadata()?.permissions());
    for mode in [0o600, 0o666] {
        fs::set_permissions(&path, fs::Permissions::from_mode(mode))?;
        npy::save(&path, Tensor::scalar(2)?)?;
        assert_eq!(path.metadata()?.permissions().mode() & 0o777, mode);
    }
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_symbolic_link_is_followed_even_to_a_new_file() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (link, target) = (folder.path().join("link.npy"), folder.path().join("target.npy"));
    std::os::unix::fs::symlink("target.npy", &link)?;
    for value in [1, 2] {
        npy::save(&link, Tensor::scalar(value)?)?;
        assert!(link.is_symlink());
        assert_eq!(npy::load(&target)?.item::<i32>()?, value);
    }
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_named_pipe_is_written_and_read_in_place() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&path).status()?.success());
    let x = Tensor::arange(100_000, DType::I32)?;
    std::thread::scope(|scope| {
        scope.spawn(|| npy::save(&path, &x).unwrap());
        assert_eq!(npy::load(&path).unwrap(), x);
    });
    assert!(!path.is_file());
    Ok(())
}
