//! The ends of a verbs test, with their records as plain JSON, since most figures are in `details`.

use serde_json::Value;

use crate::support;
use crate::support::{Output, Process};

pub(crate) struct End(pub Process);

pub(crate) struct Outcome {
    pub status: Option<i32>,
    pub records: Vec<Value>,
    output: Output,
}

impl End {
    /// `prefix` is a command line that runs the program, such as `env A=B`.
    pub(crate) fn start(prefix: &str, arguments: &str) -> Self {
        Self(Process::spawn(support::command_behind(prefix, support::BINARY, &format!("{arguments} --json"))))
    }

    /// A passive end and its port; 0 asks for a free one.
    pub(crate) fn listen(address: &str, port: u16) -> (Self, u16) {
        let end = Self::start("", &format!("-r {address} -p {port}"));
        let port = end.0.port();
        (end, port)
    }

    pub(crate) fn wait_for_traffic(&self) {
        self.0
            .wait_for("traffic", |output| output.intervals().into_iter().find(|row| row.traffic.rate > 0.0));
    }

    pub(crate) fn finish(self) -> Outcome {
        let output = self.0.finish();
        let records = output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        Outcome { status: output.status, records, output }
    }
}

impl Outcome {
    pub(crate) fn of_type(&self, kind: &str) -> Vec<&Value> {
        self.records.iter().filter(|record| record["type"] == kind).collect()
    }

    pub(crate) fn summary(&self) -> &Value {
        self.of_type("summary").pop().expect("there is always a summary")
    }

    #[track_caller]
    pub(crate) fn assert_fails(&self, status: i32, words: &str) {
        self.output.exits(status).complains(words);
    }
}
