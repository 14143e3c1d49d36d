//! The JSON file that says which shard holds each tensor.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::{Component, Path, PathBuf};

use axten_tensor_core::{Result, ensure, error};
use serde_json::Value;

use crate::io::{archive, check_not_lfs_pointer};

/// What a model's folder calls its weights, as one file and as shards.
const USUAL_NAMES: [&str; 2] = ["model.safetensors", "model.safetensors.index.json"];

/// The file or index that `path` stands for.
pub fn locate(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    let found = USUAL_NAMES.iter().map(|name| path.join(name)).find(|file| file.exists());
    found.ok_or_else(|| error!(Io, "the folder holds neither {}", USUAL_NAMES.join(" nor ")))
}

pub fn is_index(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json")
}

/// Each shard's path, with the names of the tensors that it holds.
///
/// Shards lie beside the index as it is named, not beside what it links to: in a Hugging Face
/// cache every file is a link to a blob with another name.
pub fn read(path: &Path) -> Result<BTreeMap<PathBuf, Vec<String>>> {
    let mut file = BufReader::new(archive::open(path)?);
    check_not_lfs_pointer(file.fill_buf()?)?;
    let index: Value =
        serde_json::from_reader(file).map_err(|cause| error!(Format, "the index is malformed: {cause}"))?;
    let places = index["weight_map"].as_object().ok_or_else(|| error!(Format, "the index has no `weight_map`"))?;

    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for (name, shard) in places {
        let shard = archive::in_tensor(name, || relative_path(shard))?;
        shards.entry(path.with_file_name(shard)).or_default().push(name.clone());
    }
    Ok(shards)
}

fn relative_path(shard: &Value) -> Result<&Path> {
    let path = Path::new(shard.as_str().ok_or_else(|| error!(Format, "its shard must be a string, got {shard}"))?);
    let stays = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(stays && path.file_name().is_some(), Format, "its shard {shard} is no file inside the checkpoint's folder");
    Ok(path)
}
