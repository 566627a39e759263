//! Regions: how they are registered, how their cookies travel, and how long they live.

use nix::errno::Errno;

use super::session::{Memories, Memory, Operation, READ, REQUEST, Region, Session, WRITE, cookie_in, span};
use super::{BOTH_FAMILIES, RDMA};
use crate::suite::contract::support::{Endpoint, case, payload};
use crate::suite::{Case, CaseContext, Outcome, Step, expect, expect_eq, expect_error};
use crate::sys::arena::page_size;
use crate::sys::rds::abi::flag;
use crate::sys::rds::plain::{Outgoing, Room};
use crate::sys::rds::plain_rdma::Registration;
use crate::sys::rds::{Flavour, KeyFlush};

pub(crate) const CASES: &[Case] = &[
    case(
        "region-cookie",
        BOTH_FAMILIES,
        cookie,
        "A request of any size brings the server the cookie that the client was given, and no other message does.",
    ),
    case(
        "region-cookie-not-stored",
        RDMA,
        cookie_not_stored,
        "A client need not ask for the cookie, and the server can peek at it.",
    ),
    case(
        "region-reused",
        RDMA,
        reused,
        "A region outlives its operations, and any socket of the server can use its cookie.",
    ),
    case(
        "region-many",
        RDMA,
        many,
        "Dozens of small and large regions exist at once, and each cookie leads to its own memory.",
    ),
    case(
        "region-recycled",
        RDMA,
        recycled,
        "A region that is registered after another was freed leads to the new memory.",
    ),
    case(
        "region-use-once",
        RDMA,
        use_once,
        "RDS_RDMA_USE_ONCE frees a region when the message of its operation arrives, and frees no other.",
    ),
    case(
        "region-free",
        RDMA,
        free,
        "RDS_FREE_MR frees one region once, and a flush spares those that are in use.",
    ),
    case(
        "region-owner",
        RDMA,
        owner,
        "Only the socket that registered a region can pass it on or free it, and it goes with that socket.",
    ),
    case("region-unmapped", RDMA, unmapped, "A region keeps its pages after the client has unmapped them."),
    case(
        "region-get-mr",
        RDMA,
        get_mr,
        "RDS_GET_MR and RDS_GET_MR_FOR_DEST give a region that works, or on mainline are refused.",
    ),
];

fn cookie(context: &CaseContext) -> Outcome {
    let (session, memory) = (Session::new(context)?, Memory::new(0, 3 * page_size())?);
    let Session { client, server } = &session;
    let mut cookies = Vec::new();
    for (index, len) in [0, 1, 4096, 4097, 20_000].into_iter().enumerate() {
        let registration = Registration::new(&memory.arena, span(index * 1001, 5000), flag::READWRITE);
        let bytes = payload(index, len);
        let message = Outgoing::new(&bytes).to(server.address);
        client.send_all(&message.clone().map(&registration), len)?;
        let cookie = registration.cookie();
        client.send_all(&message, len)?;
        client.send_all(&message.cookie(cookie), len)?;
        expect_eq("the cookie of RDS_CMSG_RDMA_MAP", session.receive_cookie(&bytes)?, cookie)?;
        server.expect_from(client.address, &bytes)?;
        expect_eq("the cookie of RDS_CMSG_RDMA_DEST", session.receive_cookie(&bytes)?, cookie)?;
        expect(!cookies.contains(&cookie), "each region has a cookie of its own", "one came twice")?;
        cookies.push(cookie);
    }
    memory.expect_right("memory that was only registered")?;
    session.expect_nothing_more()
}

fn cookie_not_stored(context: &CaseContext) -> Outcome {
    let (session, mut memories) = (Session::new(context)?, Memories::new(5000)?);
    let span = span(77, 4500);
    let registration = Registration::new(&memories.client.arena, span, flag::READWRITE).without_cookie();
    session.client.send_all(&session.request().map(&registration), REQUEST.len())?;
    let cookie = cookie_in(&session.server.next(&Room::new(64).flags(libc::MSG_PEEK))?)?;
    expect_eq("the cookie after a peek", session.receive_cookie(REQUEST)?, cookie)?;
    session.exercise(&mut memories, Region { cookie, span })
}

fn reused(context: &CaseContext) -> Outcome {
    let (mut session, mut memories) = (Session::new(context)?, Memories::new(10_000)?);
    let region = session.map(&memories.client, span(100, 9000), 0)?;
    for _ in 0..3 {
        session.exercise(&mut memories, region)?;
        session.share(region.cookie)?;
        session.server = Endpoint::new(context, context.passive)?;
    }
    session.free(region, KeyFlush::Lazy)
}

fn many(context: &CaseContext) -> Outcome {
    const COUNT: usize = 40;
    // The kernel has one pool for regions of up to two pages, and one for larger ones.
    let stride = 4 * page_size();
    let (session, mut memories) = (Session::new(context)?, Memories::new(COUNT * stride)?);
    let (mut rng, mut operations) = (context.rng(), Vec::new());
    for index in 0..COUNT {
        let len = 200 + index % 4 * page_size();
        let region = session.map(&memories.client, span(index * stride + index, len), 0)?;
        operations.push(Operation::part(region, span(len - 200, 200), [WRITE, READ][index / 4 % 2]));
    }
    rng.shuffle(&mut operations);
    session.complete(&mut memories, &operations)?;
    memories.expect_right("an operation on each region")?;
    rng.shuffle(&mut operations);
    operations.iter().try_for_each(|operation| session.free(operation.region, KeyFlush::Lazy))
}

