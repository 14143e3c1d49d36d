//! Calls any registered op by name on `.npy` files, and on tensors in `.npz` and `.safetensors` archives.
//!
//! ```text
//! cargo run --release --example op -- tile crates/axten/examples/matrix.npy repeats=2,2
//! ```

use std::env;
use std::ffi::{OsStr, OsString};
use std::hint::black_box;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use axten::{Attr, Attrs, BackendInfo, Device, Input, Op, OutputKind, ParamKind, Tensor, Value};
use axten::{npy, npz, safetensors};

const USAGE: &str = "\
usage: op OP [INPUT.npy]... [NAME=VALUE]... [-o OUT.npy] [--device cuda:0] [--time]

A VALUE is a number, a comma list (which may be empty), a word or a .npy file.
In place of any .npy file, FILE.npz:NAME or FILE.safetensors:NAME is one tensor of an archive.
Saving to an archive keeps its other tensors.
  -o OUT.npy     saves the result instead of printing it; several go to OUT.0.npy, OUT.1.npy, ...
  --device NAME  moves the inputs there first
  --time         prints, last, the median time of the call as median_us=NUMBER";

/// A batch of calls this long hides the cost of reading the clock and of waiting for the device.
const BATCH: Duration = Duration::from_micros(500);
const WARM_UP: Duration = Duration::from_millis(50);
const MEASURE: Duration = Duration::from_millis(250);
const MIN_SAMPLES: usize = 5;

fn main() -> ExitCode {
    let Err(error) = run(&mut io::stdout().lock()) else { return ExitCode::SUCCESS };
    // Whoever reads the output has seen enough, as `head` does.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {}", error.to_string().replace(char::is_control, " "));
    ExitCode::FAILURE
}

fn run(stdout: &mut impl Write) -> Result<()> {
    let Some(options) = Options::parse(env::args_os().skip(1))? else { return list(stdout) };
    let output = options.output.as_deref().map(Place::parse).transpose()?;
    let call = Call::new(&options)?;
    let results = call.run()?;
    match output {
        Some(place) => save(&place, call.op, &results)?,
        None => print(stdout, &results)?,
    }
    drop(results);
    if options.time {
        writeln!(stdout, "median_us={:.3}", call.median_seconds()? * 1e6)?;
    }
    Ok(stdout.flush()?)
}

#[derive(Default)]
struct Options {
    op: String,
    /// The inputs and attributes.
    operands: Vec<OsString>,
    output: Option<OsString>,
    device: Option<Device>,
    time: bool,
}

impl Options {
    /// `None` asks for the list.
    fn parse(mut args: impl ExactSizeIterator<Item = OsString>) -> Result<Option<Self>> {
        if args.len() == 0 {
            return Ok(None);
        }
        let mut options = Self::default();
        while let Some(arg) = args.next() {
            let mut value = || args.next().with_context(|| format!("{} needs a value after it", arg.display()));
            match &*arg.to_string_lossy() {
                "-h" | "--help" => return Ok(None),
                "-o" => ensure!(options.output.replace(value()?).is_none(), "-o is given twice"),
                "--device" => options.device = Some(value()?.to_string_lossy().parse()?),
                "--time" => options.time = true,
                flag if flag.starts_with('-') => {
                    bail!("there is no option {flag}; they are -o OUT.npy, --device NAME and --time")
                }
                _ => options.operands.push(arg),
            }
        }
        ensure!(!options.operands.is_empty(), "no op is named; run with no arguments to list them");
        options.op = options.operands.remove(0).to_string_lossy().into_owned();
        Ok(Some(options))
    }
}

/// An op with its arguments loaded.
struct Call {
    op: &'static Op,
    inputs: Vec<Tensor>,
    attrs: Attrs,
    device: Device,
}

impl Call {
    fn new(options: &Options) -> Result<Self> {
        let op = Op::find(&options.op)?;
        let device = options.device.clone().map_or_else(Device::cpu, Ok)?;
        let (mut inputs, mut attrs) = (Vec::new(), Attrs::new());
        for operand in &options.operands {
            match split_assignment(operand).map(|(name, value)| (op.attribute(name), value)) {
                Some((Ok(param), value)) => {
                    let place = Place::parse(value)?;
                    let attr = if matches!(place, Place::Member(..)) || value.as_encoded_bytes().ends_with(b".npy") {
                        Attr::Tensor(place.load()?)
                    } else {
                        param.parse(&value.to_string_lossy())?
                    };
                    ensure!(attrs.set(param.name, attr).is_none(), "`{}` is given twice", param.name);
                }
                Some((Err(error), _)) if !Place::parse(operand)?.path().exists() => {
                    bail!("{error}, and there is no file {}", operand.display())
                }
                _ => inputs.push(Place::parse(operand)?.load()?.to_device(&device)?),
            }
        }
        // An op with no input to follow is told its device.
        for param in op.attributes().filter(|param| param.kind == ParamKind::Device) {
            if attrs.get(param.name).is_none() {
                attrs.set(param.name, device.clone());
            }
        }
        Ok(Self { op, inputs, attrs, device })
    }

    fn borrow_inputs(&self) -> Vec<&dyn Input> {
        self.inputs.iter().map(|input| input as _).collect()
    }

    fn run(&self) -> Result<Vec<Box<dyn Value>>> {
        Ok(self.op.call(&self.borrow_inputs(), &self.attrs)?)
    }

