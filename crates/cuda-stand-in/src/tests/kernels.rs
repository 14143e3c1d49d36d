use std::sync::LazyLock;

use super::*;
use crate::api::launch::*;
use crate::compiler::compile;

/// `None` without a compiler.
static IMAGE: LazyLock<Option<Vec<u8>>> = LazyLock::new(|| {
    let compiled = compile("kernels.cu", include_str!("kernels.cu")).ok()?;
    Some(compiled.image.unwrap_or_else(|| panic!("{}", compiled.log)))
});

macro_rules! needs_compiler {
    () => {
        if IMAGE.is_none() {
            return Ok(eprintln!("skipped: g++ is not installed"));
        }
    };
}

fn launch(name: &str, [grid, block]: [[u32; 3]; 2], stream: Handle, address: usize, argument: i32) -> Result {
    let (name, image) = (CString::new(name).unwrap(), IMAGE.as_ref().unwrap());
    let parameters = [ptr::from_ref(&address).cast(), ptr::from_ref(&argument).cast()];
    let ([gx, gy, gz], [bx, by, bz]) = (grid, block);
    // SAFETY: each kernel of the image takes a pointer and an `int`.
    unsafe {
        let module = get(|out| cuModuleLoadData(out, image.as_ptr()))?;
        let kernel = get(|out| cuModuleGetFunction(out, module, name.as_ptr()))?;
        status(cuLaunchKernel(kernel, gx, gy, gz, bx, by, bz, 0, stream, parameters.as_ptr(), 0))
    }
}

/// Runs one block of 64 threads on a buffer of 64 words and one byte, and returns the words.
fn run(name: &str, argument: i32) -> Result<[u32; 64]> {
    let (stream, buffer) = (fresh()?, allocate(257)?);
    launch(name, [[1; 3], [64, 1, 1]], stream, buffer, argument)?;
    read(buffer, stream)
}

fn each(value: impl Fn(u32) -> u32) -> [u32; 64] {
    std::array::from_fn(|thread| value(thread as u32))
}

#[test]
fn one_byte_outside_a_buffer_faults() -> Result {
    needs_compiler!();
    for name in ["load_byte", "store_byte"] {
        run(name, 0).and(run(name, 256))?;
        assert_eq!([run(name, -1), run(name, 257)], [Err(CUDA_ERROR_ILLEGAL_ADDRESS); 2], "{name}");
    }
    assert_eq!(run("store_vector", 256), Err(CUDA_ERROR_ILLEGAL_ADDRESS));
    assert_eq!(run("load_vector", 256), Err(CUDA_ERROR_ILLEGAL_ADDRESS));
    Ok(())
}

#[test]
fn a_misaligned_vector_faults() -> Result {
    needs_compiler!();
    for name in ["load_vector", "store_vector"] {
        run(name, 16)?;
        assert_eq!([run(name, 1), run(name, 8)], [Err(CUDA_ERROR_MISALIGNED_ADDRESS); 2], "{name}");
    }
    Ok(())
}

#[test]
fn memory_that_is_not_the_kernels_own_faults() -> Result {
    needs_compiler!();
    let (host, other_contexts) = (Box::new(0u8), fresh().and_then(|_| allocate(1))?);
    let freed = |stream| allocate(1).and_then(|address| status(cuMemFreeAsync(address, stream)).map(|()| address));
    for address in [&(|_| Ok(&raw const *host as usize)) as &dyn Fn(_) -> _, &|_| Ok(other_contexts), &freed] {
        let stream = fresh()?;
        launch("store_byte", [[1; 3]; 2], stream, address(stream)?, 0)?;
        assert_eq!(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
        assert_eq!(allocate(1), Err(CUDA_ERROR_ILLEGAL_ADDRESS), "the fault stays");
    }
    Ok(())
}

#[test]
fn barriers_order_shared_memory() -> Result {
    needs_compiler!();
    assert_eq!(run("reverse", 1)?, each(|thread| 63 - thread));
    assert_eq!(run("reverse", 0)?[0], 0x7f7f7f7f, "without the barrier");
    run("index_shared", 63)?;
    assert_eq!(run("index_shared", 64), Err(CUDA_ERROR_ILLEGAL_ADDRESS));
    Ok(())
}

#[test]
fn a_divergent_barrier_faults() -> Result {
    needs_compiler!();
    for name in ["two_barriers", "leave_early", "shuffle_or_barrier"] {
        run(name, 0).and(run(name, 64))?;
        assert_eq!(run(name, 5), Err(CUDA_ERROR_LAUNCH_FAILED), "{name}");
    }
    Ok(())
}

#[test]
fn shuffles_follow_the_programming_guide() -> Result {
    needs_compiler!();
    assert_eq!(run("shuffle", 0)?, each(|thread| thread / 8 * 8 + 3));
    assert_eq!(run("shuffle", 1)?, each(|thread| if thread % 16 < 2 { thread } else { thread - 2 }));
    assert_eq!(run("shuffle", 2)?, each(|thread| if thread % 32 > 26 { thread } else { thread + 5 }));
    assert_eq!(run("shuffle", 3)?, each(|thread| thread ^ 9));
    assert_eq!(run("shuffle", 4)?, each(|_| 0xaaaa_aaaa));
    assert_eq!(run("shuffle", 5), Err(CUDA_ERROR_LAUNCH_FAILED), "a lane that is not in its own mask");
    Ok(())
}

#[test]
fn intrinsics_follow_the_programming_guide() -> Result {
    needs_compiler!();
    assert_eq!(run("intrinsics", 0)?[..6], [0x4411_7722, 0x4433_2211, 0x6655_4433, 0xffff_fffe, 3, 0x7f7f_7f7f + 64]);
    Ok(())
}

#[test]
fn each_thread_of_a_grid_runs_once() -> Result {
    needs_compiler!();
    let (stream, buffer) = (fresh()?, allocate(4 * 144)?);
    launch("count", [[2, 3, 2], [3, 2, 2]], stream, buffer, 0)?;
    assert_eq!(read(buffer, stream)?, [0x7f7f_7f80; 144]);
    Ok(())
}

#[test]
fn a_launch_beyond_the_limits_is_refused() -> Result {
    needs_compiler!();
    let (stream, buffer) = (fresh()?, allocate(1)?);
    for (name, extents) in [
        ("store_byte", [[0, 1, 1], [1; 3]]),
        ("store_byte", [[1, 65536, 1], [1; 3]]),
        ("store_byte", [[1; 3], [1, 1, 65]]),
        ("store_byte", [[1; 3], [33, 32, 1]]),
        ("reverse", [[1; 3], [65, 1, 1]]),
    ] {
        assert_eq!(launch(name, extents, stream, buffer, 0), Err(CUDA_ERROR_INVALID_VALUE), "{name} {extents:?}");
    }
    launch("store_byte", [[1; 3], [32, 32, 1]], stream, buffer, 0)
}

#[test]
fn a_compile_error_names_its_line() -> Result {
    needs_compiler!();
    let compiled = compile("a.cu", "\n\nint x = missing;").unwrap();
    assert!(compiled.image.is_none() && compiled.log.contains("a.cu:3"), "{}", compiled.log);
    Ok(())
}
