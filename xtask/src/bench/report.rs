//! One table of cases, with axten set against its peers and the floor.

use axten_bench_harness::commas;

use super::markdown::{figure, table};
use super::peers::{Language, PEERS, PeerTimes};
use super::timing::{MIN_TRAFFIC, Timing};

/// Below this many microseconds the time of a call from Python is mostly Python's own.
const PYTHON_NOISE: f64 = 20.0;

/// The results for one table of `cases.toml`.
pub struct Report<'a> {
    /// The table's name.
    pub name: &'a str,
    /// Its rows.
    pub timings: Vec<Timing>,
    /// The peers' times on them.
    pub peers: &'a PeerTimes,
}

impl Report<'_> {
    /// What an empty cell means.
    pub fn key() -> String {
        format!(
            "A case with under {} KiB of traffic has no floor, nor has matmul. One that only Python peers run, in \
             under {PYTHON_NOISE} µs,\nhas no speed-up, since much of that time is Python's own.",
            MIN_TRAFFIC >> 10
        )
    }

    /// The table, followed by its geometric means.
    pub fn markdown(&self) -> String {
        let rows = self.timings.iter().map(|timing| {
            let Timing { case, axten, floor } = timing;
            let best = self.peers.best(case);
            let bound = timing.is_memory_bound();
            let text = [
                case.name.clone(),
                case.dtype.to_string(),
                commas(&case.shape),
                case.op.arguments(),
                best.map_or("", |(peer, _)| peer.name).into(),
            ];
            let figures = [
                best.map(|(_, micros)| micros),
                Some(*axten),
                bound.then_some(*floor),
                self.speed_up(timing),
                bound.then(|| timing.times_floor()),
            ];
            text.into_iter().chain(figures.map(|f| f.map(figure).unwrap_or_default())).collect()
        });
        let table = table(
            &["case", "dtype", "shape", "arguments", "best peer"],
            &["peer µs", "axten µs", "floor µs", "speed-up", "× floor"],
            rows,
        );
        let means: String =
            [self.headline(), self.floor_means()].into_iter().flatten().map(|mean| format!("- {mean}.\n")).collect();
        format!("{table}\n{means}")
    }

    /// The mean speed-up over the best peer, in words.
    pub fn headline(&self) -> Option<String> {
        let speed_ups: Vec<_> = self.timings.iter().filter_map(|t| self.speed_up(t)).collect();
        Some(format!(
            "axten is {} times as fast as the best peer (geometric mean of {} cases; lowest {})",
            figure(geometric_mean(&speed_ups)?),
            speed_ups.len(),
            figure(speed_ups.iter().copied().reduce(f64::min)?),
        ))
    }

    /// How far each library is from the floor, nearest first. One that lacks a case is left out,
    /// since its mean would not be comparable.
    fn floor_means(&self) -> Option<String> {
        let mean = |time: &dyn Fn(&Timing) -> Option<f64>| {
            let bound = self.timings.iter().filter(|timing| timing.is_memory_bound());
            geometric_mean(&bound.map(|t| Some(time(t)? / t.floor)).collect::<Option<Vec<_>>>()?)
        };
        let mut means = vec![("axten", mean(&|t| Some(t.axten))?)];
        let peers = PEERS.iter().filter_map(|peer| Some((peer.name, mean(&|t| self.peers.get(peer, &t.case))?)));
        means.extend(peers);
        if means.len() > 2 {
            means.push(("the best peer", mean(&|t| Some(self.peers.best(&t.case)?.1))?));
        }
        means.sort_by(|a, b| a.1.total_cmp(&b.1));
        let means: Vec<_> = means.iter().map(|(name, mean)| format!("{name} {}", figure(*mean))).collect();
        Some(format!("Times the floor (geometric mean): {}", means.join(", ")))
    }

    /// The best peer's time over axten's, unless that would credit axten with Python's overhead.
    fn speed_up(&self, Timing { case, axten, .. }: &Timing) -> Option<f64> {
        let (_, best) = self.peers.best(case)?;
        let mut rust = PEERS.iter().filter(|peer| peer.language == Language::Rust);
        let fair = best >= PYTHON_NOISE || rust.any(|peer| self.peers.get(peer, case).is_some());
        fair.then(|| best / axten)
    }
}

fn geometric_mean(values: &[f64]) -> Option<f64> {
    let logs: f64 = values.iter().map(|value| value.ln()).sum();
    (!values.is_empty()).then(|| (logs / values.len() as f64).exp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_takes_each_best_peer_and_leaves_out_python_overhead() {
        let peers = serde_json::from_str(
            r#"{
                "NumPy": {"version": "", "micros": {"tile u8 1 1": 3, "tile u8 2 2": 40, "tile u8 3 3": 19}},
                "rten": {"version": "", "micros": {"tile u8 1 1": 2, "tile u8 2 2": 90}}
            }"#,
        );
        let timings = [("tile u8 1 1", 1.0), ("tile u8 2 2", 5.0), ("tile u8 3 3", 0.1)].map(|(case, axten)| Timing {
            case: case.parse().unwrap(),
            axten,
            floor: 0.0,
        });
        let report = Report { name: "tile", timings: timings.into(), peers: &peers.unwrap() };
        assert_eq!(
            report.headline().unwrap(),
            "axten is 4.00 times as fast as the best peer (geometric mean of 2 cases; lowest 2.00)"
        );
    }
}
