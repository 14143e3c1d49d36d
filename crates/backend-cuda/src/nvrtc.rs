//! Finding NVRTC, and every call to it.
//!
//! The functions come from the very file that was found. cudarc's own loader takes the first of a
//! fixed list of names, which may be another file, and lacks versions newer than the build's toolkit.

use std::env;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::OnceLock;

use axten_tensor_core::{Result, bail, ensure, error};
use libloading::Library;

use crate::driver;

/// Names NVRTC's file, or the folder that holds it. When it is set, nothing else is tried.
const VARIABLE: &str = "AXTEN_NVRTC";

/// The major version to begin with where there is no driver to ask.
const NEWEST: u32 = 13;

/// Where toolkits, conda and Python's wheels put libraries, from the prefix of an installation.
const FOLDERS: &[&str] = if cfg!(windows) {
    &["bin", "bin/x64", "Library/bin", "Lib/site-packages/nvidia/*/bin", "Lib/site-packages/nvidia/*/bin/*"]
} else {
    &["lib", "lib64", "lib/python3*/*-packages/nvidia/*/lib"]
};

type Unit = *mut c_void;
type Texts = *const *const c_char;

macro_rules! functions {
    ($($field:ident = $symbol:literal ($($parameter:ty),*);)*) => {
        struct Functions {
            $($field: unsafe extern "C" fn($($parameter),*) -> c_int,)*
        }

        impl Functions {
            /// # Safety
            ///
            /// `library` is NVRTC, and outlives the result.
            unsafe fn of(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: the types are those of `nvrtc.h`.
                unsafe { Ok(Self { $($field: *library.get($symbol)?,)* }) }
            }
        }
    };
}

functions! {
    version = "nvrtcVersion"(*mut c_int, *mut c_int);
    create = "nvrtcCreateProgram"(*mut Unit, *const c_char, *const c_char, c_int, Texts, Texts);
    compile = "nvrtcCompileProgram"(Unit, c_int, Texts);
    log_size = "nvrtcGetProgramLogSize"(Unit, *mut usize);
    log = "nvrtcGetProgramLog"(Unit, *mut c_char);
    cubin_size = "nvrtcGetCUBINSize"(Unit, *mut usize);
    cubin = "nvrtcGetCUBIN"(Unit, *mut c_char);
    destroy = "nvrtcDestroyProgram"(*mut Unit);
}

pub(crate) struct Nvrtc {
    functions: Functions,
    pub version: (u32, u32),
    pub path: PathBuf,
    _libraries: Vec<Library>,
}

/// NVRTC's major and minor version, or an error that says how to get it.
pub fn version() -> Result<(u32, u32)> {
    Ok(Nvrtc::get()?.version)
}

