//! `cargo xtask bench`: axten beside its peers and the floor, on the declared cases.

use anyhow::{Context, Result, ensure};
use axten_bench_harness::{Case, Catalog, Table};

use super::peers::{PeerTimes, Rival};
use super::report::Report;
use super::timing::{Timer, Timing};
use super::{chart, machine, markdown};
use crate::workspace::Workspace;

const PAGE: &str = "docs/performance.md";

/// The machine's speed drifts within seconds. So axten, the floor and the peers take turns on each case, and
/// each keeps the least of its medians.
const TURNS: usize = 4;
const TURN_SECONDS: f64 = 0.06;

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

    let (mut timer, mut peers) = (Timer::build(workspace)?, PeerTimes::load(workspace)?);
    let cases: Vec<Case> = catalog.timed().cloned().collect();
    let mut rivals = if no_peers { Vec::new() } else { peers.find_rivals(workspace, &cases)? };
    let mut tables = Vec::new();
    for table in &catalog.speed {
        let time = |case| in_turns(case, &mut timer, &mut peers, &mut rivals);
        let timings = table.cases.iter().map(time).collect::<Result<Vec<_>>>()?;
        let report = Report { name: &table.name, timings, peers: &peers };
        println!("\n{}\n\n{}", report.name, report.markdown());
        tables.push((&table.name, report.timings));
        peers.save(workspace)?;
    }
    if filters.is_empty() && !no_peers {
        let reports: Vec<_> =
            tables.into_iter().map(|(name, timings)| Report { name, timings, peers: &peers }).collect();
        publish(workspace, &reports, &peers).with_context(|| format!("updating {PAGE}"))?;
    }
    Ok(())
}

fn in_turns(case: &Case, timer: &mut Timer, peers: &mut PeerTimes, rivals: &mut [Rival]) -> Result<Timing> {
    let mut least = Timing { case: case.clone(), axten: f64::INFINITY, floor: f64::INFINITY };
    // As a peer does, it stays in one process, and so has no more luck with its addresses.
    let mut axten = timer.axten.start()?;
    for _ in 0..TURNS {
        least.floor = least.floor.min(timer.floor.measure(&case.yardstick(), TURN_SECONDS)?);
        least.axten = least.axten.min(axten.take_turn(case, TURN_SECONDS)?.context("axten left out a case")?);
        peers.take_turns(rivals, case, TURN_SECONDS)?;
    }
    Ok(least)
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
