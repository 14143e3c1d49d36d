//! What became of each case.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// One fault often fails hundreds of cases, and the first few of a group say as much as all.
const SHOWN_PER_GROUP: usize = 3;

/// What became of a case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It ran, and all was as expected.
    Passed,
    /// What was wrong: the first index that differs and both values, an error, or a panic.
    Failed(String),
    /// Why it could not run.
    Skipped(String),
}

/// One case of a [`Report`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    /// Its group, a slash and its arguments. [`Suite::filter`](crate::Suite::filter) runs it again.
    pub name: String,
    /// What became of it.
    pub outcome: Outcome,
}

impl Case {
    /// The op or primitive that it tests: the start of its name.
    pub fn group(&self) -> &str {
        self.name.split_once('/').map_or(&self.name, |(group, _)| group)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.outcome {
            Outcome::Passed => write!(f, "passed {}", self.name),
            Outcome::Failed(fault) => write!(f, "FAILED {}\n    {fault}", self.name),
            Outcome::Skipped(reason) => write!(f, "skipped {}\n    {reason}", self.name),
        }
    }
}

/// The outcome of every case of a run.
///
/// It prints a table of counts, the reasons for skipping, and the first failures of each group.
/// `{:#}` prints all the failures.
#[derive(Clone, Debug)]
#[must_use]
pub struct Report {
    device: String,
    cases: Vec<Case>,
}

impl Report {
    pub(crate) fn new(device: String, cases: Vec<Case>) -> Self {
        Self { device, cases }
    }

    /// Every case, in the order that they ran.
    pub fn cases(&self) -> &[Case] {
        &self.cases
    }

    /// The cases that passed.
    pub fn passed(&self) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(|case| case.outcome == Outcome::Passed)
    }

    /// The cases that failed.
    pub fn failed(&self) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(|case| matches!(case.outcome, Outcome::Failed(_)))
    }

    /// The cases that could not run.
    pub fn skipped(&self) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(|case| matches!(case.outcome, Outcome::Skipped(_)))
    }

    /// Whether no case failed, and at least one passed.
    pub fn is_success(&self) -> bool {
        self.failed().next().is_none() && self.passed().next().is_some()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut groups = BTreeMap::<&str, [usize; 3]>::new();
        // Reasons such as "no storage for f16" share a line with those that differ only in what is missing.
        let mut reasons = BTreeMap::<&str, (usize, BTreeSet<&str>)>::new();
        let mut shown = Vec::new();
        for case in &self.cases {
            let [passed, failed, skipped] = groups.entry(case.group()).or_default();
            match &case.outcome {
                Outcome::Passed => *passed += 1,
                Outcome::Failed(_) => {
                    *failed += 1;
                    shown.extend((f.alternate() || *failed <= SHOWN_PER_GROUP).then_some(case));
                }
                Outcome::Skipped(reason) => {
                    *skipped += 1;
                    let (stem, missing) =
                        reason.split_at(reason.rfind(" for ").map_or(reason.len(), |at| at + " for ".len()));
                    let (count, all_missing) = reasons.entry(stem).or_default();
                    *count += 1;
                    all_missing.insert(missing);
                }
            }
        }
        let width = groups.keys().map(|group| group.len()).max().unwrap_or(0);
        writeln!(f, "{:width$}  passed  failed  skipped", "")?;
        for (group, [passed, failed, skipped]) in groups {
            writeln!(f, "{group:width$}  {passed:6}  {failed:6}  {skipped:7}")?;
        }
        for (stem, (count, missing)) in reasons {
            writeln!(f, "skipped {count}: {stem}{}", Vec::from_iter(missing).join(", "))?;
        }
        shown.iter().try_for_each(|case| writeln!(f, "{case}"))?;
        let (passed, failed, skipped) = (self.passed().count(), self.failed().count(), self.skipped().count());
        write!(f, "conformance of {}: {passed} passed, {failed} failed, {skipped} skipped", self.device)?;
        if passed + failed == 0 { f.write_str("; no case ran") } else { Ok(()) }
    }
}
