//! Loading what `compiler` built, and finding its kernels.

use std::io::Write;
use std::{mem, slice};

use cudarc::driver::sys::CUresult::*;
use libloading::Library;

use crate::driver::Handle;
use crate::grid::Machine;
use crate::{Result, require};

/// A kernel's signature. The shim holds the other half of this type.
#[repr(C)]
struct Entry {
    call: Call,
    max_threads: usize,
    count: usize,
    sizes: *const usize,
}

/// Runs one thread, given a pointer to each parameter.
pub type Call = unsafe extern "C" fn(*const *const u8);

#[derive(Clone)]
pub struct Kernel {
    pub name: String,
    pub context: Handle,
    pub call: Call,
    pub max_threads: usize,
    /// The size of each parameter.
    pub sizes: &'static [usize],
    /// The address of its module's [`Machine`].
    pub machine: usize,
}

/// Loads a library for good, since work that is still queued may need it.
///
/// # Safety
///
/// `image` is a whole file from `compiler`, or at least four bytes that do not begin an ELF file.
pub unsafe fn load(image: *const u8) -> Result<&'static Library> {
    // SAFETY: the caller promises four bytes.
    require(unsafe { slice::from_raw_parts(image, 4) } == b"\x7fELF", CUDA_ERROR_INVALID_IMAGE)?;
    // SAFETY: an ELF file starts with its header, and the linker ends it with the table of sections.
    let image = unsafe {
        let header = image.cast::<libc::Elf64_Ehdr>().read_unaligned();
        slice::from_raw_parts(image, header.e_shoff as usize + usize::from(header.e_shnum * header.e_shentsize))
    };
    let mut file = tempfile::NamedTempFile::new().map_err(|_| CUDA_ERROR_OPERATING_SYSTEM)?;
    file.write_all(image).map_err(|_| CUDA_ERROR_OPERATING_SYSTEM)?;
    // SAFETY: CUDA source has no code that runs at load time.
    let library = unsafe { Library::new(file.path()) }.map_err(|_| CUDA_ERROR_INVALID_IMAGE)?;
    Ok(Box::leak(Box::new(library)))
}

pub fn find(library: &'static Library, name: &str, context: Handle) -> Result<Kernel> {
    // SAFETY: the shim gives these symbols these types, and the library is never unloaded.
    unsafe {
        let entry = library.get::<*const Entry>(&*format!("stand_in_entry_{name}"));
        let Entry { call, max_threads, count, sizes } = entry.map_err(|_| CUDA_ERROR_NOT_FOUND)?.read();
        let machine = *library.get::<*mut Machine>("stand_in_machine").map_err(|_| CUDA_ERROR_NOT_FOUND)? as usize;
        let sizes = slice::from_raw_parts(sizes, count);
        Ok(Kernel { name: name.into(), context, call, max_threads, sizes, machine })
    }
}

/// A copy of one parameter, aligned for any type.
pub struct Parameter(Vec<u128>);

impl Parameter {
    /// # Safety
    ///
    /// `value` points to `size` bytes.
    pub unsafe fn copy(value: *const u8, size: usize) -> Self {
        let mut words = vec![0u128; size.div_ceil(mem::size_of::<u128>())];
        // SAFETY: both hold `size` bytes.
        unsafe { value.copy_to_nonoverlapping(words.as_mut_ptr().cast(), size) };
        Self(words)
    }

    pub fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr().cast()
    }
}
