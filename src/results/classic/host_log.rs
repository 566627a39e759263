//! Reads the lines of one host into its runs.
//!
//! A run lasts until the next one begins, because its error and its histogram follow its average.

use std::mem::{replace, take};

use super::command_line::{SavedCommand, SavedWorkload};
use super::heading::Headings;
use super::message::{self, Stage};
use super::row::{self, AVERAGE_TAG, COLUMNS, TableRow};
use super::table::{Rows, Table};
use super::{HEADING, prefix};
use crate::failure::{Failure, Result};
use crate::record::Role;
use crate::record::flow::MOST_FLOWS;
use crate::results::collector::RunCollector;

/// The key under which a run's host is kept in its point.
const HOST: &str = "host";
/// The `Options:` block's names for our options. A perfdata row opens with the same four.
const OPTIONS: [(&str, &str); 4] =
    [("Tasks", "tasks"), ("Req size", "req_bytes"), ("ACK size", "ack_bytes"), ("RDMA size", "rdma_bytes")];
const NOT_WHOLE: &str = "this row is not whole; skipped";
/// A command line is followed over backslashes only while it is shorter than this.
const LONGEST_COMMAND: usize = 4096;

#[derive(Default)]
pub(crate) struct HostLog {
    host: Option<String>,
    table: Table,
    has_had_table: bool,
    headings: Headings,
    /// The last command line holds until the next one, since a loop shows it only once.
    workload: Option<SavedWorkload>,
    /// What the lines without a host last gave. It counts where this host's own lines give nothing.
    shared_workload: Option<SavedWorkload>,
    shared_heading: Option<String>,
    /// The part of a command line that came before a backslash.
    continued: String,
    /// How many words, such as a logger's time stamp, come before the first column.
    margin: usize,
    held: Option<HeldRow>,
    /// The rows of flows, which come before that of their total.
    flow_rows: Vec<(String, TableRow)>,
    /// Whether the last command was one that makes no run.
    after_unrelated_command: bool,
}

/// A row that is not taken until the next line is seen, because a mailer may have wrapped it.
struct HeldRow {
    line: usize,
    numbers: Vec<f64>,
}

pub(crate) fn is_output_of_a_run(words: &[&str]) -> bool {
    column_names_at(words).is_some()
        || words.contains(&AVERAGE_TAG)
        || row::at_end(words).is_some()
        || perfdata_in(words).is_some()
        || message::greeting_in(words).is_some()
}

fn column_names_at(words: &[&str]) -> Option<usize> {
    words.windows(2).position(|pair| pair == ["tsks", "tx/s"])
}

fn perfdata_in<'a>(words: &[&'a str]) -> Option<&'a str> {
    words.iter().find_map(|word| word.strip_prefix("::")).filter(|cells| cells.contains(','))
}

impl HostLog {
    /// The runs of several files are repeats, so the name of a file is not kept.
    pub(crate) fn named(name: &str) -> Self {
        Self { host: (!prefix::is_file_name(name)).then(|| name.into()), ..Self::default() }
    }

    pub(crate) fn failed(name: &str, cause: &str) -> Self {
        let mut log = Self::named(name);
        log.table.first_error = Some(Failure::new(cause));
        log
    }

    /// Takes over the command line and the heading, which stand once above the lines of all hosts.
    pub(crate) fn inherit(&mut self, unnamed: &mut Self) {
        if !self.table.is_open() {
            self.shared_workload.clone_from(&unnamed.workload);
            self.shared_heading = unnamed.headings.confirm().map(String::from);
        }
    }

    pub(crate) fn has_had_table(&self) -> bool {
        self.has_had_table
    }

    pub(crate) fn has_error(&self) -> bool {
        self.table.first_error.is_some()
    }

    /// Whether the current run owes a table.
    pub(crate) fn has_begun_run(&self) -> bool {
        self.table.stage >= if self.has_error() { Stage::Announced } else { Stage::Connecting }
    }

