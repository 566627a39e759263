//! The type of service, which gives a socket a connection of its own on IB.

use nix::errno::Errno;
use nix::poll::PollFlags;

use super::support::{Endpoint, LOOPBACK, Layout, NETWORKS, Pair, TCP, case, open};
use crate::lab::LinkTransport;
use crate::suite::{Case, CaseContext, Outcome, Step, expect, expect_eq, expect_error};
use crate::sys::rds::Flavour;

pub(crate) const CASES: &[Case] = &[
    case(
        "tos-without-transport",
        LOOPBACK,
        without_transport,
        "The type of service starts as 0, and only UEK lets it be set before there is a transport.",
    ),
    case("tos-ignored", TCP, ignored, "On TCP any type of service is accepted, and 0 stays in force."),
    case(
        "tos-fixed-by-send",
        NETWORKS,
        fixed_by_send,
        "The type of service cannot be set after the first send.",
    ),
    case(
        "tos-connection",
        &[LinkTransport::Rdma],
        connection,
        "On IB the type of service is set once, and its messages take a connection of their own.",
    )
    .disruptive(),
];

const TOS: u8 = 4;

fn without_transport(context: &CaseContext) -> Outcome {
    let socket = open(context.active)?;
    expect_eq("the type of service of a new socket", socket.tos(), Ok(0))?;
    if context.flavour == Flavour::Uek {
        return expect_eq("the type of service after it is set", socket.set_tos(TOS), Ok(TOS));
    }
    expect_error("setting it before bind", socket.set_tos(TOS), Errno::ENOTTY)?;
    expect_error(
        "setting it on loopback",
        Endpoint::new(context, context.active)?.set_tos(TOS),
        Errno::ENOTTY,
    )?;
    expect_eq("the type of service afterwards", socket.tos(), Ok(0))
}

fn ignored(context: &CaseContext) -> Outcome {
    let pair = Pair {
        sender: Endpoint::new(context, context.passive)?,
        receiver: Endpoint::new(context, context.active)?,
    };
    expect_eq("the type of service after it is set", pair.sender.set_tos(TOS), Ok(0))?;
    pair.expect_nothing_more()
}

fn fixed_by_send(context: &CaseContext) -> Outcome {
    let pair = Pair::new(context)?;
    expect_error("setting the type of service after a send", pair.sender.set_tos(TOS), Errno::EINVAL)?;
    expect_eq("the type of service", pair.sender.tos(), Ok(0))?;
    pair.expect_nothing_more()
}

fn connection(context: &CaseContext) -> Outcome {
    let Pair { sender: plain, receiver } = Pair::new(context)?;
    let marked = Endpoint::new(context, context.passive)?;
    expect_eq("the type of service after it is set", marked.set_tos(TOS), Ok(TOS))?;
    expect_error("setting it a second time", marked.set_tos(TOS + 1), Errno::EINVAL)?;
    expect_eq("the type of service afterwards", marked.tos(), Ok(TOS))?;
    receiver.monitor()?;
    for (sender, tos) in [(&marked, TOS), (&plain, 0)] {
        sender.send_to(receiver.address, b"classified")?;
        receiver.wait_for(PollFlags::POLLIN)?;
        let unread =
            Layout::Ipv4.unread(&receiver)?.into_iter().filter(|message| message.local == receiver.address);
        expect_eq(
            "the type of service of the unread messages",
            Vec::from_iter(unread.map(|message| message.tos)),
            [tos],
        )?;
        receiver.expect_from(sender.address, b"classified")?;
        let ends = (sender.address.ip(), receiver.address.ip(), tos);
        let connections = sender.connections().succeeds("listing the connections")?;
        let is_listed = connections.iter().any(|it| (it.local, it.peer, it.tos) == ends && it.connected);
        expect(
            is_listed,
            format_args!("a connection with type of service {tos} is up"),
            format_args!("{connections:?}"),
        )?;
        let connections = Layout::Ipv4.ib_connections(sender)?;
        let is_listed = connections.iter().any(|it| (it.local, it.peer, it.tos) == ends);
        expect(
            is_listed,
            format_args!("an IB connection has type of service {tos}"),
            format_args!("{connections:?}"),
        )?;
    }
    Ok(())
}
