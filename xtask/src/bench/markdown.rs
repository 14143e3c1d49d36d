//! Markdown that reads as well in a terminal as on a page.

use std::iter::zip;

use anyhow::{Context, Result};

const START: &str = "<!-- bench:start -->";
const END: &str = "<!-- bench:end -->";

/// A table with `text` columns on the left and `figures` on the right, padded to line up.
pub fn table(text: &[&str], figures: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let heading = text.iter().chain(figures).map(ToString::to_string).collect();
    let mut rows: Vec<Vec<String>> = [heading].into_iter().chain(rows).collect();
    let widths: Vec<usize> = (0..rows[0].len())
        .map(|column| rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max))
        .collect();
    let rule = widths
        .iter()
        .enumerate()
        .map(|(column, width)| "-".repeat(width - 1) + if column < text.len() { "-" } else { ":" });
    rows.insert(1, rule.collect());

    let mut table = String::new();
    for row in &rows {
        for (column, (cell, &width)) in zip(row, &widths).enumerate() {
            table += &if column < text.len() { format!("| {cell:<width$} ") } else { format!("| {cell:>width$} ") };
        }
        table += "|\n";
    }
    table
}

/// A positive number to three figures, or to its last whole one.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].into_iter().filter(|&bound| value < bound).count();
    format!("{value:.decimals$}")
}

/// `page`, with `section` in place of what stands between its markers.
pub fn splice(page: &str, section: &str) -> Result<String> {
    let parts = page.split_once(START).and_then(|(head, rest)| Some((head, rest.split_once(END)?.1)));
    let (head, tail) = parts.with_context(|| format!("expected `{START}` and then `{END}`"))?;
    Ok(format!("{head}{START}\n\n{section}\n{END}{tail}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up() {
        let rows = [vec!["a".into(), figure(0.2134)], vec!["longer".into(), figure(19166.4)]];
        let expected = "\
            | case   |    µs |\n\
            | ------ | ----: |\n\
            | a      | 0.213 |\n\
            | longer | 19166 |\n";
        assert_eq!(table(&["case"], &["µs"], rows.into_iter()), expected);
    }

    #[test]
    fn only_the_marked_section_is_replaced() {
        let page = format!("before\n{START}\nold\n{END}\nafter\n");
        assert_eq!(splice(&page, "new\n").unwrap(), format!("before\n{START}\n\nnew\n\n{END}\nafter\n"));
        assert!(splice(&format!("{END}{START}"), "new\n").is_err());
    }
}
