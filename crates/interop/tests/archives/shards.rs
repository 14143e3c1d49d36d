use std::fs;
use std::path::Path;

use axten_interop::safetensors::{self, Checkpoint};
use axten_tensor_core::{Result, Tensor};

use crate::{Tensors, assert_says};

const INDEX: &str = "model.safetensors.index.json";

fn sharded(folder: &Path) -> Result<Tensors> {
    let tensors = Tensors::from([("a".into(), Tensor::scalar(1u8)?), ("b".into(), Tensor::scalar(2.5f32)?)]);
    tensors
        .iter()
        .try_for_each(|(name, x)| safetensors::save(folder.join(format!("{name}.safetensors")), [(name, x)]))?;
    let index = r#"{"metadata":{"total_size":5},"weight_map":{"a":"a.safetensors","b":"./b.safetensors"}}"#;
    fs::write(folder.join(INDEX), index)?;
    Ok(tensors)
}

#[test]
fn an_index_or_its_folder_gives_every_shard() -> Result<()> {
    let folder = tempfile::tempdir()?;
    assert_says(safetensors::load(&folder), &["neither model.safetensors nor"]);
    let tensors = sharded(folder.path())?;
    assert_eq!(safetensors::load(folder.path().join(INDEX))?, tensors);
    // SAFETY: nothing writes the files again.
    assert_eq!(unsafe { safetensors::map(&folder)? }, tensors);
    Ok(())
}

#[test]
#[cfg(unix)]
fn the_links_of_a_hugging_face_cache_are_followed() -> Result<()> {
    let cache = tempfile::tempdir()?;
    let (snapshot, blobs) = (cache.path().join("snapshots/main"), cache.path().join("blobs"));
    [&snapshot, &blobs].into_iter().try_for_each(fs::create_dir_all)?;
    let tensors = sharded(&snapshot)?;
    for (hash, name) in [INDEX, "a.safetensors", "b.safetensors"].into_iter().enumerate() {
        fs::rename(snapshot.join(name), blobs.join(hash.to_string()))?;
        std::os::unix::fs::symlink(format!("../../blobs/{hash}"), snapshot.join(name))?;
    }
    assert_eq!(safetensors::load(&snapshot)?, tensors);
    Ok(())
}

#[test]
fn a_bad_index_is_refused_and_never_leads_out_of_its_folder() -> Result<()> {
    let outer = tempfile::tempdir()?;
    let inner = outer.path().join("inner");
    fs::create_dir(&inner)?;
    sharded(outer.path())?;
    sharded(&inner)?;
    let placing = |shard: &str| format!(r#"{{"weight_map":{{"a":{shard:?}}}}}"#);
    let outside = [INDEX, "no file inside"];
    for (index, parts) in [
        (placing("../a.safetensors"), outside),
        (placing("x/../../a.safetensors"), outside),
        (placing(outer.path().join("a.safetensors").to_str().unwrap()), outside),
        (placing(""), outside),
        (placing("b.safetensors"), ["b.safetensors: tensor \"a\"", "lacks it"]),
        (placing("c.safetensors"), ["c.safetensors", "os error"]),
        (r#"{"weight_map":{"a":1}}"#.into(), [INDEX, "must be a string"]),
        ("[]".into(), [INDEX, "no `weight_map`"]),
        ("{".into(), [INDEX, "malformed"]),
        ("version https://git-lfs.github.com/spec/v1".into(), [INDEX, "Git LFS"]),
    ] {
        fs::write(inner.join(INDEX), index)?;
        assert_says(Checkpoint::open(&inner), &parts);
    }
    Ok(())
}
