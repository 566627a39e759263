//! When calls block, and how time-outs and signals end them.

use std::time::Duration;

use libc::MSG_DONTWAIT;
use nix::errno::Errno;

use super::support::{LOOPBACK, Pair, Stalled, TCP, case, payload, with_sleeper};
use crate::suite::{Case, CaseContext, Outcome, Step, expect, expect_error};
use crate::sys::rds::plain::{Outgoing, Room};
use crate::sys::time::Moment;

pub(crate) const CASES: &[Case] = &[
    case(
        "receive-nonblocking",
        LOOPBACK,
        receive_nonblocking,
        "With MSG_DONTWAIT or O_NONBLOCK, a receive from an empty queue gives EAGAIN.",
    ),
    case(
        "receive-timeout",
        LOOPBACK,
        receive_timeout,
        "A receive waits for SO_RCVTIMEO, and then gives ETIMEDOUT.",
    ),
    case(
        "receive-signal",
        LOOPBACK,
        receive_signal,
        "A signal ends a blocked receive with EINTR, with or without a time-out.",
    ),
    case(
        "send-with-full-buffer",
        TCP,
        send_with_full_buffer,
        "With a full buffer a send gives EAGAIN, ETIMEDOUT or EINTR as asked, and its message is not sent.",
    )
    .lab_only(),
];

const SHORT: Duration = Duration::from_millis(120);

/// Expects `call` to time out after [`SHORT`].
fn expect_timeout<T: Send>(what: &str, call: impl Fn() -> nix::Result<T> + Send) -> Outcome {
    let timed_call = move || {
        let start = Moment::now();
        Ok((call(), Moment::now().since(start)))
    };
    let (result, waited) =
        with_sleeper(timed_call, |sleeper| sleeper.start().and_then(|()| sleeper.woken_by("the time-out")))?
            .succeeds(what)?;
    expect_error(what, result, Errno::ETIMEDOUT)?;
    // The kernel counts in ticks of up to 10 ms, and its count can lag on a busy host.
    expect(waited >= SHORT / 2, format_args!("{what} waits for {SHORT:?}"), format_args!("{waited:?}"))
}

fn expect_interruption<T: Send>(what: &str, call: impl Fn() -> nix::Result<T> + Send) -> Outcome {
    let result = with_sleeper(call, |sleeper| sleeper.block().and_then(|()| sleeper.interrupt()))?;
    expect_error(format_args!("{what} that a signal interrupts"), result, Errno::EINTR)
}

fn receive_nonblocking(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    let receive = |flags| pair.receiver.recvmsg(&Room::new(10).flags(flags));
    expect_error("a receive with MSG_DONTWAIT", receive(MSG_DONTWAIT), Errno::EAGAIN)?;
    pair.receiver.generic().set_nonblocking(true).succeeds("setting O_NONBLOCK")?;
    expect_error("a receive with O_NONBLOCK", receive(0), Errno::EAGAIN)?;
    pair.receiver.generic().set_nonblocking(false).succeeds("clearing O_NONBLOCK")?;
    pair.expect_nothing_more()
}

fn receive_timeout(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    pair.receiver.set_timeouts(None)?;
    pair.receiver.generic().set_read_timeout(Some(SHORT)).succeeds("setting SO_RCVTIMEO")?;
    // The second call shows that the first did not use the time-out up.
    (0..2).try_for_each(|_| expect_timeout("a receive", || pair.receiver.recvmsg(&Room::new(10))))?;
    pair.receiver.set_timeouts(None)?;
    pair.expect_nothing_more()
}

fn receive_signal(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    for timeout in [None, Some(Duration::from_secs(3600))] {
        pair.receiver.set_timeouts(timeout)?;
        expect_interruption("a receive", || pair.receiver.recvmsg(&Room::new(10)))?;
    }
    pair.expect_nothing_more()
}

fn send_with_full_buffer(context: &CaseContext) -> Outcome {
    let stalled = Stalled::new(context)?;
    let (pair, filling) = (&stalled.pair, payload(0, Stalled::BUFFER));
    stalled.enqueue(&filling)?;
    let send = || pair.sender.sendmsg(&Outgoing::new(b"refused").to(pair.receiver.address));
    pair.sender.generic().set_nonblocking(true).succeeds("setting O_NONBLOCK")?;
    expect_error("a send with O_NONBLOCK", send(), Errno::EAGAIN)?;
    pair.sender.generic().set_nonblocking(false).succeeds("clearing O_NONBLOCK")?;
    pair.sender.set_timeouts(None)?;
    expect_interruption("a send", send)?;
    pair.sender.generic().set_write_timeout(Some(SHORT)).succeeds("setting SO_SNDTIMEO")?;
    expect_timeout("a send", send)?;
    pair.sender.set_timeouts(None)?;
    stalled.resume()?;
    pair.expect(&filling)?;
    pair.expect_nothing_more()
}
