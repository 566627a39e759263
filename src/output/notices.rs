//! Events as lines of text. Outages go to stdout: runs under a reset loop are meant to pass, and
//! scripts take anything on stderr for failure.

use super::{Layout, Raw, Sink};
use crate::failure::Result;
use crate::record::kernel_log::KernelEvent;
use crate::record::{Event, EventKind, Record};
use crate::text::{printable, say, warn};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Notices {
    /// Leaves out the lines that every run of a sweep would repeat.
    pub terse: bool,
    /// Every outlier was asked for, and goes to stderr as the C tool's do.
    pub show_outliers: bool,
    /// Outliers are shown with their time and pair, and the kernel's messages are shown.
    pub show_latency: bool,

    pub layout: Layout,
}

impl Sink for Notices {
    fn record(&mut self, record: &Record, raw: Raw<'_>) -> Result<()> {
        match record {
            Record::Start(_) => self.layout = raw.layout(),
            Record::Event(event) => self.show(event),
            _ => {}
        }
        Ok(())
    }
}

impl Notices {
    fn show(&self, Event { kind, time, at, text }: &Event) {
        let offset = at.map(|at| format!(" ({at:+.3} s)")).unwrap_or_default();
        let dated = format!("{text} at {}{offset}", time.0);
        match kind {
            EventKind::Listening { .. } | EventKind::Notice | EventKind::SoFar { .. } => say(text),
            EventKind::Progress if !self.terse => say(text),
            EventKind::Warning => warn(text),
            EventKind::Outage { .. } | EventKind::Starved { .. }
                if !self.terse && !self.layout.summary_only =>
            {
                say(dated)
            }
            // A fault that ends the run is its error, and is not shown twice.
            EventKind::Fault { .. } | EventKind::FaultsLeftOut { .. } if self.layout.keep_going => {
                warn(format_args!("rds-stress: {dated}"))
            }
            EventKind::Outlier { .. } if self.show_outliers && self.show_latency => {
                warn(dated + &outlier_reason(kind))
            }
            EventKind::Outlier { rtt_us, .. } if self.show_outliers => {
                warn(format_args!("Found RTT = {rtt_us:.0} us"))
            }
            EventKind::Outlier { .. } if self.show_latency && !self.terse => {
                say(format_args!("     {dated}{}", outlier_reason(kind)))
            }
            // A report that ends the run is its error. Any other is among the summary's warnings,
            // but those come late in a long run, and a sweep does not show them.
            EventKind::Kernel(KernelEvent::Report { fails_run, .. }) => {
                let is_error = *fails_run && !self.layout.keep_going;
                if !is_error && (self.terse || !self.layout.summary_only) {
                    say(printable(&dated))
                }
            }
            EventKind::Kernel(_) if self.show_latency && !self.terse => {
                say(format_args!("     {}", printable(&dated)))
            }
            _ => {}
        }
    }
}

/// What follows the sentence of an outlier that a shortage of CPU explains. It is empty for any other event.
pub(crate) fn outlier_reason(event: &EventKind) -> String {
    match event {
        EventKind::Outlier { cause: Some(host), shortage: Some(shortage), .. } => {
            format!(", while a task on {} {}", host.words(), shortage.words())
        }
        _ => String::new(),
    }
}
