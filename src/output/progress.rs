//! The progress line of a command that takes many steps. It is drawn on stderr, and only on a terminal.

use std::io::{IsTerminal, Write, stderr};
use std::time::Duration;

use crate::sys::time::Moment;

/// Dropping it clears the line.
pub(crate) struct ProgressLine {
    step_name: &'static str,
    steps: usize,
    done: usize,
    begun: Moment,
    /// The mean time of the finished steps, or the caller's estimate until there is one.
    step_time: Option<Duration>,
}

impl ProgressLine {
    pub(crate) fn new(step_name: &'static str, steps: usize, estimate: Option<Duration>) -> Self {
        Self { step_name, steps, done: 0, begun: Moment::now(), step_time: estimate }
    }

    pub(crate) fn finish_step(&mut self) {
        self.done += 1;
        self.step_time = Some(Moment::now().since(self.begun).div_f64(self.done as f64));
    }

    /// Shows "round 2 of 7", then `detail`, then the time that is left.
    pub(crate) fn show(&self, detail: &str) {
        let left = self.step_time.map_or(String::new(), |each| {
            let seconds = (each.as_secs_f64() * self.steps.saturating_sub(self.done) as f64).ceil();
            format!(", about {} left", humantime::format_duration(Duration::from_secs(seconds as u64)))
        });
        draw(&format!("{} {} of {}{detail}{left}", self.step_name, self.done + 1, self.steps));
    }

    pub(crate) fn clear(&self) {
        draw("");
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.clear();
    }
}

/// The cursor returns to the first column, so that any other message overwrites the line.
pub(crate) fn draw(line: &str) {
    if stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb") {
        let _ = stderr().write_all(format!("\r\x1b[K{line}\r").as_bytes());
    }
}
