//! Compiled kernels on disk. A file is a cubin and then a checksum, and its name is the hash of all
//! that went into it. The cache only saves time, so no failure to read or write it is an error.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use axten_tensor_core::Result;
use sha2::{Digest, Sha256};

use crate::nvrtc::Nvrtc;

/// `AXTEN_CACHE_DIR`, or `axten` among the user's caches.
pub(crate) fn folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let caches =
        || variable("XDG_CACHE_HOME").or(variable("LOCALAPPDATA")).or(env::home_dir().map(|home| home.join(".cache")));
    variable("AXTEN_CACHE_DIR").or_else(|| Some(caches()?.join("axten")))
}

/// The cubin of `source` for a compute capability, through the cache in `folder` if there is one.
pub fn compile_cached(source: &str, arch: u32, folder: Option<&Path>) -> Result<Vec<u8>> {
    let nvrtc = Nvrtc::get()?;
    let Some(folder) = folder else { return nvrtc.compile(source, arch) };
    let key = Sha256::digest(format!("{:?}\n{source}", (nvrtc.version, &nvrtc.path, Nvrtc::options(arch))));
    let path = folder.join(key.iter().map(|byte| format!("{byte:02x}")).collect::<String>() + ".cubin");
    if let Some(cubin) = read(&path, &key) {
        return Ok(cubin);
    }
    let cubin = nvrtc.compile(source, arch)?;
    let _ = write(folder, &path, &key, &cubin);
    Ok(cubin)
}

/// It covers the key, so that a whole file under the wrong name does not pass.
fn checksum(key: &[u8], cubin: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(key).chain_update(cubin).finalize().into()
}

fn read(path: &Path, key: &[u8]) -> Option<Vec<u8>> {
    let file = fs::read(path).ok()?;
    let (cubin, stored) = file.split_last_chunk()?;
    (checksum(key, cubin) == *stored).then(|| cubin.to_vec())
}

fn write(folder: &Path, path: &Path, key: &[u8], cubin: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(cubin)?;
    file.write_all(&checksum(key, cubin))?;
    file.persist(path)?;
    Ok(())
}
