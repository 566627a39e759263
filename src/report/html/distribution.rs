//! The latency distribution, on an axis that gives each further nine the same room.
//!
//! A curve ends where its samples do: a thousand round trips say nothing beyond 99.9%.

use maud::{Markup, html};

use super::NamedRun;
use super::axis::{Axis, Scale};
use super::chart::{Chart, Series};
use crate::results::metric::Unit;
use crate::results::run::FileFormat;

const TITLE: &str = "Round trip by percentile";
const COARSE: &str =
    "A saved table's histogram is rounded up to powers of two, and the C tool's omits all above 65 ms.";
const NINES: [&str; 8] = ["0%", "90%", "99%", "99.9%", "99.99%", "99.999%", "99.9999%", "99.99999%"];

pub(crate) fn draw(runs: &[NamedRun]) -> Markup {
    let mut series = Vec::new();
    for (NamedRun { name, run, .. }, style) in runs.iter().zip(0..) {
        series.push(Series::new(name, style, curve(&run.summary.rtt_histogram)));
        let name = format!("{name} (from when the request was due)");
        series.push(Series::new(&name, style + 8, curve(&run.summary.corrected_rtt_histogram)));
    }
    let nines = series.iter().filter_map(|it| it.points.last()).map(|point| point.0).fold(1.0, f64::max);
    let ticks =
        NINES.iter().zip(0u8..).take(nines.ceil() as usize + 1).map(|(name, at)| (at.into(), (*name).into()));
    let x = Axis::through(ticks.collect(), Scale::Linear, 5);
    let is_coarse =
        |it: &NamedRun| it.run.format == FileFormat::Classic && !it.run.summary.rtt_histogram.is_empty();
    html! {
        (Chart { title: TITLE, x: &x, unit: Unit::Microseconds, series, annotations: &Default::default() }.draw())
        @if runs.iter().any(is_coarse) { p.aside { (COARSE) } }
    }
}

/// Returns a staircase whose x is the number of nines and whose y is microseconds.
fn curve(histogram: &[(f64, u64)]) -> Vec<(f64, Option<f64>)> {
    let total: f64 = histogram.iter().map(|bucket| bucket.1 as f64).sum();
    let nines = |slower: f64| (total / slower.max(1.0)).log10();
    let (mut slower, mut points) = (total, Vec::new());
    for &(micros, count) in histogram.iter().filter(|bucket| bucket.1 > 0) {
        points.push((nines(slower), Some(micros)));
        slower -= count as f64;
        points.push((nines(slower), Some(micros)));
    }
    points
}