    pub(crate) fn read_line(&mut self, words: &[&str], runs: &mut RunCollector) -> Result<()> {
        if words.is_empty() {
            self.headings.read_blank_line();
            return Ok(());
        }
        let continued = take(&mut self.continued);
        let words = Vec::from_iter(continued.split_whitespace().chain(words.iter().copied()));
        if self.continue_row(&words, runs)? {
            return Ok(());
        }
        self.release_row(runs);
        if let Some(end) = words.iter().position(|word| *word == AVERAGE_TAG) {
            let row = TableRow::parse(&words[end.saturating_sub(COLUMNS)..end]);
            return self.add_tagged_average(row, runs);
        } else if let Some(margin) = column_names_at(&words) {
            self.begin_table(runs);
            self.margin = margin;
        } else if let Some(row) = row::of_flow(&words) {
            self.flow_rows.truncate(MOST_FLOWS - 1);
            self.flow_rows.push(row);
        } else if let Some(numbers) = self.row_in(&words) {
            self.held = Some(HeldRow { line: runs.line, numbers });
        } else if self.table.is_open() && row::is_rule(&words) {
            self.table.expects_average = true;
        } else if let Some(cells) = perfdata_in(&words) {
            self.read_perfdata(cells, runs);
        } else if let Some(bucket) = row::histogram_bucket(&words.join(" ")) {
            self.headings.forget_candidate();
            if bucket.1 > 0 && self.table.average.is_some() {
                self.table.histogram.push(bucket);
            }
        } else {
            self.read_text(&words, runs);
        }
        Ok(())
    }

    /// Reads a line that holds no figures of a table.
    fn read_text(&mut self, words: &[&str], runs: &mut RunCollector) {
        let line = words.join(" ");
        let text = words.get(self.margin..).unwrap_or_default().join(" ");
        let is_before_table = self.table.first_line.is_none();
        if let Some(greeting) = message::greeting_in(words) {
            // The subcommands connect with the same words, and print no table.
            if self.after_unrelated_command && greeting.stage == Stage::Connecting {
                return;
            }
            self.advance(greeting.stage, runs);
            self.table.start.role = greeting.role.unwrap_or(self.table.start.role);
            self.margin = greeting.margin;
        } else if let Some(failure) = message::error_in(words, self.margin).filter(|_| words[0] != "#") {
            if !self.after_unrelated_command {
                self.table.first_message.get_or_insert(runs.line);
                self.table.first_error.get_or_insert(failure);
            }
        } else if let Some(faults) = message::faults_in(&text) {
            self.table.faults.get_or_insert(faults);
        } else if let Some(command) = SavedCommand::find(words) {
            match line.strip_suffix('\\').filter(|_| line.len() < LONGEST_COMMAND) {
                Some(beginning) => self.continued = beginning.into(),
                None => self.read_command(command, words[0], runs),
            }
        } else if let Some((name, value)) = line.rsplit_once(' ').filter(|_| is_before_table)
            && let Ok(value) = value.parse::<u64>()
            && let Some((_, key)) = OPTIONS.iter().find(|(known, _)| name.ends_with(known))
        {
            self.table.start.options.insert((*key).into(), value.into());
        } else {
            self.headings.read(&line, words);
        }
    }

    fn read_command(&mut self, command: SavedCommand, first_word: &str, runs: &mut RunCollector) {
        if first_word == "#" {
            self.headings.forget_comment();
        }
        match command {
            SavedCommand::Active(workload) => {
                self.advance(Stage::Announced, runs);
                self.workload = Some(workload);
            }
            // A script that resets the connection shows its commands between the rows.
            _ if self.table.is_open() => {}
            SavedCommand::Passive => self.advance(Stage::Announced, runs),
            SavedCommand::Unrelated => self.after_unrelated_command = true,
        }
    }

    /// Returns the numbers of a row. Within a table every line that begins with a whole number is meant
    /// as one, even if it is not whole.
    fn row_in(&self, words: &[&str]) -> Option<Vec<f64>> {
        let cells = words.get(self.margin..).unwrap_or_default();
        let numbers = row::leading_numbers(cells);
        let is_row = row::begins_like_a_row(cells)
            || self.table.is_open() && cells.first().is_some_and(|first| first.parse::<u32>().is_ok());
        // A logger's margin need not have the same number of words on every line.
        row::at_end(words).map(|row| row.0.into()).or(is_row.then_some(numbers))
    }

    /// Adds a line to the held row if it is the rest of that row, and says whether it was.
    fn continue_row(&mut self, words: &[&str], runs: &mut RunCollector) -> Result<bool> {
        let Some(held) = &mut self.held else { return Ok(false) };
        let untagged = words.strip_suffix(&[AVERAGE_TAG]).unwrap_or(words);
        let numbers = row::leading_numbers(untagged);
        if numbers.len() < untagged.len() || held.numbers.len() + numbers.len() != COLUMNS {
            return Ok(false);
        }
        held.numbers.extend(numbers);
        if untagged.len() < words.len() {
            let row = self.held.take().and_then(|held| held.numbers.try_into().ok());
            self.add_tagged_average(row.map(TableRow), runs)?;
        }
        Ok(true)
    }

