//! The active end's side of the opening: connect, send the option block, and learn who answered.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};

use crate::control::channel::{self, GO, GO_JSON, GO_OURS, MAGIC};
use crate::control::version::Introduction;
use crate::control::{ConnectOptions, Peer, Stream, wait};
use crate::failure::{Failure, Result};
use crate::host::net;
use crate::output::Reporter;
use crate::record::Role;
use crate::session::handshake::{block, json_options};
use crate::stress::plan::{Plan, Route};
use crate::sys::signals::Signals;
use crate::sys::time::Moment;
use crate::text::printable;
use crate::units::show_duration;

/// A C passive end answers GO only when its tasks have touched all their buffers.
const GO_TIMEOUT: Duration = Duration::from_secs(120);

/// `plan` is what a C peer is to run, and what ours ignores.
pub(crate) fn dial(
    connect: &ConnectOptions,
    plan: &Plan,
    signals: &mut Signals,
    reporter: &mut Reporter,
) -> Result<Peer> {
    let mut stream = open_stream(connect, signals, reporter)?;
    let route = Route { local: stream.local, peer: stream.remote };
    stream.write(&block::encode(plan, route, block::OUR_MARK));
    stream.write(&[GO]);
    let stall_timeout = plan.schedule.stall_timeout;
    let timeout = if stall_timeout.is_zero() { GO_TIMEOUT } else { stall_timeout.min(GO_TIMEOUT) };
    let answer = receive(&mut stream, signals, timeout, |bytes| {
        Ok::<_, String>(bytes.first().map(|byte| (*byte, 1)))
    })?;
    let json = block::needs_json(plan);
    let ours = match (json, answer) {
        (false, GO) => false,
        (false, GO_OURS) => true,
        (true, GO_JSON) => {
            stream.write(&json_options::encode(plan, route, connect.retries, json_options::Author::Ours));
            let echoed = receive(&mut stream, signals, timeout, json_options::decode)?;
            if let Some(option) = echoed.lacks(plan) {
                return Err(too_old(option));
            }
            echoed.author == json_options::Author::Ours
        }
        (true, GO) => {
            return Err(too_old(json_options::JsonOptions::default().lacks(plan).unwrap_or_default()));
        }
        _ => {
            return Err(Failure::new(format!("what answers at {} is not rds-stress", connect.to))
                .cure("check -s and -p"));
        }
    };
    match (ours, json) {
        (true, _) => introduce(stream, signals, timeout),
        (false, true) => Ok(Peer::c_tool_after_json(stream)),
        (false, false) => Ok(Peer::c_tool(stream, None)),
    }
}

/// Opens the channel to a passive end of ours. If that has another protocol, both ends learn why there is no run.
fn introduce(mut stream: Stream, signals: &mut Signals, timeout: Duration) -> Result<Peer> {
    stream.write(MAGIC);
    stream.write(&channel::encode(&Introduction::ours()));
    let introduction: Introduction =
        receive(&mut stream, signals, timeout, |bytes| channel::decode(bytes, channel::MAX_OFFER))?;
    let mut peer = Peer::ours(stream);
    if let Err(failure) = introduction.check(Role::Passive) {
        peer.refuse(&failure);
        peer.finish();
        return Err(failure);
    }
    Ok(peer)
}

fn too_old(option: &str) -> Failure {
    Failure::new(format!("the peer is a C rds-stress too old for {option}"))
        .cure("upgrade it, or drop the option")
}

fn open_stream(connect: &ConnectOptions, signals: &mut Signals, reporter: &mut Reporter) -> Result<Stream> {
    let line = format!("connecting to {}", net::classic(connect.to));
    let mut failures = 0;
    loop {
        let result = attempt(connect, signals)?;
        let is_transient = |error: &io::Error| {
            use ErrorKind::*;
            matches!(error.kind(), ConnectionRefused | HostUnreachable | NetworkUnreachable | TimedOut)
        };
        match result {
            Err(error) if is_transient(&error) && failures < connect.retries => {
                reporter.notice(format!("{line}: {} - retrying.", describe_error(&error)));
                let next = Moment::now() + Duration::from_secs(1);
                while wait(None, signals, next)? {}
                failures += 1;
            }
            result => {
                if failures == 0 {
                    reporter.notice(line);
                }
                return result.map_err(|error| explain(connect, &error));
            }
        }
    }
}

/// The outer error is a signal, and the inner one the attempt's.
fn attempt(connect: &ConnectOptions, signals: &mut Signals) -> Result<io::Result<Stream>> {
    let started = net::tcp_socket(connect.to)
        .and_then(|socket| net::start_connecting(&socket, connect.from, connect.to).map(|()| socket));
    let Ok(socket) = started else { return Ok(started.and_then(Stream::new)) };
    let deadline = Moment::now().limited_by(connect.timeout);
    loop {
        let in_time = wait(Some(PollFd::new(socket.as_fd(), PollFlags::POLLOUT)), signals, deadline)?;
        match socket.take_error() {
            Ok(Some(error)) | Err(error) => return Ok(Err(error)),
            // Calling a free local port can connect a socket to itself.
            Ok(None)
                if socket
                    .peer_addr()
                    .is_ok_and(|peer| socket.local_addr().is_ok_and(|local| local == peer)) =>
            {
                return Ok(Err(io::Error::from_raw_os_error(libc::ECONNREFUSED)));
            }
            Ok(None) if socket.peer_addr().is_ok() => return Ok(Stream::new(socket)),
            Ok(None) if !in_time => return Ok(Err(io::Error::from_raw_os_error(libc::ETIMEDOUT))),
            Ok(None) => {}
        }
    }
}

fn describe_error(error: &io::Error) -> String {
    error.raw_os_error().map_or_else(|| error.to_string(), |number| Errno::from_raw(number).desc().into())
}

fn explain(connect: &ConnectOptions, error: &io::Error) -> Failure {
    let cure = match error.kind() {
        ErrorKind::ConnectionRefused => {
            "start rds-stress there first, with the same -p, or use --connect-retries"
        }
        _ => "check the addresses, the route and any firewall",
    };
    Failure::new(format!("cannot connect to {}: {}", connect.to, describe_error(error))).cure(cure)
}

fn receive<T, E: std::fmt::Display>(
    stream: &mut Stream,
    signals: &mut Signals,
    timeout: Duration,
    parse: impl Fn(&[u8]) -> Result<Option<(T, usize)>, E>,
) -> Result<T> {
    let (deadline, peer) = (Moment::now() + timeout, stream.remote);
    loop {
        stream.pump();
        let parsed = stream
            .take(&parse)
            .map_err(|error| Failure::new(printable(&format!("cannot understand {peer}: {error}"))))?;
        if let Some(value) = parsed {
            return Ok(value);
        } else if stream.is_closed() {
            return Err(Failure::new(format!(
                "the peer at {peer} hung up before the run: it cannot run these options or does not allow this host; its output says why"
            )));
        } else if !wait(stream.poll_fd(), signals, deadline)? {
            return Err(Failure::new(format!("{peer} did not answer within {}", show_duration(timeout)))
                .cure("check that it is a waiting rds-stress"));
        }
    }
}
