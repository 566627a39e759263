//! `RDS_CANCEL_SENT_TO`, and the cancel that closing a socket implies.

use std::net::SocketAddr;

use nix::errno::Errno;

use super::support::{CARRIERS, Endpoint, LOOPBACK, Pair, Stalled, TCP, case, open, payload, unrouted};
use crate::lab::LinkTransport;
use crate::suite::{Case, CaseContext, Outcome, Step, expect_error};
use crate::sys::rds::abi::{SOL_RDS, option};

pub(crate) const CASES: &[Case] = &[
    case(
        "cancel-frees-room",
        &[LinkTransport::Tcp, LinkTransport::Tcp6],
        frees_room,
        "A cancel frees the room of the messages to one address and port, and of no others.",
    )
    .lab_only(),
    case(
        "cancel-unsent",
        TCP,
        unsent,
        "Messages that are cancelled or closed before transmission never arrive, and all others do.",
    )
    .lab_only(),
    case(
        "cancel-under-traffic",
        CARRIERS,
        under_traffic,
        "Cancelling for one port while messages flow loses none for another, and recalls none that arrived.",
    ),
    case("cancel-refusals", LOOPBACK, refusals, "A cancel needs a bound socket and a whole address."),
];

fn cancel(socket: &Endpoint, destination: SocketAddr) -> Outcome {
    socket.cancel_sent_to(destination).succeeds(format_args!("a cancel for {destination}"))
}

fn frees_room(context: &CaseContext) -> Outcome {
    let stalled = Stalled::new(context)?;
    let Pair { sender, receiver } = &stalled.pair;
    let (other_port, unused_port) =
        (Endpoint::new(context, stalled.link.active)?, Endpoint::new(context, stalled.link.active)?);
    for _ in 0..10 {
        stalled.enqueue(&[0; 100])?;
        sender.enqueue(other_port.address, &[0; 300])?;
    }
    cancel(sender, unused_port.address)?;
    cancel(sender, unrouted(context, receiver.address.port()))?;
    cancel(&Endpoint::new(context, stalled.link.passive)?, receiver.address)?;
    stalled.fill(Stalled::BUFFER - 4000)?;
    cancel(sender, other_port.address)?;
    cancel(sender, other_port.address)?;
    stalled.fill(3000)?;
    stalled.cancel()?;
    stalled.fill(Stalled::BUFFER)
}

fn unsent(context: &CaseContext) -> Outcome {
    let stalled = Stalled::before_contact(context)?;
    let Pair { sender, receiver: kept } = &stalled.pair;
    let cancelled = Endpoint::new(context, stalled.link.active)?;
    let (neighbour, closed) =
        (Endpoint::new(context, stalled.link.passive)?, Endpoint::new(context, stalled.link.passive)?);
    for tag in 0..10 {
        sender.enqueue(cancelled.address, b"cancelled")?;
        closed.enqueue(kept.address, b"closed")?;
        sender.enqueue(kept.address, &payload(tag, 1000))?;
    }
    neighbour.enqueue(cancelled.address, b"from another socket")?;
    cancel(sender, cancelled.address)?;
    drop(closed);
    // Before first contact all messages take one path, so these two arrive last.
    sender.enqueue(cancelled.address, b"after the cancel")?;
    sender.enqueue(kept.address, b"after the cancel")?;
    stalled.resume()?;
    cancelled.expect_from(neighbour.address, b"from another socket")?;
    cancelled.expect_from(sender.address, b"after the cancel")?;
    (0..10).try_for_each(|tag| stalled.pair.expect(&payload(tag, 1000)))?;
    stalled.pair.expect(b"after the cancel")
}

fn under_traffic(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    let other = Endpoint::new(context, context.active)?;
    pair.sender.send_to(other.address, b"arrived")?;
    pair.expect_nothing_more()?;
    for round in 0..40 {
        for tag in [2 * round, 2 * round + 1] {
            pair.send(&payload(tag, 5000))?;
            pair.sender.send_to(other.address, &payload(tag, 100))?;
        }
        cancel(&pair.sender, other.address)?;
        [2 * round, 2 * round + 1].into_iter().try_for_each(|tag| pair.expect(&payload(tag, 5000)))?;
    }
    other.expect_from(pair.sender.address, b"arrived")?;
    pair.expect_nothing_more()
}

fn refusals(context: &CaseContext) -> Outcome {
    let Pair { sender, receiver } = Pair::new(context)?;
    expect_error(
        "a cancel before bind",
        open(context.passive)?.cancel_sent_to(receiver.address),
        Errno::ENOTCONN,
    )?;
    // rds(7) calls the address optional, but both mainline and UEK require it.
    for len in [0, 15] {
        let result = sender.set_option(SOL_RDS, option::CANCEL_SENT_TO, &[0u8; 16][..len]);
        expect_error(format_args!("a cancel with an address of {len} bytes"), result, Errno::EINVAL)?;
    }
    Ok(())
}
