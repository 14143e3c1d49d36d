//! Tables that report every failing row.

use std::fmt::Debug;
use std::panic::Location;

use axten_tensor_core::{ErrorKind, Result};

/// Collects failures, and fails the test with all of them when it is dropped.
#[derive(Default)]
pub struct Table(Vec<String>);

impl Table {
    #[track_caller]
    pub fn check(&mut self, holds: bool, complaint: impl FnOnce() -> String) {
        if !holds {
            self.0.push(format!("{}: {}", Location::caller(), complaint()));
        }
    }

    #[track_caller]
    pub fn equal<A: PartialEq<B> + Debug, B: Debug>(&mut self, got: A, expected: B) {
        self.check(got == expected, || format!("got {got:?}, expected {expected:?}"));
    }

    /// `result` is an error of this kind, whose message has all of `words`.
    #[track_caller]
    pub fn fails<T: Debug>(&mut self, result: Result<T>, kind: ErrorKind, words: &[&str]) {
        let error = result.as_ref().err().filter(|error| error.kind() == kind);
        let holds = error.is_some_and(|error| words.iter().all(|word| error.to_string().contains(word)));
        self.check(holds, || format!("got {result:?}, expected {kind:?} with {words:?}"));
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        assert!(self.0.is_empty() || std::thread::panicking(), "{} rows failed:\n{}", self.0.len(), self.0.join("\n"));
    }
}
