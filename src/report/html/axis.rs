//! Maps values to a share of a chart's width or height, and picks round ticks.

use std::time::{Duration, UNIX_EPOCH};

use crate::results::metric::Unit;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scale {
    Linear,
    Logarithmic,
}

pub(crate) struct Axis {
    low: f64,
    high: f64,
    scale: Scale,
    /// Each tick is a value and its label.
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Spans `ticks`, which ascend, and labels at most `most` of them.
    pub(crate) fn through(ticks: Vec<(f64, String)>, scale: Scale, most: usize) -> Self {
        let (low, high) = (ticks.first().map_or(1.0, |tick| tick.0), ticks.last().map_or(1.0, |tick| tick.0));
        let stride = ticks.len().div_ceil(most).max(1);
        Self { low, high, scale, ticks: ticks.into_iter().step_by(stride).collect() }
    }

    /// Starts from zero, or goes in powers of ten where the values lie far apart.
    pub(crate) fn of_values(values: impl Iterator<Item = f64>, unit: Unit) -> Self {
        let (low, high) =
            values.fold((f64::MAX, 0f64), |(low, high), value| (low.min(value), high.max(value)));
        let tick = |value| (value, label(value, unit));
        if low > 0.0 && high / low > 30.0 {
            let powers = low.log10().floor() as i32..=high.log10().ceil() as i32;
            return Self::through(
                powers.map(|power| tick(10f64.powi(power))).collect(),
                Scale::Logarithmic,
                8,
            );
        }
        let step = round_step(high / 5.0);
        let steps = (high / step).ceil().clamp(1.0, 6.0) as u32;
        Self::through((0..=steps).map(|count| tick(f64::from(count) * step)).collect(), Scale::Linear, 8)
    }

    /// Spans sizes or counts, in powers where they lie far apart. There is at least one tick, and they ascend.
    pub(crate) fn of_settings(ticks: Vec<(f64, String)>) -> Self {
        let (least, most) = (ticks[0].0, ticks[ticks.len() - 1].0);
        let scale = if least > 0.0 && most >= 8.0 * least { Scale::Logarithmic } else { Scale::Linear };
        Self::through(ticks, scale, 7)
    }

    pub(crate) fn of_seconds(seconds: f64) -> Self {
        let (unit, name) = match seconds {
            14400.0.. => (3600.0, "h"),
            300.0.. => (60.0, "min"),
            ..0.1 => (0.001, "ms"),
            _ => (1.0, "s"),
        };
        let step = round_step(seconds / unit / 6.0);
        let ticks = (0..=6).map(|count| f64::from(count) * step).filter(|at| at * unit <= seconds * 1.001);
        let ticks = ticks.map(|at| (at * unit, format!("{} {name}", short(at)))).collect();
        Self { low: 0.0, high: seconds, scale: Scale::Linear, ticks }
    }

    /// Spans the `seconds` after `began`, which is in seconds since 1970, with ticks at round times of day in UTC.
    pub(crate) fn of_clock(began: f64, seconds: f64) -> Self {
        const DAY: f64 = 86_400.0;
        const STEPS: [f64; 15] =
            [1., 2., 5., 10., 15., 30., 60., 120., 300., 600., 1800., 3600., 7200., 21_600., 43_200.];
        let step = STEPS
            .into_iter()
            .find(|step| step * 5.0 >= seconds)
            .unwrap_or((seconds / 5.0 / DAY).ceil() * DAY);
        let times = (0..=5).map(|count| ((began / step).ceil() + f64::from(count)) * step);
        // These are the places of the date, and of the time of day, in what `show_clock` returns.
        let part = if step >= DAY { 0..10 } else { 11..19 };
        let tick = |time: f64| (time - began, Self::show_clock(time)[part.clone()].into());
        let ticks = times.filter(|time| time - began <= seconds).map(tick).collect();
        Self { low: 0.0, high: seconds, scale: Scale::Linear, ticks }
    }

    /// Shows seconds since 1970 in RFC 3339, to the second.
    pub(crate) fn show_clock(time: f64) -> String {
        const END_OF_YEAR_9999: u64 = 253_402_300_799;
        let time = UNIX_EPOCH + Duration::from_secs((time as u64).min(END_OF_YEAR_9999));
        humantime::format_rfc3339_seconds(time).to_string()
    }

    /// Returns the place of `value` from 0 to 1. Values beyond the axis lie on its ends.
    pub(crate) fn share(&self, value: f64) -> f64 {
        let scale = |at: f64| if self.scale == Scale::Linear { at } else { at.max(f64::MIN_POSITIVE).ln() };
        let share = (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low));
        if share.is_nan() { 0.5 } else { share.clamp(0.0, 1.0) }
    }
}

/// Returns the least of 1, 2, 5, 10, 20, ... that is at least `rough`.
fn round_step(rough: f64) -> f64 {
    let power = 10f64.powf(rough.log10().floor());
    let steps = [1.0, 2.0, 5.0, 10.0].map(|digit| digit * power);
    steps.into_iter().find(|step| *step >= rough && *step > 0.0).unwrap_or(1.0)
}

fn label(value: f64, unit: Unit) -> String {
    let names: &[&str] = match unit {
        Unit::PerSecond => &["", "k", "M", "G"],
        Unit::BytesPerSecond => &[" B/s", " kB/s", " MB/s", " GB/s"],
        Unit::Microseconds => &[" us", " ms", " s"],
    };
    let power = (((value * 1.000_001).log10() / 3.0) as usize).min(names.len() - 1);
    let scaled = short(value / 1000f64.powi(power as i32));
    if value == 0.0 { "0".into() } else { format!("{scaled}{}", names[power]) }
}

fn short(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}