    /// The time that `count` calls take, with each result made contiguous and dropped.
    fn time_batch(&self, count: u32) -> Result<Duration> {
        let inputs = self.borrow_inputs();
        let start = Instant::now();
        for _ in 0..count {
            for result in self.op.call(black_box(&inputs), &self.attrs)? {
                if result.is::<Tensor>() {
                    black_box(result.downcast_ref::<Tensor>()?.contiguous()?);
                }
            }
        }
        self.device.synchronize()?;
        Ok(start.elapsed())
    }

    fn median_seconds(&self) -> Result<f64> {
        let (mut count, start) = (1, Instant::now());
        while start.elapsed() < WARM_UP {
            if self.time_batch(count)? < BATCH {
                count *= 2;
            }
        }
        let (mut samples, start) = (Vec::new(), Instant::now());
        while samples.len() < MIN_SAMPLES || start.elapsed() < MEASURE {
            samples.push(self.time_batch(count)?);
        }
        samples.sort();
        Ok(samples[samples.len() / 2].as_secs_f64() / f64::from(count))
    }
}

/// Where a tensor is read from or saved to.
enum Place<'a> {
    Npy(&'a Path),
    Member(Archive, &'a Path, &'a str),
}

#[derive(Clone, Copy)]
enum Archive {
    Npz,
    Safetensors,
}

impl<'a> Place<'a> {
    /// The first colon that follows an archive's extension ends the path, so both parts may hold others.
    fn parse(arg: &'a OsStr) -> Result<Self> {
        let archive_of = |path: &OsStr| {
            let kinds = [(".npz", Archive::Npz), (".safetensors", Archive::Safetensors)];
            let found = kinds.into_iter().find(|(end, _)| path.as_encoded_bytes().ends_with(end.as_bytes()));
            found.map(|(_, archive)| archive)
        };
        if let Some((archive, path, name)) =
            splits(arg, b':').find_map(|(path, name)| Some((archive_of(path)?, path, name)))
        {
            let name = name.to_str().filter(|name| !name.is_empty());
            let name = name.with_context(|| format!("{} needs a tensor's name after the colon", path.display()))?;
            return Ok(Self::Member(archive, path.as_ref(), name));
        }
        ensure!(archive_of(arg).is_none(), "{0} is an archive; name a tensor in it, as {0}:NAME", arg.display());
        Ok(Self::Npy(arg.as_ref()))
    }

    fn path(&self) -> &Path {
        let (Self::Npy(path) | Self::Member(_, path, _)) = self;
        path
    }

    fn load(&self) -> axten::Result<Tensor> {
        match *self {
            Self::Npy(path) => npy::load(path),
            Self::Member(Archive::Npz, path, name) => npz::Archive::open(path)?.tensor(name),
            Self::Member(Archive::Safetensors, path, name) => safetensors::Checkpoint::open(path)?.tensor(name),
        }
    }
}

/// Each way to cut `arg` at an ASCII `separator`. It may hold a path, which need not be UTF-8.
fn splits(arg: &OsStr, separator: u8) -> impl Iterator<Item = (&OsStr, &OsStr)> {
    assert!(separator.is_ascii());
    let bytes = arg.as_encoded_bytes();
    // SAFETY: these are the bytes of an `OsStr`, cut next to an ASCII character.
    let part = |bytes| unsafe { OsStr::from_encoded_bytes_unchecked(bytes) };
    (0..bytes.len())
        .filter(move |&at| bytes[at] == separator)
        .map(move |at| (part(&bytes[..at]), part(&bytes[at + 1..])))
}

/// Splits `NAME=VALUE`.
fn split_assignment(arg: &OsStr) -> Option<(&str, &OsStr)> {
    let (name, value) = splits(arg, b'=').next()?;
    let name = name.to_str()?;
    name.chars().all(|char| char.is_alphanumeric() || char == '_').then_some((name, value))
}

fn print(stdout: &mut impl Write, results: &[Box<dyn Value>]) -> Result<()> {
    for result in results {
        match result.downcast_ref::<Tensor>() {
            Ok(tensor) => writeln!(stdout, "{tensor}")?,
            Err(_) => writeln!(stdout, "{result:?}")?,
        }
    }
    Ok(())
}

/// Whether the results are numbered depends on the op alone, so that a script can rely on their names.
fn save(place: &Place<'_>, op: &Op, results: &[Box<dyn Value>]) -> Result<()> {
    let tensors = results.iter().map(|result| result.downcast_ref::<Tensor>()).collect::<Result<Vec<_>, _>>();
    let tensors = tensors.map_err(|error| anyhow!("only tensors can be saved: {error}"))?;
    let is_single = matches!(op.outputs(), [OutputKind::Tensor]);
    let mut numbered = tensors.into_iter().enumerate();
    Ok(match *place {
        Place::Npy(path) => numbered.try_for_each(|(index, tensor)| {
            npy::save(if is_single { path.into() } else { path.with_extension(format!("{index}.npy")) }, tensor)
        }),
        Place::Member(archive, path, name) => {
            let named = numbered
                .map(|(index, tensor)| (if is_single { name.into() } else { format!("{name}.{index}") }, tensor));
            match archive {
                Archive::Npz => npz::update(path, named),
                Archive::Safetensors => safetensors::update(path, named),
            }
        }
    }?)
}

fn list(stdout: &mut impl Write) -> Result<()> {
    writeln!(stdout, "{USAGE}\n\nbackends:")?;
    for backend in BackendInfo::all() {
        writeln!(stdout, "  {backend}")?;
        if let Err(error) = Device::open(backend.name(), 0) {
            writeln!(stdout, "      {error}")?;
        }
    }
    writeln!(stdout, "\nops:")?;
    for op in Op::all() {
        writeln!(stdout, "  {op}\n      {}", op.summary())?;
    }
    Ok(())
}
