//! A report as an SVG dot plot: a row for each case, and a dot for each peer's time over axten's.

use std::fmt::{self, Write};
use std::iter::zip;

use super::peers::PEERS;
use super::report::Report;
use super::timing::Timing;

const WIDTH: f64 = 940.0;
const LEFT: f64 = 130.0;
const RIGHT: f64 = WIDTH - 30.0;
const TOP: f64 = 84.0;
const ROW: f64 = 24.0;

const GRID: &str = "#e8e8e8";

/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [&str; PEERS.len()] =
    ["#56b4e9", "#d55e00", "#0072b2", "#cc79a7", "#e69f00", "#f0e442", "#009e73", "#000000"];

/// Draws the report, on a white ground so that it also reads on a dark page.
pub fn draw(report: &Report, caption: &str) -> Result<String, fmt::Error> {
    let Report { name, timings, peers } = report;
    let ratio = |peer, timing: &Timing| Some(peers.get(peer, &timing.case)? / timing.axten);
    let floor = |timing: &Timing| timing.is_memory_bound().then(|| timing.floor / timing.axten);

    // The axis runs over whole powers of two, and always includes axten's own time.
    let dots = timings.iter().flat_map(|t| PEERS.iter().map(|p| ratio(p, t)).chain([floor(t)]));
    let (low, high) = dots
        .flatten()
        .map(f64::log2)
        .fold((-1, 1), |(low, high), power| (i32::min(low, power.floor() as i32), i32::max(high, power.ceil() as i32)));
    let x = |ratio: f64| LEFT + (RIGHT - LEFT) * (ratio.log2() - f64::from(low)) / f64::from(high - low);
    let bottom = TOP + ROW * timings.len() as f64;

    let mut svg = Svg::new(bottom + 66.0)?;
    let title = format!("{name}: {}", report.headline().unwrap_or_default());
    svg.text(16.0, 24.0, r#"font-size="15" font-weight="bold""#, &title)?;
    for power in low..=high {
        let ratio = 2f64.powi(power);
        let (colour, label) = match power {
            0 => ("#222", "axten".into()),
            1.. => (GRID, format!("{ratio}×")),
            _ => (GRID, format!("1/{}", ratio.recip())),
        };
        svg.line([x(ratio), TOP - 6.0], [x(ratio), bottom], colour)?;
        svg.text(x(ratio), bottom + 16.0, r#"text-anchor="middle""#, &label)?;
    }
    let axis = "time as a multiple of axten's (further right is slower)";
    svg.text(LEFT.midpoint(RIGHT), bottom + 34.0, r#"text-anchor="middle""#, axis)?;
    svg.text(16.0, bottom + 56.0, r##"font-size="11" fill="#666""##, caption)?;

    let centre = |row: usize| TOP + ROW * (row as f64 + 0.5);
    for (row, timing) in timings.iter().enumerate() {
        svg.line([LEFT, centre(row)], [RIGHT, centre(row)], GRID)?;
        svg.text(LEFT - 12.0, centre(row) + 4.0, r#"text-anchor="end""#, &timing.case.name)?;
        if let Some(floor) = floor(timing) {
            svg.tick(x(floor), centre(row))?;
        }
    }
    if timings.iter().any(Timing::is_memory_bound) {
        svg.tick(LEFT, 52.0)?;
        svg.text(LEFT + 10.0, 56.0, "", "floor")?;
    }

    let mut legend = LEFT + 64.0;
    for (peer, colour) in zip(PEERS, COLOURS) {
        let rows = timings.iter().enumerate();
        let dots: Vec<_> = rows.filter_map(|(row, t)| Some((x(ratio(peer, t)?), centre(row)))).collect();
        if dots.is_empty() {
            continue;
        }
        for (x, y) in dots.into_iter().chain([(legend, 52.0)]) {
            svg.dot(x, y, colour)?;
        }
        svg.text(legend + 10.0, 56.0, "", peer.name)?;
        legend += 34.0 + 7.5 * peer.name.len() as f64;
    }
    Ok(svg.finish())
}

/// An SVG document that is still open.
struct Svg(String);

impl Svg {
    fn new(height: f64) -> Result<Self, fmt::Error> {
        let mut svg = String::from(r#"<svg xmlns="http://www.w3.org/2000/svg" "#);
        writeln!(svg, r#"width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="12">"#)?;
        writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
        Ok(Self(svg))
    }

    fn text(&mut self, x: f64, y: f64, attributes: &str, text: &str) -> fmt::Result {
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        writeln!(self.0, r#"<text x="{x:.1}" y="{y}" {attributes}>{text}</text>"#)
    }

    fn line(&mut self, [x1, y1]: [f64; 2], [x2, y2]: [f64; 2], colour: &str) -> fmt::Result {
        writeln!(self.0, r#"<path d="M{x1:.1} {y1}L{x2:.1} {y2}" stroke="{colour}"/>"#)
    }

    fn tick(&mut self, x: f64, y: f64) -> fmt::Result {
        writeln!(self.0, r##"<path d="M{x:.1} {y}m0 -7v14" stroke="#666" stroke-width="3"/>"##)
    }

    fn dot(&mut self, x: f64, y: f64, colour: &str) -> fmt::Result {
        writeln!(self.0, r#"<circle cx="{x:.1}" cy="{y}" r="5.5" fill="{colour}" stroke="white"/>"#)
    }

    fn finish(self) -> String {
        self.0 + "</svg>\n"
    }
}
