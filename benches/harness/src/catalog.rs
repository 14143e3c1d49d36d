//! The cases declared in `cases.toml`.

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::Case;

/// Cases that are reported and averaged together.
#[derive(Debug, Deserialize)]
pub struct Table {
    /// The table's heading, and the file name of its chart.
    pub name: String,
    /// Its rows.
    pub cases: Vec<Case>,
}

/// One call at two sizes, each as the command line spells it.
#[derive(Debug, Deserialize)]
pub struct Growth {
    /// The smaller.
    pub small: String,
    /// The larger.
    pub large: String,
}

/// Every declared case.
#[derive(Debug, Deserialize)]
pub struct Catalog {
    /// The cases that are timed.
    pub speed: Vec<Table>,
    /// The cases whose peak memory is measured.
    pub memory: Vec<Case>,
    /// The cases whose time and memory must grow in proportion.
    pub growth: Vec<Growth>,
}

impl Catalog {
    /// Reads `cases.toml`, and adds a table with the backward pass of each case that has one.
    pub fn load() -> Result<Self> {
        let mut catalog: Self = toml::from_str(include_str!("../../cases.toml")).context("reading cases.toml")?;
        let cases = catalog.timed().filter_map(Case::gradient).collect();
        catalog.speed.push(Table { name: "tile_grad".into(), cases });
        Ok(catalog)
    }

    /// The cases of all the tables.
    pub fn timed(&self) -> impl Iterator<Item = &Case> {
        self.speed.iter().flat_map(|table| &table.cases)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declared_cases_obey_the_rules_of_the_command_line() {
        let catalog = Catalog::load().unwrap();
        for case in catalog.timed().chain(&catalog.memory) {
            assert_eq!(case.to_string().parse::<Case>().unwrap().op, case.op);
        }
    }

    #[test]
    fn growth_is_tenfold() {
        for Growth { small, large } in Catalog::load().unwrap().growth {
            let [from, to] = [&small, &large].map(|case| case.parse::<Case>().unwrap().output_size() as f64);
            assert!((9.9..10.1).contains(&(to / from)), "{small}");
        }
    }
}
