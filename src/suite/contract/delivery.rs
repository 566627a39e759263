//! Reliable delivery: every message arrives once, whole, in order and at the right socket.

use std::thread;

use nix::poll::PollFlags;

use super::support::{CARRIERS, Endpoint, KERNEL, LOOPBACK, Pair, TCP, case, expect_bytes, joined, payload};
use crate::lab::LinkTransport;
use crate::suite::{Case, CaseContext, Outcome, Stop, expect, expect_eq};
use crate::sys::arena::page_size;
use crate::sys::rds::plain::Room;

pub(crate) const CASES: &[Case] = &[
    case(
        "both-directions",
        KERNEL,
        both_directions,
        "A reply to the name that recvmsg gave reaches the sender.",
    ),
    case(
        "empty-messages",
        CARRIERS,
        empty_messages,
        "A message without payload is delivered in its turn, with its sender's name.",
    ),
    case(
        "small-sizes",
        CARRIERS,
        small_sizes,
        "Messages of every size up to 520 bytes keep their boundaries and bytes.",
    ),
    case(
        "page-boundaries",
        CARRIERS,
        page_boundaries,
        "Messages that end at or beside each page and fragment boundary up to 96 KiB are intact.",
    ),
    case("large-messages", CARRIERS, large_messages, "Messages of up to 1 MiB are intact."),
    case(
        "larger-than-tcp-buffer",
        TCP,
        larger_than_tcp_buffer,
        "A message that fills the TCP socket under it goes on by itself as that drains.",
    )
    .lab_only(),
    case("order", CARRIERS, order, "Bursts of messages of mixed sizes arrive once each and in order."),
    case(
        "single-sends",
        CARRIERS,
        single_sends,
        "Each of 600 messages arrives although nothing is sent after it.",
    ),
    case(
        "long-queue",
        LOOPBACK,
        long_queue,
        "Thousands of unread messages are kept, in order, however small the receive buffer is.",
    ),
    case(
        "buffer-reuse",
        CARRIERS,
        buffer_reuse,
        "The sender may overwrite its buffer as soon as sendmsg has returned.",
    ),
    case(
        "many-sockets",
        CARRIERS,
        many_sockets,
        "Among several senders and receivers, each message reaches only its own destination.",
    ),
    case(
        "several-addresses",
        &[LinkTransport::Loopback, LinkTransport::Tcp],
        several_addresses,
        "A socket that sends to two addresses in turn reaches each.",
    ),
    case(
        "shared-sockets",
        CARRIERS,
        shared_sockets,
        "When threads share the sockets, each message is read once and each thread's order holds.",
    ),
    case(
        "unbound-port",
        CARRIERS,
        unbound_port,
        "A message to an unbound port is dropped without an error, and not kept for a later socket.",
    ),
    case(
        "closed-receiver",
        CARRIERS,
        closed_receiver,
        "Messages that were unread at close are not sent again to the port's next owner.",
    ),
    case(
        "closed-sender",
        CARRIERS,
        closed_sender,
        "Messages that have arrived can be read after their sender has closed.",
    ),
];

fn both_directions(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    for (tag, len) in [1, 1000, 9000].into_iter().enumerate() {
        pair.pass(&payload(tag, len))?;
        pair.receiver.send_to(pair.sender.address, &payload(tag + 10, len))?;
        pair.sender.expect_from(pair.receiver.address, &payload(tag + 10, len))?;
    }
    pair.sender.expect_empty_queue()
}

/// Sends a message of each size before it reads the first.
const MIB: usize = 1 << 20;

fn pass_burst(pair: &Pair, first_tag: usize, sizes: &[usize]) -> Outcome {
    let messages: Vec<_> = sizes.iter().zip(first_tag..).map(|(&len, tag)| payload(tag, len)).collect();
    messages.iter().try_for_each(|message| pair.send(message))?;
    messages.iter().try_for_each(|message| pair.expect(message))
}

fn empty_messages(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    pass_burst(&pair, 0, &[0, 1, 0, 0, 5000, 0, 1])?;
    pair.pass(&[])?;
    pair.expect_nothing_more()
}

