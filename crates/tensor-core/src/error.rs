//! The one error type.

use std::fmt;

/// The result of anything in axten that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong: the op, the argument, what was given and what would be right.
///
/// It is one pointer wide, so a `Result` costs next to nothing when all goes well.
/// Make one with [`error!`](crate::error!), [`bail!`](crate::bail) or [`ensure!`](crate::ensure).
#[derive(thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

/// The class of an [`Error`], for programs that react to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A shape, rank, axis or stride that does not fit.
    Shape,
    /// An index or range outside its tensor.
    Index,
    /// The wrong dtype, or the wrong type of value.
    DType,
    /// The wrong device, or one that is linked but cannot be used.
    Device,
    /// Any other bad argument.
    Argument,
    /// A size that does not fit in the address space or the index type.
    Overflow,
    /// An allocation that failed.
    OutOfMemory,
    /// A write to storage that is shared or read-only, or through a layout that overlaps itself.
    NotWritable,
    /// A backend, op or kernel that is not registered, or is registered twice.
    Registry,
    /// A kernel that failed, or broke its contract.
    Kernel,
    /// A file whose contents are malformed or unsupported.
    Format,
    /// A failure of the operating system to read or write.
    Io,
}

#[derive(Debug, thiserror::Error)]
#[error("{}{}{message}", Prefix("", *op, ": "), Prefix("argument `", *argument, "`: "))]
struct Details {
    kind: ErrorKind,
    op: Option<&'static str>,
    argument: Option<&'static str>,
    message: String,
    source: Option<Box<dyn std::error::Error + Send + Sync>>,
}

/// A name between two fixed strings, or nothing.
struct Prefix(&'static str, Option<&'static str>, &'static str);

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.map_or(Ok(()), |name| write!(f, "{}{name}{}", self.0, self.2))
    }
}

impl Error {
    /// An error of the given kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details { kind, op: None, argument: None, message, source: None }))
    }

    /// Names the op that failed. The outermost op wins, since that is the one the user called.
    #[cold]
    #[must_use]
    pub fn in_op(mut self, op: &'static str) -> Self {
        self.0.op = Some(op);
        self
    }

    /// Names the argument at fault.
    #[cold]
    #[must_use]
    pub fn for_argument(mut self, argument: &'static str) -> Self {
        self.0.argument = Some(argument);
        self
    }

    /// Puts `context`, such as a file's name, in front of the message.
    #[cold]
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Keeps the underlying error, for [`std::error::Error::source`].
    #[cold]
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Box::new(source));
        self
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The op that failed, if it was an op.
    pub fn op(&self) -> Option<&'static str> {
        self.0.op
    }

    /// The argument at fault, if one is.
    pub fn argument(&self) -> Option<&'static str> {
        self.0.argument
    }
}

/// Shows the message, since this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, &error).with_source(error)
    }
}

/// Runs `body`, and names `op` in its error.
#[inline(always)]
pub(crate) fn in_op<T>(op: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    body().map_err(|error| error.in_op(op))
}

/// Joins items with commas, for messages that list what would be right.
pub(crate) fn listed(items: impl IntoIterator<Item: fmt::Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

/// Makes an [`Error`] from the name of an [`ErrorKind`] and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, ::core::format_args!($($message)+))
    };
}

/// Returns an [`Error`] made as by [`error!`](crate::error!).
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return ::core::result::Result::Err($crate::error!($($error)+).into())
    };
}

/// Returns an [`Error`] made as by [`error!`](crate::error!) unless a condition holds.
///
/// ```
/// use axten_tensor_core::{Result, ensure};
///
/// fn check(rank: usize) -> Result<()> {
///     ensure!(rank == 2, Shape, "expected a matrix, got rank {rank}");
///     Ok(())
/// }
/// assert_eq!(check(3).unwrap_err().to_string(), "expected a matrix, got rank 3");
/// ```
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if let false = $condition {
            $crate::bail!($($error)+);
        }
    };
}
