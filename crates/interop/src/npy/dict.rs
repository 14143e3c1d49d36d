//! The header's Python dictionary, read in one pass and with no recursion.

use axten_tensor_core::{Error, Result, bail, ensure, error};

use super::descr;
use super::header::Header;

/// Reads `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`, however it is spelled.
pub fn parse(text: &str) -> Result<Header> {
    let mut rest = Rest(text);
    let (mut descr, mut fortran_order, mut shape) = (None, None, None);
    rest.expect("{")?;
    rest.items("}", |rest| {
        let key = rest.string()?;
        rest.expect(":")?;
        let repeated = match key {
            "descr" => descr.replace(rest.descr()?).is_some(),
            "fortran_order" => fortran_order.replace(rest.truth()?).is_some(),
            "shape" => shape.replace(rest.shape()?).is_some(),
            _ => {
                bail!(Format, "the header has the key '{}', beside 'descr', 'fortran_order' and 'shape'", excerpt(key))
            }
        };
        ensure!(!repeated, Format, "the header has the key '{key}' twice");
        Ok(())
    })?;
    if !rest.0.chars().all(|padding| padding.is_ascii_whitespace() || padding == '\0') {
        return Err(rest.unexpected("only padding"));
    }
    let missing = |key| error!(Format, "the header lacks the key '{key}'");
    let (dtype, swapped) = descr::parse(descr.ok_or_else(|| missing("descr"))?)?;
    let fortran_order = fortran_order.ok_or_else(|| missing("fortran_order"))?;
    Ok(Header { dtype, swapped, fortran_order, shape: shape.ok_or_else(|| missing("shape"))? })
}

/// The start of a file's own text, fit for a message of one line.
pub fn excerpt(text: &str) -> String {
    let mut chars = text.trim().chars().map(|char| if char.is_control() { ' ' } else { char });
    let start: String = chars.by_ref().take(80).collect();
    if chars.next().is_some() { start + "..." } else { start }
}

/// The text that is still to be read.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    fn unexpected(&self, expected: &str) -> Error {
        match excerpt(self.0).as_str() {
            "" => error!(Format, "the header is malformed: expected {expected} at its end"),
            found => error!(Format, "the header is malformed: expected {expected} at `{found}`"),
        }
    }

    /// Items with commas between them, and perhaps after the last, up to `close`.
    fn items(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        while !self.eat(close) {
            item(self)?;
            if !self.eat(",") {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn string(&mut self) -> Result<&'a str> {
        // Python 2 marks Unicode strings.
        self.eat("u");
        let quoted = |quote| self.0.strip_prefix(quote)?.split_once(quote);
        let (string, rest) = quoted('\'').or_else(|| quoted('"')).ok_or_else(|| self.unexpected("a string"))?;
        self.0 = rest;
        Ok(string)
    }

    /// Anything in brackets is a record or a subarray, and is only quoted, never parsed.
    fn descr(&mut self) -> Result<&'a str> {
        let text = self.0.trim_ascii_start();
        if !text.starts_with(['[', '(', '{']) {
            return self.string();
        }
        let mut depth = 0;
        let end = text.find(|char| {
            depth += i32::from("[({".contains(char)) - i32::from("])}".contains(char));
            depth == 0
        });
        Err(descr::unsupported(&excerpt(end.map_or(text, |end| &text[..=end])), "records"))
    }

    fn truth(&mut self) -> Result<bool> {
        let found = [("True", true), ("False", false)].into_iter().find(|(word, _)| self.eat(word));
        found.map(|(_, truth)| truth).ok_or_else(|| self.unexpected("`True` or `False`"))
    }

    fn shape(&mut self) -> Result<Vec<usize>> {
        let close = if self.eat("[") { "]" } else { self.expect("(").map(|()| ")")? };
        let mut shape = Vec::new();
        self.items(close, |rest| rest.extent().map(|extent| shape.push(extent)))?;
        Ok(shape)
    }

    fn extent(&mut self) -> Result<usize> {
        let (digits, rest) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        if digits.is_empty() {
            return Err(self.unexpected("an extent of 0 or more"));
        }
        // Python 2 marks long integers.
        self.0 = rest.strip_prefix(['L', 'l']).unwrap_or(rest);
        digits.parse().map_err(|_| error!(Overflow, "the extent {} overflows", excerpt(digits)))
    }
}
