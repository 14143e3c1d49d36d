use axten_interop::safetensors::{self, Checkpoint, Metadata};
use axten_tensor_core::{DType, Result, Tensor};

use crate::{Tensors, assert_says, file_of, samples, three_ways};

fn written(tensors: &Tensors) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    safetensors::write(&mut bytes, tensors, &Metadata::new())?;
    Ok(bytes)
}

#[test]
fn every_dtype_and_layout_comes_back() -> Result<()> {
    for tensors in [samples(&[DType::Complex128])?, Tensors::new()] {
        for loaded in three_ways(&written(&tensors)?) {
            assert_eq!(loaded?, tensors);
        }
    }
    Ok(())
}

#[test]
fn a_tensor_that_several_threads_read_comes_back() -> Result<()> {
    let large = Tensor::arange(2_500_001, DType::I32)?.flip([0])?;
    let tensors = Tensors::from([("a".into(), Tensor::scalar(1i64)?), ("large".into(), large)]);
    three_ways(&written(&tensors)?).into_iter().try_for_each(|loaded| loaded.map(|loaded| assert_eq!(loaded, tensors)))
}

#[test]
fn what_it_saves_maps_read_only_and_outlives_its_file() -> Result<()> {
    let (folder, tensors) = (tempfile::tempdir()?, samples(&[DType::Complex128])?);
    let path = folder.path().join("model.safetensors");
    safetensors::save(&path, &tensors)?;
    // SAFETY: the file is only replaced.
    let checkpoint = unsafe { Checkpoint::map(&folder)? };
    let mut mapped = checkpoint.tensors()?;
    assert_eq!(checkpoint.tensor("rows.f32")?.data_ptr()?, mapped["rows.f32"].data_ptr()?);
    drop(checkpoint);
    safetensors::save(&path, [("rows.f32", mapped["rows.f32"].flip([0])?)])?;
    assert_eq!(mapped, tensors);
    mapped.values_mut().for_each(|tensor| assert_says(tensor.view_mut(), &["read-only"]));
    Ok(())
}

#[test]
fn unaligned_data_and_odd_bools_load() -> Result<()> {
    let json = r#"{"b":{"dtype":"BOOL","shape":[3],"data_offsets":[0,3]},
                   "x":{"dtype":"F64","shape":[1],"data_offsets":[3,11]}}"#;
    let data = [&[0, 2, 255][..], &1.5f64.to_le_bytes()].concat();
    for padding in 0..8 {
        for loaded in three_ways(&file_of(&(json.to_owned() + &" ".repeat(padding)), &data)) {
            let loaded = loaded?;
            assert_eq!(loaded["b"].as_bytes()?, [0, 1, 1]);
            assert_eq!(loaded["x"].as_slice::<f64>()?, [1.5]);
        }
    }
    Ok(())
}

#[test]
fn names_are_only_text() -> Result<()> {
    let names = ["", "../up", "/etc/x", "a\"b\\c\n\0", "größe 权重"];
    let tensors: Tensors = names.iter().map(|name| (name.to_string(), Tensor::scalar(1u8).unwrap())).collect();
    assert_eq!(Checkpoint::from_bytes(&written(&tensors)?)?.tensors()?, tensors);
    Ok(())
}

#[test]
fn updating_keeps_metadata_and_tensors_that_cannot_even_be_loaded() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("x.safetensors");
    let json = r#"{"__metadata__":{"format":"pt"},"scale":{"dtype":"F8_E8M0","shape":[2],"data_offsets":[0,2]},
                   "x":{"dtype":"U8","shape":[1],"data_offsets":[2,3]}}"#;
    std::fs::write(&path, file_of(json, &[7, 8, 9]))?;
    safetensors::update(&path, [("x", Tensor::scalar(2.5f32)?)])?;

    let checkpoint = Checkpoint::open(&path)?;
    assert_eq!(checkpoint.names().collect::<Vec<_>>(), ["scale", "x"]);
    assert_eq!(checkpoint.metadata()["format"], "pt");
    assert_eq!((checkpoint.dtype("x")?, checkpoint.tensor("x")?.item::<f32>()?), (DType::F32, 2.5));
    assert_says(checkpoint.tensor("scale"), &["x.safetensors", "\"scale\"", "F8_E8M0"]);
    assert_says(checkpoint.tensor("y"), &["x.safetensors", "no tensor \"y\"", "\"scale\""]);
    assert!(std::fs::read(&path)?.ends_with(&[7, 8]));
    Ok(())
}

#[test]
#[cfg(unix)]
fn updates_that_race_lose_nothing() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = &folder.path().join("x.safetensors");
    std::thread::scope(|scope| {
        for index in 0..16 {
            scope.spawn(move || {
                safetensors::update(path, [(index.to_string(), Tensor::scalar(index).unwrap())]).unwrap()
            });
        }
    });
    assert_eq!(safetensors::load(path)?.len(), 16);
    Ok(())
}

#[test]
fn what_the_format_cannot_hold_is_refused_and_the_old_file_kept() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("x.safetensors");
    std::fs::write(&path, "not a checkpoint")?;
    let one = Tensor::scalar(1u8)?;
    let huge = one.broadcast_to([isize::MAX as usize])?;
    assert_says(safetensors::save(&path, [("z", Tensor::ones([1], DType::Complex128)?)]), &["\"z\"", "complex128"]);
    assert_says(safetensors::save(&path, [("a", &one), ("a", &one)]), &["x.safetensors", "\"a\"", "two"]);
    assert_says(safetensors::save(&path, [("__metadata__", &one)]), &["for metadata"]);
    assert_says(safetensors::save(&path, [("a", &huge), ("b", &huge)]), &["overflows"]);
    assert_says(safetensors::update(&path, [("a", &one)]), &["not a safetensors file"]);
    assert_eq!(std::fs::read(&path)?, b"not a checkpoint");
    Ok(())
}
