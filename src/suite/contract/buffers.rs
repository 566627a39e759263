//! How payload is charged to the send and receive buffers, and given back.

use nix::errno::Errno;
use nix::poll::PollFlags;

use super::support::{
    CARRIERS, Endpoint, LOOPBACK, Layout, Pair, Stalled, TCP, TIMEOUT, case, open, payload, readiness,
};
use crate::suite::{Case, CaseContext, Outcome, Step, expect_eq, expect_error, skip, wait_until};

pub(crate) const CASES: &[Case] = &[
    case(
        "default-buffers",
        LOOPBACK,
        default_buffers,
        "The buffers of a new socket are those of wmem_default and rmem_default.",
    ),
    case(
        "send-room-returns",
        CARRIERS,
        send_room_returns,
        "Each of 400 messages gives its room in the send buffer back, whether or not it is read.",
    ),
    case(
        "send-room-is-exact",
        TCP,
        send_room_is_exact,
        "After hundreds of messages the send buffer holds exactly its size in payload bytes.",
    )
    .lab_only(),
    case(
        "send-room-is-per-socket",
        TCP,
        send_room_is_per_socket,
        "A full send buffer holds up only its own socket, and only until it is enlarged.",
    )
    .lab_only(),
];

fn default_buffers(context: &CaseContext) -> Outcome {
    let socket = open(context.active)?;
    for (option, sysctl) in [(libc::SO_SNDBUF, "wmem_default"), (libc::SO_RCVBUF, "rmem_default")] {
        let path = std::path::Path::new("/proc/sys/net/core").join(sysctl);
        if !path.exists() {
            return skip(format_args!("this network namespace does not show net.core.{sysctl}"));
        }
        let text = std::fs::read_to_string(path).succeeds("reading the sysctl")?;
        let default = text.trim().parse().succeeds("parsing the sysctl")?;
        expect_eq(
            format_args!("the size from {sysctl}"),
            socket.int_option(libc::SOL_SOCKET, option),
            Ok(default),
        )?;
    }
    Ok(())
}

fn send_room_returns(context: &CaseContext) -> Outcome {
    const LEN: usize = 3000;
    let pair = Pair::new(context)?;
    let vacant = Endpoint::new(context, context.active)?.address;
    for burst in 0..20 {
        pair.sender.set_send_buffer(20 * LEN)?;
        let messages: Vec<_> = (0..19).map(|index| payload(burst * 20 + index, LEN)).collect();
        messages.iter().try_for_each(|message| pair.send(message))?;
        // One message that was still charged would now fill the buffer. A message that takes half of
        // the buffer also makes IB ask for an acknowledgement.
        pair.sender.send_to(vacant, &[0; 10 * LEN])?;
        pair.sender.set_send_buffer(LEN)?;
        wait_until(TIMEOUT, || {
            let is_writable = readiness(&pair.sender)?.contains(PollFlags::POLLOUT);
            expect_eq(
                format_args!("whether there is room again after {} messages", 20 * (burst + 1)),
                is_writable,
                true,
            )
        })?;
        messages.iter().try_for_each(|message| pair.expect(message))?;
    }
    Ok(())
}

fn send_room_is_exact(context: &CaseContext) -> Outcome {
    let mut rng = context.rng();
    let stalled = Stalled::after(context, |pair| {
        (0..400).try_for_each(|tag| pair.pass(&payload(tag, rng.usize(..5000))))?;
        let too_long = pair.sender.try_send(pair.receiver.address, &[0; Stalled::BUFFER + 1]);
        expect_error("a send above the buffer's size", too_long, Errno::EMSGSIZE)?;
        wait_until(TIMEOUT, || {
            expect_eq(
                "the list of unacknowledged messages",
                Layout::Ipv4
                    .unacknowledged(&pair.sender)?
                    .into_iter()
                    .filter(|message| message.local.port() == pair.sender.address.port())
                    .collect::<Vec<_>>(),
                [],
            )
        })
    })?;
    (0..50).try_for_each(|_| stalled.enqueue(&[]))?;
    (0..50).try_for_each(|_| stalled.enqueue(&[0; 7]))?;
    stalled.fill(Stalled::BUFFER - 50 * 7)?;
    // Neither the send that was refused nor the cancel may leave a trace.
    stalled.cancel()?;
    stalled.fill(Stalled::BUFFER)
}

fn send_room_is_per_socket(context: &CaseContext) -> Outcome {
    let stalled = Stalled::new(context)?;
    stalled.fill(Stalled::BUFFER)?;
    Endpoint::new(context, stalled.link.passive)?.enqueue(stalled.pair.receiver.address, &[0; 1000])?;
    stalled.pair.sender.set_send_buffer(Stalled::BUFFER + 1000)?;
    stalled.fill(1000)?;
    // While there is any room a whole message is admitted, so that POLLOUT never misleads.
    stalled.pair.sender.set_send_buffer(Stalled::BUFFER + 1001)?;
    stalled.enqueue(&[0; 5000])?;
    stalled.pair.sender.set_send_buffer(Stalled::BUFFER + 6100)?;
    stalled.fill(100)
}
