//! Brackets, rows and line breaks around the words of a tensor's elements.

use std::fmt;

use super::EDGE;

const LINE_WIDTH: usize = 75;

const GAP: &str = "...";

/// What is shown of one axis.
pub struct Axis {
    len: usize,
    /// Whether indices are left out after the first [`EDGE`].
    pub has_gap: bool,
}

impl Axis {
    pub fn new(extent: usize, abridged: bool) -> Self {
        let has_gap = abridged && extent > 2 * EDGE;
        Self { len: if has_gap { 2 * EDGE } else { extent }, has_gap }
    }

    /// The words under each index that is shown, with `None` for the gap.
    fn entries<'a>(&self, words: &'a [String]) -> impl Iterator<Item = Option<&'a [String]>> {
        let entries = words.chunks(words.len() / self.len).map(Some);
        entries.clone().take(EDGE).chain(self.has_gap.then_some(None)).chain(entries.skip(EDGE))
    }
}

/// Writes `words`, of which there is one for each element shown, in row-major order.
pub fn write(f: &mut fmt::Formatter<'_>, axes: &[Axis], words: &[String]) -> fmt::Result {
    block(f, axes, words, 1)
}

/// `depth` counts the brackets that are open around the entries of the first of `axes`.
fn block(f: &mut fmt::Formatter<'_>, axes: &[Axis], words: &[String], depth: usize) -> fmt::Result {
    let [axis, inner @ ..] = axes else { return f.write_str(&words[0]) };
    f.write_str("[")?;
    if inner.is_empty() {
        row(f, axis.entries(words).map(|entry| entry.map_or(GAP, |words| &words[0])), depth)?;
    } else {
        for (index, entry) in axis.entries(words).enumerate() {
            if index > 0 {
                write!(f, "{}{:depth$}", "\n".repeat(inner.len()), "")?;
            }
            match entry {
                Some(words) => block(f, inner, words, depth + 1)?,
                None => f.write_str(GAP)?,
            }
        }
    }
    f.write_str("]")
}

fn row<'a>(f: &mut fmt::Formatter<'_>, words: impl Iterator<Item = &'a str>, depth: usize) -> fmt::Result {
    // Every line leaves room for the brackets on both sides.
    let room = LINE_WIDTH.saturating_sub(2 * depth);
    let mut line = String::new();
    for word in words {
        if !line.is_empty() {
            line.push(' ');
            if line.len() + word.len() > room {
                write!(f, "{}\n{:depth$}", line.trim_end(), "")?;
                line.clear();
            }
        }
        line.push_str(word);
    }
    f.write_str(&line)
}
