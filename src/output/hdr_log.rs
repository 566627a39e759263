//! `--hdr-log`: HdrHistogram's interval log. Values are nanoseconds, and the corrected latency of a
//! paced run has the tag `corrected`. A flow has the tags `flow.NAME` and `flow.NAME.corrected`.

use std::path::Path;
use std::time::{Duration, SystemTime};

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use super::file::OutputFile;
use super::measured::is_measurement;
use super::{Raw, Sink};
use crate::failure::{Context, Result};
use crate::record::Record;

/// The log's column of maxima is in milliseconds, as its readers expect.
const NANOS_PER_MILLI: f64 = 1e6;

pub(crate) struct HdrLog {
    file: OutputFile,
    /// Nothing is written until traffic has moved, so that a run which measures nothing leaves an empty log.
    unwritten: Vec<u8>,
    has_measured: bool,
    base: SystemTime,
}

impl HdrLog {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let (base, mut text) = (SystemTime::now(), Vec::new());
        let mut header = IntervalLogWriterBuilder::new();
        header.add_comment("[Histogram log format version 1.3]").with_start_time(base).with_base_time(base);
        header.begin_log_with(&mut text, &mut V2DeflateSerializer::new()).cannot("encode a histogram log")?;
        text.extend(
            b"\"StartTimestamp\",\"Interval_Length\",\"Interval_Max\",\"Interval_Compressed_Histogram\"\n",
        );
        Ok(Self { file: OutputFile::open(path)?, unwritten: text, has_measured: false, base })
    }
}

impl Sink for HdrLog {
    fn begin(&mut self) -> Result<()> {
        self.file.begin()
    }

    fn record(&mut self, record: &Record, raw: Raw<'_>) -> Result<()> {
        let (Record::Interval(interval), Some(counts)) = (record, raw.counts) else {
            return self.file.append(record, &[]);
        };
        let length = Duration::from_secs_f64(interval.traffic.seconds);
        let start = self.base.elapsed().unwrap_or_default().saturating_sub(length);
        let (mut lines, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
        let mut builder = IntervalLogWriterBuilder::new();
        let mut writer = builder
            .with_max_value_divisor(NANOS_PER_MILLI)
            .begin_log_with(&mut lines, &mut serializer)
            .cannot("encode a histogram")?;
        let mut tagged = vec![(&counts.rtt, None)];
        if interval.traffic.corrected_rtt_us.is_some() {
            tagged.push((&counts.corrected_rtt, Some("corrected".to_owned())));
        }
        for (flow, counts) in interval.flows.iter().zip(raw.flow_counts) {
            tagged.push((&counts.rtt, Some(format!("flow.{}", flow.name))));
            if flow.traffic.corrected_rtt_us.is_some() {
                tagged.push((&counts.corrected_rtt, Some(format!("flow.{}.corrected", flow.name))));
            }
        }
        for (distribution, tag) in tagged {
            writer
                .write_histogram(&distribution.histogram(), start, length, tag.as_deref().and_then(Tag::new))
                .cannot("encode a histogram")?;
        }
        let entries = lines.split_inclusive(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"#"));
        self.unwritten.extend(entries.flatten());
        self.has_measured |= is_measurement(record);
        if self.has_measured {
            self.file.append(record, &std::mem::take(&mut self.unwritten))
        } else {
            Ok(())
        }
    }
}
