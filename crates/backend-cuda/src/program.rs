//! CUDA source, and its instances for each dtype and device.

use std::ffi::CString;
use std::fmt::{self, Write};
use std::sync::{Mutex, OnceLock};

use axten_tensor_core::{DType, Result, SmallVec, ensure, error};

use crate::driver::Function;
use crate::gpu::Gpu;
use crate::{cache, lock};

/// CUDA text, and the place that compile errors in it are to name. [`source!`](crate::source) makes one.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    /// The file that it was written in.
    pub file: &'static str,
    /// The line that it starts on.
    pub line: u32,
    /// The text, which reaches the compiler as it is.
    pub text: &'static str,
}

/// Makes a [`Source`]: `source! { "text" }` of a string that starts on the same line, or
/// `source!(file "name.cu")` of a file beside this one. The braces keep rustfmt from moving the string.
#[macro_export]
macro_rules! source {
    (file $path:literal) => {
        $crate::Source { file: $path, line: 1, text: ::core::include_str!($path) }
    };
    ($text:expr) => {
        $crate::Source { file: ::core::file!(), line: ::core::line!(), text: $text }
    };
}

const HEADER: Source = source!(file "kernels/axten.cuh");

/// A kernel's source, to keep in a `static`. Each [instance](Self::instance) is compiled when it is
/// first launched, and cached in memory and on disk.
///
/// The source follows axten's header, which has the dtypes under their Rust names, `cast<To>(value)`,
/// `Wide<T>`, `PackedAccessor32<T, N>` and `PackedAccessor64<T, N>`.
///
/// ```no_run
/// use axten_accessor::AccessorMutExt;
/// use axten_backend_cuda::{Grid, Program, source};
/// use axten_tensor_core::{DType, Device, Tensor};
///
/// static SCALE: Program = Program::new("scale", source! { r#"
///     extern "C" __global__ void scale(PackedAccessor32<T, 1> x, f32 factor) {
///         i64 i = thread_index();
///         if (i < x.size(0)) x[i] = x[i] * factor;
///     }"# });
///
/// let gpu: Device = "cuda:0".parse()?;
/// let mut x = Tensor::ones_on([1000], DType::F32, &gpu)?;
/// let x = x.packed_accessor32_mut::<f32, 1>()?;
/// // SAFETY: the arguments are the kernel's, and each thread writes one element within `x`.
/// unsafe { SCALE.instance([DType::F32]).launch(&gpu, Grid::covering(1000)?, &[&x, &2.5f32])? };
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
pub struct Program {
    entry: &'static str,
    parameters: &'static [&'static str],
    sources: [Option<Source>; 3],
    /// A list that only grows, so that a launch finds its kernel without a lock.
    loaded: OnceLock<Box<Loaded>>,
    loading: Mutex<()>,
}

struct Loaded {
    device: usize,
    values: Values,
    function: Function,
    next: OnceLock<Box<Loaded>>,
}

type Values = SmallVec<Parameter, 8>;

/// What a name in a [`Program`] stands for in one instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// A type: `using NAME = f32;`.
    Type(DType),
    /// A constant: `constexpr int NAME = 4;`.
    Int(i32),
}

impl From<DType> for Parameter {
    fn from(dtype: DType) -> Self {
        Self::Type(dtype)
    }
}

impl From<i32> for Parameter {
    fn from(value: i32) -> Self {
        Self::Int(value)
    }
}

impl From<bool> for Parameter {
    fn from(value: bool) -> Self {
        Self::Int(value.into())
    }
}

impl Program {
    /// A program whose `source` defines the `extern "C" __global__` function `entry`, with one parameter, `T`.
    pub const fn new(entry: &'static str, source: Source) -> Self {
        let sources = [None, Some(source), None];
        Self { entry, parameters: &["T"], sources, loaded: OnceLock::new(), loading: Mutex::new(()) }
    }

    /// Names its parameters, in place of `T`.
    #[must_use]
    pub const fn parameters(mut self, names: &'static [&'static str]) -> Self {
        self.parameters = names;
        self
    }

    /// Puts `source` ahead of its own, as an `#include` would.
    #[must_use]
    pub const fn preceded_by(mut self, source: Source) -> Self {
        self.sources[0] = Some(source);
        self
    }

    /// Puts `source` behind its own: a loop, say, that calls what that defines.
    #[must_use]
    pub const fn followed_by(mut self, source: Source) -> Self {
        self.sources[2] = Some(source);
        self
    }

    /// It with a value for each parameter.
    #[inline]
    pub fn instance(&self, values: impl IntoIterator<Item: Into<Parameter>>) -> Instance<'_> {
        Instance { program: self, values: values.into_iter().map(Into::into).collect() }
    }

    fn loaded(&self) -> impl Iterator<Item = &Loaded> {
        std::iter::successors(self.loaded.get(), |loaded| loaded.next.get()).map(|loaded| &**loaded)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Program({}<{}>)", self.entry, self.parameters.join(", "))
    }
}

