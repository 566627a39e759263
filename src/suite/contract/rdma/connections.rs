//! RDMA and the connections that carry it: their types of service, their table and their counters.

use std::net::IpAddr;

use super::session::{Memories, Operation, READ, Session, WRITE, span};
use super::{BOTH_FAMILIES, RDMA};
use crate::lab::is_lab_address;
use crate::suite::contract::support::{Endpoint, Layout, TIMEOUT, case};
use crate::suite::{Case, CaseContext, Outcome, Step, Stop, expect, expect_eq, skip, wait_until};
use crate::sys::rds::Flavour;
use crate::sys::rds::abi::flag;

pub(crate) const CASES: &[Case] = &[
    case(
        "transfer-tos",
        RDMA,
        tos,
        "Regions and operations work on the connection of another type of service, beside the usual one.",
    )
    .disruptive(),
    case(
        "transfer-both-ways",
        RDMA,
        both_ways,
        "Two sockets can be each other's client and server at the same time.",
    ),
    case(
        "info-ib-rings",
        BOTH_FAMILIES,
        rings,
        "The table of IB connections has the GIDs of the addresses, and rings of the sizes that the sysctls ask for.",
    )
    .lab_only(),
    case(
        "info-rdma-counters",
        RDMA,
        counters,
        "The counters of operations, of bytes read and written, and of regions grow by what was done.",
    )
    .lab_only(),
];

fn tos(context: &CaseContext) -> Outcome {
    const TOS: u8 = 4;
    let marked = |end| {
        let endpoint = Endpoint::new(context, end)?;
        expect_eq("the type of service after it is set", endpoint.set_tos(TOS), Ok(TOS)).map(|()| endpoint)
    };
    let sessions = [Session::of(marked(context.active)?, marked(context.passive)?)?, Session::new(context)?];
    let mut memories = Memories::new(10_000)?;
    for session in sessions.iter().cycle().take(4) {
        let region = session.map(&memories.client, span(11, 9000), 0)?;
        session.exercise(&mut memories, region)?;
        session.transfer(&mut memories, &Operation::whole(region, READ | flag::NOTIFY_ME))?;
    }
    sessions.iter().try_for_each(Session::expect_nothing_more)
}

fn both_ways(context: &CaseContext) -> Outcome {
    const BYTES: usize = 16 * Operation::NUMBERED_BYTES;
    let mut session = Session::new(context)?;
    let exchange_roles = |session: &mut Session| std::mem::swap(&mut session.client, &mut session.server);
    let mut sides = Vec::new();
    for tag in 0..2 {
        let mut memories = Memories::new(BYTES)?;
        memories.fill(tag);
        sides.push((session.map(&memories.client, span(0, BYTES), 0)?, memories));
        exchange_roles(&mut session);
    }
    for number in 0..16 {
        for (region, memories) in &mut sides {
            let operation = Operation::numbered(*region, number, 0);
            session.start(memories, &operation, &[number as u8])?;
            memories.apply(&operation);
            exchange_roles(&mut session);
        }
    }
    for (_, memories) in &sides {
        (0..16).try_for_each(|number| session.expect_ack(&[number]))?;
        memories.expect_right("operations in both directions")?;
        exchange_roles(&mut session);
    }
    Ok(())
}

fn rings(context: &CaseContext) -> Outcome {
    let session = Session::new(context)?;
    let (local, peer) = (session.client.address.ip(), session.server.address.ip());
    let gid = |address| match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
        IpAddr::V6(address) => address.octets(),
    };
    for layout in Layout::all_for(context) {
        let listed = layout.ib_connections(&session.client)?;
        let mut ours = listed.iter().filter(|it| (it.local, it.peer, it.tos) == (local, peer, 0));
        let (Some(connection), None) = (ours.next(), ours.next()) else {
            return Err(Stop::failed("the connection is listed once", format_args!("{listed:?}")));
        };
        expect_eq("the pair of GIDs", [connection.local_gid, connection.peer_gid], [local, peer].map(gid))?;
        for (name, size) in ["max_send_wr", "max_recv_wr"].into_iter().zip(connection.capacities) {
            let setting = std::fs::read_to_string(format!("/proc/sys/net/rds/ib/{name}"));
            let setting = setting.succeeds(format_args!("reading net.rds.ib.{name}"))?;
            expect_eq(format_args!("the listed {name}"), size.to_string(), setting.trim())?;
        }
    }
    Ok(())
}

fn counters(context: &CaseContext) -> Outcome {
    const GROWTH: [(&str, u64); 5] = [
        ("send_rdma", 3),
        ("send_rdma_bytes", 100 + 20_000),
        ("recv_rdma_bytes", 3000),
        ("ib_rdma_mr_8k_used", 1),
        ("ib_rdma_mr_1m_used", 1),
    ];
    if context.flavour != Flavour::Mainline {
        return skip("only mainline's counters are known");
    }
    let (session, mut memories) = (Session::new(context)?, Memories::new(1 << 18)?);
    let read = |name| {
        let value = session.client.counter(name).succeeds("reading the counters")?;
        value.ok_or_else(|| Stop::failed(format_args!("there is a counter {name}"), "there is none"))
    };
    let before = GROWTH.iter().map(|(name, _)| read(name)).collect::<Outcome<Vec<_>>>()?;
    let small = session.map(&memories.client, span(0, 100), 0)?;
    let large = session.map(&memories.client, span(0, 1 << 18), 0)?;
    for (region, len, flags) in [(small, 100, WRITE), (large, 20_000, WRITE), (large, 3000, READ)] {
        session.transfer(&mut memories, &Operation::part(region, span(0, len), flags | flag::NOTIFY_ME))?;
    }
    let connections = session.client.connections().succeeds("listing the connections")?;
    let is_alone = connections.iter().all(|it| it.transport != "infiniband" || is_lab_address(it.local));
    GROWTH.into_iter().zip(before).try_for_each(|((name, expected), before)| {
        wait_until(TIMEOUT, || {
            // The counters belong to the whole host.
            let growth = read(name)?.wrapping_sub(before);
            let is_right = growth == expected || (!is_alone && growth > expected);
            expect(is_right, format_args!("{name} grows by {expected}"), growth)
        })
    })
}
