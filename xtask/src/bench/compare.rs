//! `cargo xtask bench`: axten beside its peers and the floor, on the declared cases.

use anyhow::{Context, Result, ensure};
use axten_bench_harness::{Case, Catalog, Table};

use super::peers::PeerTimes;
use super::report::Report;
use super::timing::Timing;
use super::{chart, machine, markdown};
use crate::workspace::Workspace;

const PAGE: &str = "docs/performance.md";

/// The time that each library gets for each case.
const SECONDS: f64 = 0.2;

/// The same when axten runs alone, as it does after every edit while it is being tuned.
const TUNING_SECONDS: f64 = 0.15;

/// The arguments of `cargo xtask bench`.
#[derive(clap::Args)]
pub struct Args {
    /// Times only the tables and ops of these names, and the cases whose names contain one. Leaves docs/ alone.
    filters: Vec<String>,
    /// Takes the peers' times from the last run that measured them. Leaves docs/ alone.
    #[arg(long)]
    no_peers: bool,
}

/// Measures and prints the tables. A complete run also writes them into the docs.
pub fn run(workspace: &Workspace, Args { filters, no_peers }: Args) -> Result<()> {
    let mut catalog = Catalog::load()?;
    if !filters.is_empty() {
        let matches = |filter: &str, table: &str, case: &Case| {
            table == filter || case.op.name() == filter || case.name.contains(filter)
        };
        for filter in &filters {
            let known = catalog.speed.iter().any(|t| t.cases.iter().any(|case| matches(filter, &t.name, case)));
            ensure!(known, "nothing in benches/cases.toml matches `{filter}`");
        }
        for Table { name, cases } in &mut catalog.speed {
            cases.retain(|case| filters.iter().any(|filter| matches(filter, name, case)));
        }
        catalog.speed.retain(|table| !table.cases.is_empty());
    }

    let seconds = if no_peers { TUNING_SECONDS } else { SECONDS };
    let mut peers = PeerTimes::load(workspace)?;
    if !no_peers {
        peers.measure(workspace, &catalog.timed().cloned().collect::<Vec<Case>>(), seconds)?;
    }

    let mut reports = Vec::new();
    for table in &catalog.speed {
        let timings = Timing::measure_beside(workspace, &table.cases, seconds, Case::yardstick)?;
        let report = Report { name: &table.name, timings, peers: &peers };
        println!("\n{}\n\n{}", report.name, report.markdown());
        reports.push(report);
    }
    if filters.is_empty() && !no_peers {
        publish(workspace, &reports, &peers).with_context(|| format!("updating {PAGE}"))?;
    }
    Ok(())
}

fn publish(workspace: &Workspace, reports: &[Report], peers: &PeerTimes) -> Result<()> {
    let sh = workspace.shell()?;
    let machine = format!("Medians on {}.", machine::describe()?);
    let mut section = format!("{machine}\nPeers: {}.\n\n{}\n", peers.versions().join(", "), Report::key());
    for report @ Report { name, .. } in reports {
        sh.write_file(format!("docs/{name}.svg"), chart::draw(report, &machine)?)?;
        let image = format!("![The time of each peer on {name}, relative to axten's]({name}.svg)");
        section += &format!("\n### {name}\n\n{}\n{image}\n", report.markdown());
    }
    sh.write_file(PAGE, markdown::splice(&sh.read_file(PAGE)?, &section)?)?;
    eprintln!("wrote {PAGE} and its charts");
    Ok(())
}