fn small_sizes(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    Vec::from_iter(0..=520).chunks(40).try_for_each(|sizes| pass_burst(&pair, 0, sizes))?;
    pair.expect_nothing_more()
}

fn page_boundaries(context: &CaseContext) -> Outcome {
    /// The header goes before the payload in the stream of rds_tcp.
    const HEADER: usize = 48;
    let pair = Pair::new(context)?;
    pair.sender.set_send_buffer(100_000)?;
    // A fragment is 4 KiB on mainline and up to 16 KiB on UEK.
    for boundary in [1024, 2048].into_iter().chain((4096..=96 * 1024).step_by(4096)) {
        let with_header = (boundary <= 16384).then_some(boundary - HEADER);
        for edge in with_header.into_iter().chain([boundary]) {
            (edge - 1..=edge + 1).try_for_each(|len| pair.pass(&payload(0, len)))?;
        }
    }
    pair.expect_nothing_more()
}

fn large_messages(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    pair.sender.set_send_buffer(MIB)?;
    pair.receiver.set_receive_buffer(MIB)?;
    let sizes = [MIB / 8, MIB / 8 + 1, MIB / 4 - 1, MIB / 2 + page_size() + 1, MIB - 1, MIB];
    sizes.into_iter().try_for_each(|len| pair.pass(&payload(0, len)))?;
    pair.expect_nothing_more()
}

fn larger_than_tcp_buffer(context: &CaseContext) -> Outcome {
    // A new TCP socket has a small buffer, and with a delay nothing is acknowledged during the send.
    let link = context.impaired_link("")?;
    let pair = Pair::on(context, &link)?;
    pair.sender.set_send_buffer(MIB)?;
    link.netem("delay 20ms")?;
    pair.pass(&payload(0, MIB))
}

fn order(context: &CaseContext) -> Outcome {
    let (pair, mut rng) = (Pair::new(context)?, context.rng());
    pair.receiver.set_receive_buffer(200_000)?;
    for burst in 0..25 {
        let sizes: Vec<_> = (0..40).map(|at| rng.usize(1..if at % 8 == 0 { 13_000 } else { 1500 })).collect();
        pass_burst(&pair, burst * 40, &sizes)?;
    }
    pair.expect_nothing_more()
}

fn single_sends(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    (0..600).try_for_each(|tag| pair.pass(&payload(tag, 256)))?;
    pair.expect_nothing_more()
}

fn long_queue(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    pair.receiver.set_receive_buffer(4096)?;
    pass_burst(&pair, 0, &[300; 5000])?;
    pair.expect_nothing_more()
}

fn buffer_reuse(context: &CaseContext) -> Outcome {
    let (pair, mut buffer) = (Pair::new(context)?, vec![0; 9000]);
    for tag in 0..8 {
        buffer.copy_from_slice(&payload(tag, 9000));
        pair.send(&buffer)?;
    }
    buffer.fill(0);
    (0..8).try_for_each(|tag| pair.expect(&payload(tag, buffer.len())))
}

fn many_sockets(context: &CaseContext) -> Outcome {
    const SOCKETS: usize = 8;
    const ROUNDS: usize = 4;
    let pairs = (0..SOCKETS).map(|_| Pair::new(context)).collect::<Outcome<Vec<_>>>()?;
    let message = |from, to, round| payload((from * SOCKETS + to) * ROUNDS + round, 100);
    for round in 0..ROUNDS {
        for (from, to) in (0..SOCKETS).flat_map(|from| (0..SOCKETS).map(move |to| (from, to))) {
            pairs[from].sender.send_to(pairs[to].receiver.address, &message(from, to, round))?;
        }
    }
    for (to, Pair { receiver, .. }) in pairs.iter().enumerate() {
        let mut rounds = [0; SOCKETS];
        for _ in 0..SOCKETS * ROUNDS {
            let incoming = receiver.next(&Room::new(200))?;
            let from = pairs.iter().position(|pair| incoming.name == pair.sender.address.into());
            let from =
                from.ok_or_else(|| Stop::failed("one of the senders", format!("{:?}", incoming.name)))?;
            Endpoint::expect_whole(&incoming, pairs[from].sender.address, &message(from, to, rounds[from]))?;
            rounds[from] += 1;
        }
    }
    pairs.iter().try_for_each(Pair::expect_nothing_more)
}

