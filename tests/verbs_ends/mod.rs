//! The two ends of a verbs test as processes that write JSON Lines.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::Value;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_rds-stress");

/// It is killed when dropped.
pub struct End {
    pub child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    records: Vec<Value>,
}

pub struct Outcome {
    pub status: Option<i32>,
    pub records: Vec<Value>,
}

impl End {
    /// `wrapper` is a command line that runs the program, such as `env A=B`.
    pub fn start(wrapper: &str, args: &str) -> Self {
        let mut words = wrapper.split_whitespace().chain([PROGRAM]).chain(args.split_whitespace());
        let mut command = Command::new(words.next().unwrap());
        let mut child = command.args(words).arg("--json").stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child, records: Vec::new() }
    }

    /// A passive end and its port; 0 asks for a free one.
    pub fn listen(address: &str, port: u64) -> (Self, u64) {
        let mut end = Self::start("", &format!("-r {address} -p {port} --accept-timeout 60"));
        let port = end.read_until("event", "listening")["port"].as_u64().unwrap();
        (end, port)
    }

    pub fn read_until(&mut self, key: &str, value: &str) -> &Value {
        for line in &mut self.lines {
            self.records.push(serde_json::from_str(&line.unwrap()).unwrap());
            if self.records.last().unwrap()[key] == value {
                return self.records.last().unwrap();
            }
        }
        panic!("no record had {key} = {value}: {:?}", self.records);
    }

    pub fn finish(mut self) -> Outcome {
        let mut records = std::mem::take(&mut self.records);
        records.extend((&mut self.lines).map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()));
        Outcome { status: self.child.wait().unwrap().code(), records }
    }
}

impl Drop for End {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Outcome {
    pub fn of_type(&self, kind: &str) -> Vec<&Value> {
        self.records.iter().filter(|record| record["type"] == kind).collect()
    }

    pub fn summary(&self) -> &Value {
        self.of_type("summary").pop().expect("there is always a summary")
    }

    #[track_caller]
    pub fn assert_fails(&self, status: i32, words: &str) {
        let error = self.summary()["error"].as_str().unwrap_or_default();
        assert!(self.status == Some(status) && error.contains(words), "{:?}: {error}", self.status);
    }
}
