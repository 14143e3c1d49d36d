//! The suite that any backend runs against itself. In a test it is one line:
//!
//! ```
//! axten_conformance::check("cpu");
//! ```
//!
//! It covers storage, fills, transfers, copies between views, casts and the built-in ops. Expected
//! values are worked out here, index by index, with no backend's help. What a backend does not
//! register is reported as skipped. [`Suite`] chooses the cases, and needs no test harness.
//!
//! It depends on the core, the op crates, and the CPU backend, through which data reaches a device.

#![deny(unsafe_code)]

mod array;
mod call;
mod cases;
mod layouts;
mod operand;
mod report;
mod runner;

use std::str::FromStr;

use axten_backend_cpu as _;
use axten_ops_math as _;
use axten_ops_movement as _;
use axten_tensor_core::{Device, Error, Result, bail};
pub use report::{Case, Outcome, Report};

/// Runs the standard suite on a device, and prints the report.
///
/// # Panics
///
/// With the report, unless it [is a success](Report::is_success).
#[track_caller]
pub fn check(device: impl IntoDevice) {
    Suite::new().check(device);
}

/// Runs the standard suite on a device.
pub fn run(device: impl IntoDevice) -> Report {
    Suite::new().run(device)
}

/// A choice of cases. A case has the same name and data in every run.
///
/// ```
/// use axten_conformance::{Size, Suite};
///
/// let report = Suite::new().size(Size::Short).filter("tile/").run("cpu");
/// println!("{report}");
/// assert!(report.is_success() && report.skipped().next().is_none());
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Suite {
    size: Size,
    filter: String,
    trace: bool,
}

impl Suite {
    /// The standard suite.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how much to run.
    pub fn size(self, size: Size) -> Self {
        Self { size, ..self }
    }

    /// Keeps only the cases whose name contains `text`.
    pub fn filter(self, text: impl Into<String>) -> Self {
        Self { filter: text.into(), ..self }
    }

    /// Writes each case's name to standard error before it runs, to find one that hangs or crashes.
    pub fn trace(self, trace: bool) -> Self {
        Self { trace, ..self }
    }

    /// Runs the cases. An error or a panic fails its own case, and the others still run. A device
    /// that cannot be opened fails the case `open`.
    pub fn run(&self, device: impl IntoDevice) -> Report {
        match device.into_device() {
            Ok(device) => {
                let mut runner = runner::Runner::new(self, &device);
                cases::run(&mut runner);
                Report::new(device.to_string(), runner.finish())
            }
            Err(error) => {
                let open = Case { name: "open".into(), outcome: Outcome::Failed(error.to_string()) };
                Report::new("no device".into(), vec![open])
            }
        }
    }

    /// Runs the cases, and prints the report.
    ///
    /// # Panics
    ///
    /// With the report, unless it [is a success](Report::is_success).
    #[track_caller]
    pub fn check(&self, device: impl IntoDevice) {
        let report = self.run(device);
        assert!(report.is_success(), "{report}");
        println!("{report}");
    }
}

/// How much to run. It parses from `short`, `standard` or `large`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Size {
    /// Each kind of case, with one dtype of each width and few random layouts: for a sanitizer.
    Short,
    /// Every dtype, on shapes small enough for an emulated device.
    #[default]
    Standard,
    /// Also tensors of about a million elements, which reach the paths for many threads or blocks.
    Large,
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "short" => Ok(Self::Short),
            "standard" => Ok(Self::Standard),
            "large" => Ok(Self::Large),
            _ => bail!(Argument, "unknown size {text:?}; the sizes are short, standard and large"),
        }
    }
}

/// A [`Device`], or the name of one, such as `"cuda:0"`.
pub trait IntoDevice {
    /// Opens it.
    fn into_device(self) -> Result<Device>;
}

impl IntoDevice for Device {
    fn into_device(self) -> Result<Device> {
        Ok(self)
    }
}

impl IntoDevice for &Device {
    fn into_device(self) -> Result<Device> {
        Ok(self.clone())
    }
}

impl IntoDevice for &str {
    fn into_device(self) -> Result<Device> {
        self.parse()
    }
}