fn several_addresses(context: &CaseContext) -> Outcome {
    let Pair { sender, receiver } = Pair::new(context)?;
    let receivers = [receiver, Endpoint::new(context, context.passive)?];
    for (tag, receiver) in receivers.iter().cycle().take(10).enumerate() {
        sender.send_to(receiver.address, &payload(tag, 100))?;
        receiver.expect_from(sender.address, &payload(tag, 100))?;
    }
    receivers.iter().try_for_each(Endpoint::expect_empty_queue)
}

fn shared_sockets(context: &CaseContext) -> Outcome {
    const THREADS: usize = 3;
    const EACH: usize = 150;
    let pair = &Pair::new(context)?;
    pair.receiver.set_receive_buffer(200_000)?;
    let message = |tag: usize| [&(tag as u16).to_ne_bytes()[..], &payload(tag, 300)].concat();
    let write = |writer| (0..EACH).try_for_each(|index| pair.send(&message(writer * EACH + index)));
    let read = || -> Outcome<Vec<usize>> {
        let mut tags: Vec<usize> = Vec::new();
        for _ in 0..EACH {
            let incoming = pair.receiver.next(&Room::new(400))?;
            let tag = usize::from(u16::from_ne_bytes([incoming.buffer[0], incoming.buffer[1]]));
            expect_bytes("a message", incoming.data(), &message(tag))?;
            let previous = tags.iter().rfind(|&&earlier| earlier / EACH == tag / EACH);
            expect(
                previous < Some(&tag),
                "a thread's messages come in order",
                format_args!("{tag} after {previous:?}"),
            )?;
            tags.push(tag);
        }
        Ok(tags)
    };
    let mut tags = thread::scope(|scope| -> Outcome<Vec<usize>> {
        let readers: Vec<_> = (0..THREADS).map(|_| scope.spawn(read)).collect();
        let writers: Vec<_> = (0..THREADS).map(|writer| scope.spawn(move || write(writer))).collect();
        writers.into_iter().try_for_each(joined)?;
        Ok(readers.into_iter().map(joined).collect::<Outcome<Vec<_>>>()?.concat())
    })?;
    tags.sort_unstable();
    expect_eq(
        "the first message that was not read exactly once",
        (0..).zip(tags).find(|(at, tag)| at != tag),
        None,
    )?;
    pair.expect_nothing_more()
}

fn unbound_port(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    let vacant = Endpoint::new(context, context.active)?.address;
    (0..20).try_for_each(|tag| pair.sender.send_to(vacant, &payload(tag, 1000)))?;
    // Messages from one socket to one host share a path, so this one arrives after them.
    pair.expect_nothing_more()?;
    expect_eq("the sender's pending error", pair.sender.int_option(libc::SOL_SOCKET, libc::SO_ERROR), Ok(0))?;
    pair.sender.expect_empty_queue()?;
    Pair { sender: pair.sender, receiver: Endpoint::at(context, context.active, vacant)? }
        .expect_nothing_more()
}

fn closed_receiver(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    let closing = Endpoint::new(context, context.active)?;
    let address = closing.address;
    (0..20).try_for_each(|tag| pair.sender.send_to(address, &payload(tag, 1000)))?;
    pair.expect_nothing_more()?;
    drop(closing);
    Pair { sender: pair.sender, receiver: Endpoint::at(context, context.active, address)? }
        .expect_nothing_more()
}

fn closed_sender(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    pair.receiver.monitor()?;
    pair.send(&payload(0, 9000))?;
    pair.receiver.wait_for(PollFlags::POLLIN)?;
    let from = pair.sender.address;
    drop(pair.sender);
    // These would reuse the message's pages if the close had freed them.
    Pair::new(context)?.pass(&payload(1, 30_000))?;
    pair.receiver.expect_from(from, &payload(0, 9000))
}