fn recycled(context: &CaseContext) -> Outcome {
    let (session, mut memories) = (Session::new(context)?, Memories::new(32 * page_size())?);
    for index in 0..24 {
        let len = [5, 1, 3, 0][index % 4] * page_size() + 100;
        let region = session.map(&memories.client, span(index * (page_size() + 1), len), 0)?;
        memories.fill(index);
        session.transfer(&mut memories, &Operation::part(region, span(len - 100, 100), WRITE))?;
        session.free(region, if index % 3 == 0 { KeyFlush::Lazy } else { KeyFlush::Now })?;
    }
    Ok(())
}

fn use_once(context: &CaseContext) -> Outcome {
    let (session, mut memories) = (Session::new(context)?, Memories::new(10_000)?);
    let bystander = session.map(&memories.client, span(0, 100), flag::USE_ONCE)?;
    for (direction, invalidate) in
        [(WRITE, 0), (READ, 0), (WRITE, flag::INVALIDATE), (READ, flag::INVALIDATE)]
    {
        if invalidate != 0 && context.flavour == Flavour::Uek {
            let flags = flag::USE_ONCE | invalidate;
            session.expect_map_refused(&memories.client, span(123, 9000), flags, Errno::EINVAL)?;
            continue;
        }
        memories.fill((direction | invalidate) as usize);
        let region = session.map(&memories.client, span(123, 9000), flag::USE_ONCE | invalidate)?;
        // Neither ordinary messages nor passing the cookie on count as a use.
        session.expect_nothing_more()?;
        session.share(region.cookie)?;
        session.transfer(&mut memories, &Operation::whole(region, direction))?;
        session.expect_freed(region.cookie, "the single use")?;
    }
    session.free(bystander, KeyFlush::Lazy)?;
    session.expect_nothing_more()
}

fn free(context: &CaseContext) -> Outcome {
    let (session, mut memories) = (Session::new(context)?, Memories::new(10_000)?);
    let kept = session.map(&memories.client, span(10, 6000), 0)?;
    for flush in [KeyFlush::Lazy, KeyFlush::Now] {
        let region = session.map(&memories.client, kept.span, 0)?;
        session.exercise(&mut memories, region)?;
        session.free(region, flush)?;
        session.expect_freed(region.cookie, "RDS_FREE_MR")?;
        session.client.free(0, KeyFlush::Now).succeeds("RDS_FREE_MR with cookie 0")?;
        session.share(kept.cookie)?;
        session.exercise(&mut memories, kept)?;
    }
    session.expect_nothing_more()
}

fn owner(context: &CaseContext) -> Outcome {
    let (session, mut memories) = (Session::new(context)?, Memories::new(100)?);
    let region = session.map(&memories.client, span(0, 100), 0)?;
    let other = Session::new(context)?;
    other.expect_freed(region.cookie, "another socket registered the region")?;
    other.expect_nothing_more()?;
    drop(other);
    session.exercise(&mut memories, region)?;
    let Session { client, server } = session;
    let address = client.address;
    drop(client);
    let successor = Session::of(Endpoint::at(context, context.active, address)?, server)?;
    successor.expect_freed(region.cookie, "its socket was closed")
}

fn unmapped(context: &CaseContext) -> Outcome {
    let (session, mut memories) = (Session::new(context)?, Memories::new(20_000)?);
    let original = std::mem::replace(&mut memories.client, Memory::new(7, 20_000)?);
    let region = session.map(&original, span(5, 19_000), 0)?;
    drop(original);
    // Had the pages been released, they would be the first to be used for this. The twin has the old contents.
    let successor = Memory::new(8, 20_000)?;
    memories.client = Memories::new(20_000)?.client;
    session.transfer(&mut memories, &Operation::whole(region, READ))?;
    successor.expect_right("memory that was mapped afterwards")
}

fn get_mr(context: &CaseContext) -> Outcome {
    let (session, mut memories) = (Session::new(context)?, Memories::new(10_000)?);
    let span = span(99, 9000);
    for peer in [None, Some(session.server.address)] {
        let registration = Registration::new(&memories.client.arena, span, flag::READWRITE);
        let result = match peer {
            None => session.client.get_mr(&registration),
            Some(peer) => session.client.get_mr_for(peer, &registration),
        };
        let cookie = registration.cookie();
        if context.flavour == Flavour::Mainline && result.is_err() {
            // It registers memory through a connection, and these options name none.
            expect_error("registering by socket option", result, Errno::EOPNOTSUPP)?;
            expect_eq("the cookie of a registration that failed", cookie, 0)?;
            continue;
        }
        result.succeeds("registering by socket option")?;
        session.share(cookie)?;
        session.exercise(&mut memories, Region { cookie, span })?;
        session.free(Region { cookie, span }, KeyFlush::Now)?;
    }
    session.expect_nothing_more()
}
