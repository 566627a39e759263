//! What poll and epoll report, and that every event wakes whoever waits for it. Congestion and zero-copy
//! completions have their wake-ups in their own files.

use nix::poll::{PollFlags, PollTimeout};

use super::support::{
    CARRIERS, Endpoint, LOOPBACK, NETWORKS, Pair, Stalled, TCP, TIMEOUT, Wait, Watch, case, payload,
    readiness, with_sleeper,
};
use crate::lab::LinkTransport;
use crate::suite::{Case, CaseContext, Outcome, Step, expect_eq};
use crate::sys::rds::plain::{Outgoing, Room};

pub(crate) const CASES: &[Case] = &[
    case(
        "poll-states",
        CARRIERS,
        poll_states,
        "A socket is readable exactly while a message is queued, even an empty one.",
    ),
    case(
        "arrival-wakes-recvmsg",
        CARRIERS,
        |context| arrivals(context, Wait::Call),
        "Each of 400 single messages wakes a blocked recvmsg.",
    ),
    case(
        "arrival-wakes-poll",
        CARRIERS,
        |context| arrivals(context, Wait::Poll),
        "Each of 400 single messages wakes a blocked poll.",
    ),
    case(
        "arrival-wakes-epoll",
        CARRIERS,
        |context| arrivals(context, Wait::Epoll),
        "Each of 400 single messages wakes a blocked epoll_wait.",
    ),
    case(
        "arrival-edges",
        LOOPBACK,
        arrival_edges,
        "Each of 2000 messages is an event for edge-triggered epoll, although earlier ones are unread.",
    ),
    case(
        "arrival-wakes-all",
        LOOPBACK,
        arrival_wakes_all,
        "One message wakes every thread that waits for the socket.",
    ),
    case(
        "acknowledgement-wakes-sender",
        NETWORKS,
        acknowledgements,
        "Each acknowledgement that makes room wakes a blocked sendmsg, poll or epoll_wait.",
    ),
    case(
        "cancel-wakes-sender",
        TCP,
        cancellations,
        "Each cancel that makes room wakes a blocked sendmsg, poll or epoll_wait.",
    )
    .lab_only(),
];

const WRITABLE: PollFlags = PollFlags::POLLOUT.union(PollFlags::POLLWRNORM);
const READABLE: PollFlags = PollFlags::POLLIN.union(PollFlags::POLLRDNORM);

fn poll_states(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    pair.receiver.monitor()?;
    let epoll = Watch::new(&pair.receiver, Wait::Epoll, READABLE | WRITABLE)?;
    let expect_state = |when: &str, state| {
        expect_eq(format_args!("what poll reports {when}"), readiness(&pair.receiver)?, state)?;
        expect_eq(format_args!("what epoll reports {when}"), epoll.events(PollTimeout::ZERO), Ok(state))
    };
    expect_state("at first", WRITABLE)?;
    for message in [payload(0, 5000), Vec::new()] {
        pair.send(&message)?;
        pair.receiver.wait_for(PollFlags::POLLIN)?;
        expect_state("with a message queued", READABLE | WRITABLE)?;
        pair.receiver.next(&Room::new(10).flags(libc::MSG_PEEK))?;
        expect_state("after a peek", READABLE | WRITABLE)?;
        pair.expect(&message)?;
        expect_state("after the message is read", WRITABLE)?;
    }
    drop(pair.sender);
    expect_eq("what poll reports after the peer has closed", readiness(&pair.receiver)?, WRITABLE)
}

fn arrivals(context: &CaseContext, wait: Wait) -> Outcome {
    let pair = Pair::new(context)?;
    pair.receiver.monitor()?;
    pair.receiver.set_timeouts(None)?;
    let watch = Watch::new(&pair.receiver, wait, PollFlags::POLLIN)?;
    let receive = || watch.then(|flags| pair.receiver.recvmsg(&Room::new(5000).flags(flags)));
    with_sleeper(receive, |sleeper| {
        (0..400).try_for_each(|round| {
            let message = payload(
                round,
                match round % 50 {
                    48 => 4500,
                    49 => 0,
                    _ => 32,
                },
            );
            sleeper.block()?;
            pair.send(&message)?;
            let incoming = sleeper.woken_by(format_args!("message {round}"))?.succeeds("the receive")?;
            Endpoint::expect_whole(&incoming, pair.sender.address, &message)
        })
    })
}

