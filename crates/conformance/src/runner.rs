//! Runs one case at a time, and notes what became of it.

use std::any::Any;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use axten_tensor_core::{DType, Device, Error, ErrorKind, Result};

use crate::{Case, Outcome, Size, Suite};

/// Why a case ended early.
pub enum Stop {
    Failed(String),
    Skipped(String),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(format!("error: {error}"))
    }
}

pub type Checked<T = ()> = Result<T, Stop>;

/// Fails the case with a message unless a condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if let false = $condition {
            return Err($crate::runner::Stop::Failed(format!($($message)+)));
        }
    };
}
pub(crate) use require;

/// Fails the case unless `result` is an error of this kind.
pub fn require_error<T>(result: Result<T>, kind: ErrorKind) -> Checked<Error> {
    let error = result.err().ok_or_else(|| Stop::Failed(format!("expected an error of kind {kind:?}, got none")))?;
    require!(error.kind() == kind, "expected an error of kind {kind:?}, got: {error:?}");
    Ok(error)
}

/// Skips the case unless the device stores `dtype`.
pub fn needs(device: &Device, dtype: DType) -> Checked {
    if device.dtypes().contains(dtype) { Ok(()) } else { Err(Stop::Skipped(format!("no storage for {dtype}"))) }
}

pub struct Runner<'a> {
    suite: &'a Suite,
    device: &'a Device,
    cases: Vec<Case>,
    /// The ops that have rows, whether or not the filter lets them run.
    pub covered: BTreeSet<&'static str>,
}

impl<'a> Runner<'a> {
    pub fn new(suite: &'a Suite, device: &'a Device) -> Self {
        Self { suite, device, cases: Vec::new(), covered: BTreeSet::new() }
    }

    pub fn finish(self) -> Vec<Case> {
        self.cases
    }

    pub fn size(&self) -> Size {
        self.suite.size
    }

    pub fn is_large(&self) -> bool {
        self.suite.size == Size::Large
    }

    /// How many random cases to draw, given the standard number.
    pub fn draws(&self, standard: usize) -> usize {
        match self.suite.size {
            Size::Short => standard.div_ceil(8),
            Size::Standard => standard,
            Size::Large => standard * 4,
        }
    }

    /// One dtype of each width, for cases that only move data.
    pub fn widths(&self) -> [DType; 5] {
        [DType::U8, DType::F16, DType::F32, DType::I64, DType::Complex128].map(|usual| self.like(usual))
    }

    /// `usual`, or another dtype of its width if the device stores only that.
    pub fn like(&self, usual: DType) -> DType {
        let stored = self.device.dtypes();
        let other = stored.iter().filter(|other| other.size() == usual.size()).last();
        other.filter(|_| !stored.contains(usual)).unwrap_or(usual)
    }

    /// The dtypes for cases that depend on more than the width.
    pub fn dtypes(&self) -> Vec<DType> {
        if self.suite.size == Size::Short { self.widths().into() } else { DType::ALL.into() }
    }

    /// Runs `body`, or skips it if the device lacks one of `dtypes`.
    pub fn case(&mut self, name: String, dtypes: &[DType], body: impl Fn(&Device) -> Checked) {
        self.run(name, dtypes, &body);
    }

    fn run(&mut self, name: String, dtypes: &[DType], body: &dyn Fn(&Device) -> Checked) {
        if !name.contains(&self.suite.filter) {
            return;
        }
        if self.suite.trace {
            eprintln!("{name}");
        }
        let device = self.device;
        let result = catch_unwind(AssertUnwindSafe(|| {
            dtypes.iter().try_for_each(|&dtype| needs(device, dtype))?;
            // A fault in work that runs later belongs to this case, and not to the next.
            body(device).and(device.synchronize().map_err(Stop::from))
        }));
        let outcome = match result {
            Ok(Ok(())) => Outcome::Passed,
            Ok(Err(Stop::Failed(fault))) => Outcome::Failed(fault),
            Ok(Err(Stop::Skipped(reason))) => Outcome::Skipped(reason),
            Err(panic) => Outcome::Failed(format!("panic: {}", message(&*panic))),
        };
        self.cases.push(Case { name, outcome });
    }
}

fn message(panic: &(dyn Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("no message")
}
