//! Calls any registered op by name on `.npy` files.
//!
//! ```text
//! cargo run --release --example op -- tile crates/axten/examples/matrix.npy repeats=2,2
//! ```

use std::env;
use std::ffi::{OsStr, OsString};
use std::hint::black_box;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use axten::{Attr, Attrs, BackendInfo, Device, Input, Op, OutputKind, ParamKind, Tensor, Value, npy};

const USAGE: &str = "\
usage: op OP [INPUT.npy]... [NAME=VALUE]... [-o OUT.npy] [--device cuda:0] [--time]

A VALUE is a number, a comma list (which may be empty), a word or a .npy file.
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
    let call = Call::new(&options)?;
    let results = call.run()?;
    match &options.output {
        Some(path) => save(path, call.op, &results)?,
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
    output: Option<PathBuf>,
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
                "-o" => ensure!(options.output.replace(value()?.into()).is_none(), "-o is given twice"),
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
                    let is_file = value.as_encoded_bytes().ends_with(b".npy");
                    let attr = if is_file {
                        Attr::Tensor(npy::load(value)?)
                    } else {
                        param.parse(&value.to_string_lossy())?
                    };
                    ensure!(attrs.set(param.name, attr).is_none(), "`{}` is given twice", param.name);
                }
                Some((Err(error), _)) if !Path::new(operand).exists() => {
                    bail!("{error}, and there is no file {}", operand.display())
                }
                _ => inputs.push(npy::load(operand)?.to_device(&device)?),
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

/// Splits `NAME=VALUE`. The value may be a path, which need not be UTF-8.
fn split_assignment(arg: &OsStr) -> Option<(&str, &OsStr)> {
    let mut parts = arg.as_encoded_bytes().splitn(2, |&byte| byte == b'=');
    let (name, value) = (str::from_utf8(parts.next()?).ok()?, parts.next()?);
    let is_name = name.chars().all(|char| char.is_alphanumeric() || char == '_');
    // SAFETY: these are the bytes of an `OsStr`, cut just after an ASCII character.
    is_name.then(|| (name, unsafe { OsStr::from_encoded_bytes_unchecked(value) }))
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

/// Whether the files are numbered depends on the op alone, so that a script can rely on their names.
fn save(path: &Path, op: &Op, results: &[Box<dyn Value>]) -> Result<()> {
    let tensors = results.iter().map(|result| result.downcast_ref::<Tensor>()).collect::<Result<Vec<_>, _>>();
    let tensors = tensors.map_err(|error| anyhow!("only tensors can be saved: {error}"))?;
    if let ([OutputKind::Tensor], [tensor]) = (op.outputs(), &tensors[..]) {
        return Ok(npy::save(path, tensor)?);
    }
    for (index, tensor) in tensors.iter().enumerate() {
        npy::save(path.with_extension(format!("{index}.npy")), tensor)?;
    }
    Ok(())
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