fn arrival_edges(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    pair.receiver.monitor()?;
    let watch = Watch::new(&pair.receiver, Wait::EdgeTriggeredEpoll, PollFlags::POLLIN)?;
    for _ in 0..2000 {
        pair.send(b"edge")?;
        watch.expect_within(TIMEOUT)?;
    }
    expect_eq(
        "what epoll reports with no new message",
        watch.events(PollTimeout::ZERO),
        Ok(PollFlags::empty()),
    )
}

fn arrival_wakes_all(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    pair.receiver.monitor()?;
    pair.receiver.set_timeouts(None)?;
    let peek = |watch: &Watch<'_>| {
        watch.then(|flags| pair.receiver.recvmsg(&Room::new(10).flags(flags | libc::MSG_PEEK)))
    };
    let watch = |wait| Watch::new(&pair.receiver, wait, PollFlags::POLLIN);
    for (first, second) in [(Wait::Call, Wait::Call), (Wait::Call, Wait::Poll), (Wait::Epoll, Wait::Call)] {
        let (first, second) = (watch(first)?, watch(second)?);
        with_sleeper(
            || peek(&first),
            |first| {
                with_sleeper(
                    || peek(&second),
                    |second| {
                        first.block()?;
                        second.block()?;
                        pair.send(b"for both")?;
                        [first, second].iter().try_for_each(|sleeper| {
                            sleeper.woken_by("the message")?.succeeds("the peek").map(drop)
                        })
                    },
                )
            },
        )?;
        pair.expect(b"for both")?;
    }
    Ok(())
}

fn acknowledgements(context: &CaseContext) -> Outcome {
    // Over a veth pair the acknowledgement would come before sendmsg returns, and nobody would wait.
    let delayed = (context.transport == LinkTransport::Tcp).then(|| context.impaired_link("")).transpose()?;
    let pair = Pair::on(context, delayed.as_deref().unwrap_or(&context.link()))?;
    delayed.iter().try_for_each(|link| link.netem("delay 1ms"))?;
    let message = payload(0, 4096);
    pair.sender.set_send_buffer(message.len())?;
    pair.sender.set_timeouts(None)?;
    for wait in [Wait::Call, Wait::Poll, Wait::Epoll] {
        let watch = Watch::new(&pair.sender, wait, PollFlags::POLLOUT)?;
        let send = || {
            watch.then(|flags| {
                pair.sender.sendmsg(&Outgoing::new(&message).to(pair.receiver.address).flags(flags))
            })
        };
        // Each message fills the buffer, so each send waits for the one before it to be acknowledged.
        with_sleeper(
            || (0..10).try_for_each(|_| send().map(drop)),
            |sleeper| {
                (0..8).try_for_each(|_| {
                    sleeper.start()?;
                    sleeper
                        .woken_by(format_args!("an acknowledgement, with {wait:?},"))?
                        .succeeds("the send")?;
                    (0..10).try_for_each(|_| pair.expect(&message))
                })
            },
        )?;
    }
    Ok(())
}

fn cancellations(context: &CaseContext) -> Outcome {
    let stalled = Stalled::new(context)?;
    let (sender, other) = (&stalled.pair.sender, Endpoint::new(context, stalled.link.active)?);
    sender.set_timeouts(None)?;
    // Only the last byte is cancelled and sent again, so that TCP's own buffer does not fill.
    stalled.enqueue(&payload(0, Stalled::BUFFER - 1))?;
    sender.enqueue(other.address, &[1])?;
    for wait in [Wait::Call, Wait::Poll, Wait::Epoll] {
        let watch = Watch::new(sender, wait, PollFlags::POLLOUT)?;
        let send = || watch.then(|flags| sender.sendmsg(&Outgoing::new(&[1]).to(other.address).flags(flags)));
        with_sleeper(send, |sleeper| {
            (0..70).try_for_each(|round| {
                sleeper.block()?;
                sender.cancel_sent_to(other.address).succeeds("a cancel")?;
                let sent = sleeper.woken_by(format_args!("cancel {round}, with {wait:?},"))?;
                expect_eq("the result of the send", sent, Ok(1))
            })
        })?;
    }
    Ok(())
}