impl Nvrtc {
    pub fn get() -> Result<&'static Self> {
        static FOUND: OnceLock<Nvrtc> = OnceLock::new();
        match FOUND.get() {
            Some(nvrtc) => Ok(nvrtc),
            None => Self::find().map(|nvrtc| FOUND.get_or_init(|| nvrtc)),
        }
    }

    /// A driver runs the code of its own major version, and of older ones.
    fn find() -> Result<Self> {
        let newest = driver::start().unwrap_or(NEWEST);
        let names = || (driver::OLDEST..=newest).rev().map(file_name);
        let package =
            if newest == 12 { "nvidia-cuda-nvrtc-cu12".into() } else { format!("'nvidia-cuda-nvrtc=={newest}.*'") };
        let install = format!("get it with `pip install {package}` or `conda install cuda-nvrtc={newest}`");

        if let Some(given) = env::var_os(VARIABLE).filter(|given| !given.is_empty()).map(PathBuf::from) {
            let inside = names().map(|name| given.join(name)).find(|path| path.is_file());
            return Self::load(inside.as_ref().unwrap_or(&given)).map_err(|cause| {
                let cause = std::error::Error::source(&cause).map_or_else(|| cause.to_string(), ToString::to_string);
                error!(Device, "{VARIABLE} is {given:?}, but NVRTC cannot be loaded from there ({cause}); {install}")
            });
        }
        library_paths(file_name).find_map(|path| Self::load(&path).ok()).ok_or_else(|| {
            error!(
                Device,
                "NVRTC, which compiles CUDA kernels, was not found as {}; {install}, and activate that \
                 environment or set {VARIABLE} to the library's folder",
                names().collect::<Vec<_>>().join(" or ")
            )
        })
    }

    fn load(path: &Path) -> Result<Self, libloading::Error> {
        let (mut major, mut minor) = (0, 0);
        // NVRTC opens its built-ins by name, which off the loader's path works only once they are loaded.
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let builtins = folder.into_iter().flat_map(|folder| matching(folder, "*nvrtc-builtins[.6]*"));
        // SAFETY: libraries of these names are NVIDIA's, which are sound to load. They are kept.
        unsafe {
            let library = Library::new(path)?;
            let functions = Functions::of(&library)?;
            (functions.version)(&mut major, &mut minor);
            let _libraries = builtins.filter_map(|path| Library::new(&path).ok()).chain([library]).collect();
            Ok(Self { functions, version: (major as u32, minor as u32), path: path.into(), _libraries })
        }
    }

    /// The options that make a cubin for a compute capability. An older driver would refuse PTX, and an
    /// older NVRTC would take a generic lambda for host code.
    pub fn options(arch: u32) -> [String; 3] {
        [format!("--gpu-architecture=sm_{arch}"), "--std=c++17".into(), "--device-as-default-execution-space".into()]
    }

    pub fn compile(&self, source: &str, arch: u32) -> Result<Vec<u8>> {
        const INVALID_OPTION: c_int = 5;
        let text = |text: &str| CString::new(text).map_err(|_| error!(Kernel, "CUDA source cannot hold a NUL byte"));
        let source = text(source)?;
        let options = Self::options(arch).iter().map(|option| text(option)).collect::<Result<Vec<_>>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (nvrtc, mut unit) = (&self.functions, ptr::null_mut());

        // SAFETY: the strings end in NUL, each buffer has the size that NVRTC asked for, and the
        // unit is destroyed after its last use.
        let (status, log, cubin) = unsafe {
            let status = (nvrtc.create)(&mut unit, source.as_ptr(), c"axten.cu".as_ptr(), 0, ptr::null(), ptr::null());
            ensure!(status == 0, Kernel, "nvrtcCreateProgram failed with NVRTC error {status}");
            let status = (nvrtc.compile)(unit, options.len() as c_int, options.as_ptr());
            let [log, cubin] = [(nvrtc.log_size, nvrtc.log), (nvrtc.cubin_size, nvrtc.cubin)].map(|(size, read)| {
                let mut len = 0;
                (size(unit, &mut len) == 0 && len > 0).then_some(())?;
                let mut bytes = vec![0u8; len];
                (read(unit, bytes.as_mut_ptr().cast()) == 0).then_some(bytes)
            });
            (nvrtc.destroy)(&mut unit);
            (status, log.unwrap_or_default(), cubin)
        };
        let (log, (major, minor)) =
            (CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy(), self.version);
        match (status, cubin) {
            (0, Some(cubin)) => Ok(cubin),
            (INVALID_OPTION, _) => bail!(
                Device,
                "NVRTC {major}.{minor} cannot compile for sm_{arch}; set {VARIABLE} to a version that can ({})",
                log.trim()
            ),
            _ => bail!(Kernel, "it does not compile (NVRTC error {status}):\n{}", log.trim()),
        }
    }
}

/// The paths to try for one of NVIDIA's libraries, newest first, of the versions that the driver runs.
///
/// `file_name` gives its name for a major version of CUDA. That comes first, for the loader to find, and then
/// each such file in the active Python and conda environments and the toolkits.
pub fn library_paths(file_name: impl Fn(u32) -> String) -> impl Iterator<Item = PathBuf> {
    (driver::OLDEST..=driver::start().unwrap_or(NEWEST)).rev().map(file_name).flat_map(|name| {
        let folders = prefixes().flat_map(|prefix| FOLDERS.iter().map(move |folder| (prefix.clone(), folder)));
        let bare = [PathBuf::from(&name)];
        bare.into_iter().chain(folders.flat_map(move |(prefix, folder)| matching(&prefix, &format!("{folder}/{name}"))))
    })
}

fn file_name(major: u32) -> String {
    if cfg!(windows) { format!("nvrtc64_{major}0_0.dll") } else { format!("libnvrtc.so.{major}") }
}

/// The active Python and conda environments, the toolkit, and whatever has its programs on the `PATH`.
fn prefixes() -> impl Iterator<Item = PathBuf> {
    let named = ["VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os);
    let programs: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    named
        .map(PathBuf::from)
        .chain(programs.into_iter().filter_map(|folder| Some(folder.parent()?.into())))
        .chain(env::home_dir().map(|home| home.join(".local")))
        .chain(["/usr/local/cuda".into()])
        .filter(|prefix| prefix.is_absolute())
}

fn matching(folder: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let folder = glob::Pattern::escape(&folder.to_string_lossy());
    glob::glob(&format!("{folder}/{pattern}")).into_iter().flatten().flatten()
}
