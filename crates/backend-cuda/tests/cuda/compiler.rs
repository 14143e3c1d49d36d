//! What NVRTC can show with no GPU.

use std::fs;
use std::mem::offset_of;

use axten_accessor::RawAccessor;
use axten_backend_cuda::__private::{compile_cached, listed_instances, nvrtc_version};
use axten_backend_cuda::{Program, source};
use axten_tensor_core::{DType, ErrorKind, Result};

use crate::needed;

static EMPTY: Program = Program::new("empty", source! { r#"extern "C" __global__ void empty() {}"# });

#[test]
fn each_kernel_compiles() {
    let Some(_) = needed(nvrtc_version()) else { return };
    let instances = listed_instances();
    assert!(instances.iter().any(|instance| instance.entry() == "reduce"), "other crates' kernels are listed");
    let compile = |half: usize| {
        for instance in instances.iter().skip(half).step_by(2) {
            for arch in [75, 80, 90] {
                if let Err(error) = compile_cached(&instance.source().unwrap(), arch, None) {
                    panic!("{instance} for sm_{arch}: {error}");
                }
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| compile(0));
        compile(1);
    });
}

#[test]
fn layouts_are_those_of_rust() -> Result<()> {
    let Some(_) = needed(nvrtc_version()) else { return Ok(()) };
    let mut source = EMPTY.instance([DType::F32]).source()?;
    let mut assert = |cuda: String, rust: usize| source += &format!("static_assert({cuda} == {rust});\n");
    for dtype in DType::ALL {
        assert(format!("sizeof({dtype})"), dtype.size());
        assert(format!("alignof({dtype})"), dtype.align());
    }
    macro_rules! accessors {
        ($($rank:literal $index:ident),*) => {$({
            type Raw = RawAccessor<f32, $rank, $index>;
            let name = format!("PackedAccessor<f32, {}, {}>", $rank, stringify!($index));
            assert(format!("sizeof({name})"), size_of::<Raw>());
            assert(format!("alignof({name})"), align_of::<Raw>());
            let fields = [("data", offset_of!(Raw, data)), ("sizes", offset_of!(Raw, sizes)), ("strides", offset_of!(Raw, strides))];
            for (field, offset) in fields.into_iter().take(if $rank == 0 { 1 } else { 3 }) {
                assert(format!("OFFSET({field}, {name})"), offset);
            }
        })*};
    }
    accessors!(0 i32, 1 i16, 1 i32, 2 i32, 3 i16, 3 i32, 1 i64, 5 i64);
    // NVRTC has no `offsetof`, and this is how its own headers spell it.
    let offset = "#ifdef __CUDA_ARCH__\n#define OFFSET(field, ...) __INTADDR__(&((__VA_ARGS__ *)0)->field)\n\
                  #else\n#define OFFSET(field, ...) __builtin_offsetof(__VA_ARGS__, field)\n#endif\n";
    compile_cached(&format!("{offset}{source}"), 80, None).map(drop)
}

#[test]
fn an_error_shows_the_line_of_the_rust_file() {
    let Some(_) = needed(nvrtc_version()) else { return };
    let line = line!() + 4;
    #[rustfmt::skip]
    static BROKEN: Program = Program::new("broken", source! { r#"
        extern "C" __global__ void broken(PackedAccessor32<T, 1> x) {
            x[0] = misspelt; // {T} %s
        }"# });
    let error = BROKEN.instance([DType::F16]).compile(80).unwrap_err();
    let text = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Kernel);
    assert!(text.contains("broken<f16>") && text.contains("misspelt"), "{text}");
    assert!(
        [format!("compiler.rs({line})"), format!("compiler.rs:{line}:")].iter().any(|place| text.contains(place)),
        "{text}"
    );
}

#[test]
fn the_cache_is_used_and_survives_damage() -> Result<()> {
    let Some(_) = needed(nvrtc_version()) else { return Ok(()) };
    let (folder, source) = (tempfile::tempdir()?, EMPTY.instance([DType::F32]).source()?);
    let compile = |arch| compile_cached(&source, arch, Some(folder.path()));
    let files = || fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();
    let cubin = compile(80)?;
    let [file] = &files()[..] else { panic!("expected one file, got {:?}", files()) };

    let long_ago = std::time::UNIX_EPOCH;
    fs::File::options().write(true).open(file)?.set_modified(long_ago)?;
    assert_eq!(compile(80)?, cubin);
    assert_eq!(fs::metadata(file)?.modified()?, long_ago, "a whole file is not written again");

    let whole = fs::read(file)?;
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&[][..], &whole[..whole.len() - 1], &flipped] {
        fs::write(file, damaged)?;
        assert_eq!(compile(80)?, cubin);
        assert_eq!(fs::read(file)?, whole);
    }

    compile(90)?;
    assert_eq!(files().len(), 2);
    assert_eq!(compile_cached(&source, 80, Some(&file.join("no folder")))?, cubin);
    Ok(())
}
