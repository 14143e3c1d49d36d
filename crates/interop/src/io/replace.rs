//! Replacing a file all at once.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use axten_tensor_core::Result;

/// As many links as Linux follows.
const MAX_LINKS: usize = 40;

/// The system frees a replaced file's pages and blocks when it is last closed. From this size on that
/// takes far longer than starting a thread to do it.
const SLOW_TO_FREE: u64 = 16 << 20;

/// Makes what `write` writes, at least `len` bytes, the contents of `path`. It goes to a new file beside it,
/// which is then renamed, so after a failure or a kill the old file is whole.
///
/// A symbolic link is followed, and an old file's permissions are kept. A pipe or a device cannot be
/// replaced, and is written directly.
pub fn file(path: &Path, len: u64, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    // A rename asks only for the folder's permission, so this is what protects a read-only file.
    let old = match File::options().write(true).open(path) {
        Ok(mut old) => match old.metadata()? {
            metadata if metadata.is_file() => Some((old, metadata)),
            _ => return write(&mut old),
        },
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error.into()),
    };
    let permissions = old.as_ref().map(|(_, metadata)| metadata.permissions());
    let target = follow_links(path);
    let folder = target.parent().unwrap_or(Path::new(""));
    let mut new = tempfile::Builder::new().make_in(folder, |path| create(path, permissions.as_ref()))?;
    if let Some(permissions) = permissions {
        new.as_file().set_permissions(permissions)?;
    }
    let is_reserved = reserve(new.as_file(), len.max(1))?;
    write(new.as_file_mut())?;
    // A network file system may report a full disk only now.
    if !is_reserved && old.is_some() {
        new.as_file().sync_data()?;
    }
    // Unlike `persist`, this replaces an open file on Windows too.
    fs::rename(new.path(), &target)?;
    new.disable_cleanup(true);
    if let Some((old, _)) = old.filter(|(_, metadata)| metadata.len() >= SLOW_TO_FREE) {
        // If no thread can start, the file is closed here.
        let _ = std::thread::Builder::new().spawn(|| drop(old));
    }
    Ok(())
}

/// Runs `body` with the file at `path`, if there is one, while no other update in its folder runs.
/// Two processes that each add a tensor to one archive would otherwise lose one.
#[cfg(any(feature = "npz", feature = "safetensors"))]
pub fn update(path: &Path, body: impl FnOnce(Option<File>) -> Result<()>) -> Result<()> {
    // The file itself cannot be locked, since it is replaced and may not exist. Some systems lock no folders.
    let _turn = File::open(follow_links(path).with_file_name(".")).and_then(|folder| folder.lock().map(|()| folder));
    match super::archive::open(path) {
        Ok(old) => body((old.metadata()?.len() > 0).then_some(old)),
        Err(error) if error.kind() == ErrorKind::NotFound => body(None),
        Err(error) => Err(error.into()),
    }
}

/// Unlike `canonicalize`, this follows a link to a file that does not exist yet.
fn follow_links(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS + 1).last().unwrap_or_default()
}

/// A new file with ordinary permissions, or from its first moment none beyond `limit`.
#[cfg_attr(not(unix), expect(unused_variables))]
fn create(path: &Path, limit: Option<&Permissions>) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    if let Some(limit) = limit {
        use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
        options.mode(limit.mode());
    }
    options.write(true).create_new(true).open(path)
}

/// Claiming the space first makes writing faster, and reports a full disk before any is written.
/// Returns whether the file system can do that.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn reserve(file: &File, len: u64) -> io::Result<bool> {
    #[cfg(target_os = "linux")]
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, len) {
        Ok(()) => return Ok(true),
        Err(full @ (rustix::io::Errno::NOSPC | rustix::io::Errno::DQUOT | rustix::io::Errno::FBIG)) => {
            return Err(full.into());
        }
        Err(_) => {}
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_old_file_is_whole_during_and_after_a_failed_write() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("data");
        fs::write(&path, "old")?;
        let result = file(&path, 8, |new| {
            new.write_all(b"half")?;
            assert_eq!(fs::read(&path)?, b"old");
            Err(io::Error::from(ErrorKind::StorageFull).into())
        });
        assert!(result.is_err());
        assert_eq!(fs::read(&path)?, b"old");
        assert_eq!(fs::read_dir(&folder)?.count(), 1);
        Ok(())
    }
}