    /// Takes the held row, now that no more of it can follow.
    fn release_row(&mut self, runs: &mut RunCollector) {
        let Some(HeldRow { line, numbers }) = self.held.take() else { return };
        let current_line = replace(&mut runs.line, line);
        // Several averages can stand under one heading, but a row after a whole table begins another.
        let table = &self.table;
        let is_average = table.expects_average && (table.average.is_none() || table.intervals.is_empty());
        match numbers.try_into().map(TableRow) {
            Ok(row) if is_average && row.has_rates() => self.add_average(row, runs),
            Ok(row) if !is_average => self.add_interval(row, runs),
            _ => runs.note(NOT_WHOLE),
        }
        runs.line = current_line;
    }

    fn read_perfdata(&mut self, cells: &str, runs: &mut RunCollector) {
        if cells.starts_with("nr_tasks") {
            return self.begin_table(runs);
        }
        let values: Vec<f64> = cells.split(',').map_while(|cell| cell.parse().ok()).collect();
        // Cells are taken by position, because the C tool's heading names one RDMA column of two.
        let Some(&[tasks, _, _, _, sent, messages, rdma_in, rdma_out, send, rtt, _]) = values.first_chunk()
        else {
            return runs.note(NOT_WHOLE);
        };
        self.add_interval(TableRow([tasks, sent, 0.0, messages, rdma_in, rdma_out, send, rtt, -1.0]), runs);
        for ((_, key), value) in OPTIONS.iter().zip(&values) {
            self.table.start.options.insert((*key).into(), (*value as u64).into());
        }
    }

    fn add_interval(&mut self, row: TableRow, runs: &mut RunCollector) {
        let rows = self.enter_table(row, runs);
        self.table.intervals.push(rows);
    }

    fn add_tagged_average(&mut self, row: Option<TableRow>, runs: &mut RunCollector) -> Result<()> {
        let missing = || runs.error("expected 9 numbers, from tsks to cpu %, before '(average)'");
        let row =
            row.filter(TableRow::has_rates).ok_or_else(|| missing().cure("mend or remove this line"))?;
        self.add_average(row, runs);
        Ok(())
    }

    fn add_average(&mut self, row: TableRow, runs: &mut RunCollector) {
        self.table.average = Some(self.enter_table(row, runs));
        self.table.expects_average = true;
    }

    /// Makes sure that there is a table for `total`, even where the line of column names is missing.
    fn enter_table(&mut self, total: TableRow, runs: &mut RunCollector) -> Rows {
        if !self.table.is_open() {
            self.begin_table(runs);
        }
        runs.results += 1;
        self.headings.forget_candidate();
        self.table.start.options.insert("tasks".into(), total.tasks().into());
        Rows { total, flows: take(&mut self.flow_rows) }
    }

    fn begin_table(&mut self, runs: &mut RunCollector) {
        self.close_run(runs);
        self.table.first_line = Some(runs.line);
        self.has_had_table = true;
        self.after_unrelated_command = false;
        self.table.expects_average = self.workload.as_mut().is_some_and(|it| take(&mut it.summary_only));
        let start = &mut self.table.start;
        let workload = self.workload.as_ref().or(self.shared_workload.as_ref());
        if let Some(workload) = workload.filter(|_| start.role == Role::Active) {
            // What the run printed itself outranks its command line.
            let printed = replace(&mut start.options, workload.options.clone());
            start.options.extend(printed);
        }
        let heading = self.headings.confirm().or(self.shared_heading.as_deref());
        start.options.extend(heading.map(|heading| (HEADING.into(), heading.into())));
    }

    /// Notes that a run has reached `stage`. The one before it is over if it had come further, or had failed.
    fn advance(&mut self, stage: Stage, runs: &mut RunCollector) {
        let was_starting = self.table.stage == Stage::Starting && stage < Stage::Starting;
        if was_starting || self.has_begun_run() && self.has_error() {
            self.open_run(runs);
        }
        self.close_run(runs);
        self.headings.confirm();
        self.table.stage = stage;
        self.table.first_message.get_or_insert(runs.line);
        self.after_unrelated_command = false;
    }

    /// Makes a run of what has been read, although it has no table.
    pub(crate) fn open_run(&mut self, runs: &RunCollector) {
        self.table.first_line.get_or_insert(self.table.first_message.unwrap_or(runs.line));
    }

    fn close_run(&mut self, runs: &mut RunCollector) {
        if self.table.first_line.is_some() {
            let mut table = take(&mut self.table);
            table.start.point.extend(self.host.as_deref().map(|host| (HOST.into(), host.into())));
            table.add_to(runs);
        }
    }

    pub(crate) fn finish(mut self, runs: &mut RunCollector) {
        self.release_row(runs);
        self.close_run(runs);
    }
}
