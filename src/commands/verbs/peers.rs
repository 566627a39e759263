//! A gather against several passive ends at once: a whole active end is forked for each.
//!
//! They start together and run the same points, but do not wait for each other between points. Only
//! this process reports, a point at a time, with the peer as one more value of the point.

use std::fs::File;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};

use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::commands::End;
use crate::commands::active::{self, Errand};
use crate::control::dial::Call;
use crate::failure::{Context, Failure, Result, Status};
use crate::report::record::Record;
use crate::report::{Raw, Reporter, Sink};
use crate::supervisor::Preferences;
use crate::supervisor::child::Child;
use crate::time::Moment;
use crate::verbs::plan::{PEER, Plan};

#[derive(Serialize, Deserialize)]
enum Line {
    Record(Record),
    Outcome(Result<()>),
}

struct Relay(File);

impl Relay {
    fn send(&mut self, line: &Line) -> Result<()> {
        let json = serde_json::to_string(line).cannot("encode a record")?;
        self.0.write_all((json + "\n").as_bytes()).cannot("pass a record on")
    }
}

impl Sink for Relay {
    fn record(&mut self, record: &Record, _: Raw<'_>) -> Result<()> {
        self.send(&Line::Record(record.clone()))
    }
}

/// The process that runs against one peer.
struct Envoy {
    peer: String,
    child: Child,
    /// Until it is closed.
    pipe: Option<File>,
    unread: Vec<u8>,
    /// The records of the point that it is at.
    held: Vec<Record>,
    outcome: Result<()>,
}

pub fn run(end: &mut End, errand: &Errand<Plan>, peers: &[SocketAddr]) -> Result<()> {
    let envoys =
        peers.iter().enumerate().map(|(index, peer)| Envoy::send(errand, *peer, &end.preferences, index));
    let (mut envoys, mut warned) = (envoys.collect::<Result<Vec<_>>>()?, false);
    while envoys.iter().any(|envoy| envoy.pipe.is_some()) {
        let pipes = envoys.iter().filter_map(|envoy| envoy.pipe.as_ref().map(File::as_fd));
        let mut fds: Vec<_> =
            pipes.chain([end.signals.as_fd()]).map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        crate::sys::poll(&mut fds, Moment::NEVER).cannot("wait for the peers")?;
        let readable: Vec<bool> = fds.iter().map(crate::sys::fired).collect();
        let open = envoys.iter_mut().filter(|envoy| envoy.pipe.is_some());
        for (envoy, _) in open.zip(readable).filter(|(_, readable)| *readable) {
            envoy.hear(&mut end.reporter, errand.sweep.repeats as usize);
        }
        end.signals.collect();
        if end.signals.interrupt().is_some() && !std::mem::replace(&mut warned, true) {
            envoys.iter().for_each(|envoy| envoy.child.signal(Signal::SIGTERM));
        }
    }
    if let Some(signal) = end.signals.interrupt() {
        return Err(Failure::interrupted(signal));
    }
    let failures = envoys.into_iter().filter_map(|envoy| {
        let Failure { status, message } = envoy.outcome.err()?;
        Some(Failure::with_status(status, format!("with {}: {message}", envoy.peer)))
    });
    // A run that broke outweighs one that missed a gate.
    failures.min_by_key(|failure| failure.status == Status::MISSED).map_or(Ok(()), Err)
}

impl Envoy {
    /// Its worker is pinned to the `index`th CPU, going round.
    fn send(
        errand: &Errand<Plan>,
        peer: SocketAddr,
        preferences: &Preferences,
        index: usize,
    ) -> Result<Self> {
        let (pipe, mouth) = nix::unistd::pipe().cannot("create a pipe")?;
        let cpus = super::pinned(&preferences.cpus).into_iter().cycle().skip(index).take(1).collect();
        let errand = Errand {
            test: errand.test.clone(),
            sweep: errand.sweep.clone(),
            call: Call { to: crate::net::with_port(peer, errand.call.to.port()), ..errand.call },
            peer_cpus: errand.peer_cpus.clone(),
        };
        let child = Child::spawn(&[mouth.as_raw_fd()], Signal::SIGKILL, || {
            let (mouth, mut reporter) = (File::from(mouth), Reporter::default());
            let outcome = mouth.try_clone().cannot("share a pipe").and_then(|records| {
                reporter.add(Relay(records));
                active::run(&mut End::new(reporter, Preferences { cpus, ..preferences.clone() })?, &errand)
            });
            Status::of(Relay(mouth).send(&Line::Outcome(outcome)))
        });
        Ok(Self {
            peer: peer.ip().to_string(),
            child: child.cannot("start a process for a peer")?,
            pipe: Some(pipe.into()),
            unread: Vec::new(),
            held: Vec::new(),
            outcome: Err(Failure::new("the process that ran it has died")),
        })
    }

    fn hear(&mut self, reporter: &mut Reporter, repeats: usize) {
        let mut room = [0; 1 << 14];
        match self.pipe.as_ref().map(|mut pipe| pipe.read(&mut room)) {
            Some(Ok(length @ 1..)) => self.unread.extend(&room[..length]),
            _ => self.pipe = None,
        }
        while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
            match serde_json::from_slice(self.unread.drain(..=end).as_slice()) {
                Ok(Line::Record(record)) => self.held.push(record),
                Ok(Line::Outcome(outcome)) => self.outcome = outcome,
                Err(_) => {}
            }
            if self.held.iter().filter(|record| matches!(record, Record::Summary(_))).count() == repeats {
                self.pass_on(reporter);
            }
        }
        if self.pipe.is_none() {
            self.pass_on(reporter);
        }
    }

    fn pass_on(&mut self, reporter: &mut Reporter) {
        for mut record in self.held.drain(..) {
            if let Record::Start(start) = &mut record {
                start.point.insert(PEER.into(), self.peer.as_str().into());
                start.options.insert(PEER.into(), self.peer.as_str().into());
            }
            reporter.record(&record, Raw::default());
        }
    }
}