/// A [`Program`] with a value for each of its parameters.
#[derive(Clone)]
pub struct Instance<'a> {
    program: &'a Program,
    values: Values,
}

impl<'a> Instance<'a> {
    /// The name of its function.
    pub fn entry(&self) -> &'static str {
        self.program.entry
    }

    /// The values of its parameters.
    pub fn values(&self) -> &[Parameter] {
        &self.values
    }

    /// All that the compiler is given: the header, the parameters, and the program's text.
    pub fn source(&self) -> Result<String> {
        let names = self.program.parameters;
        ensure!(names.len() == self.values.len(), Argument, "{self} needs a value for each of {names:?}");
        let mut all = String::new();
        append(&mut all, HEADER);
        for (name, value) in names.iter().zip(self.values()) {
            all += &match value {
                Parameter::Type(dtype) => format!("using {name} = {dtype};\n"),
                Parameter::Int(value) => format!("constexpr int {name} = {value};\n"),
            };
        }
        self.program.sources.into_iter().flatten().for_each(|source| append(&mut all, source));
        Ok(all)
    }

    /// Its cubin for a compute capability, such as 90. This needs NVRTC but no GPU, so a test can
    /// check a kernel anywhere.
    pub fn compile(&self, arch: u32) -> Result<Vec<u8>> {
        let cubin = cache::compile_cached(&self.source()?, arch, cache::folder().as_deref());
        cubin.map_err(|error| error.context(format_args!("CUDA kernel {self}")))
    }

    #[inline]
    pub(crate) fn function(&self, gpu: &Gpu) -> Result<&'a Function> {
        self.find(gpu).map_or_else(|| self.load(gpu), Ok)
    }

    #[inline]
    fn find(&self, gpu: &Gpu) -> Option<&'a Function> {
        let found = self.program.loaded().find(|loaded| loaded.device == gpu.index && *loaded.values == *self.values);
        found.map(|loaded| &loaded.function)
    }

    #[cold]
    fn load(&self, gpu: &Gpu) -> Result<&'a Function> {
        let program = self.program;
        let _turn = lock(&program.loading);
        if let Some(function) = self.find(gpu) {
            return Ok(function);
        }
        let entry =
            CString::new(program.entry).map_err(|_| error!(Kernel, "a kernel's name cannot hold a NUL byte"))?;
        let cubin = self.compile(gpu.context.arch)?;
        // SAFETY: the cubin is NVRTC's, directly or with its checksum intact.
        let function = unsafe { gpu.context.load(&cubin, &entry)? };
        let loaded = Loaded { device: gpu.index, values: self.values.clone(), function, next: OnceLock::new() };
        let end = program.loaded().last().map_or(&program.loaded, |last| &last.next);
        Ok(&end.get_or_init(|| Box::new(loaded)).function)
    }
}

fn append(all: &mut String, Source { file, line, text }: Source) {
    let file = file.replace('\\', "/").replace(['"', '\n'], "_");
    let _ = writeln!(all, "#line {line} \"{file}\"\n{text}\n");
}

/// Writes `entry<f32, 4>`.
impl fmt::Display for Instance<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = self.values().iter().map(|value| match value {
            Parameter::Type(dtype) => dtype.to_string(),
            Parameter::Int(value) => value.to_string(),
        });
        write!(f, "{}<{}>", self.entry(), values.collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Debug for Instance<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Some of the instances that the linked crates can launch.
pub struct Listed(pub fn() -> Vec<Instance<'static>>);

inventory::collect!(Listed);

/// Adds an iterator of [`Instance`]s to those that the tests compile.
#[doc(hidden)]
#[macro_export]
macro_rules! list_instances {
    ($instances:expr) => {
        $crate::__private::submit! { $crate::__private::Listed(|| $instances.into_iter().collect()) }
    };
}

/// Every instance that a linked crate has listed, in the order of their names.
pub fn listed_instances() -> Vec<Instance<'static>> {
    let mut all: Vec<_> = inventory::iter::<Listed>().flat_map(|listed| listed.0()).collect();
    all.sort_by_cached_key(Instance::to_string);
    all
}
