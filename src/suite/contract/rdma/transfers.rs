//! What operations do to memory. After each, every byte on both sides is checked, moved or not.

use super::session::{LARGEST, Memories, Operation, READ, SUCCESS, Session, WRITE, span};
use super::{BOTH_FAMILIES, RDMA};
use crate::suite::contract::support::{case, payload};
use crate::suite::{Case, CaseContext, Outcome};
use crate::sys::arena::page_size;
use crate::sys::rds::KeyFlush;
use crate::sys::rds::abi::flag;
use crate::sys::rds::plain_rdma::SILENT;

pub(crate) const CASES: &[Case] = &[
    case(
        "transfer-sizes",
        BOTH_FAMILIES,
        sizes,
        "Reads and writes move exactly their bytes, at each size around a packet and a page.",
    ),
    case(
        "transfer-alignments",
        RDMA,
        alignments,
        "The region and the local buffer may each start and end anywhere in a page.",
    ),
    case(
        "transfer-offsets",
        RDMA,
        offsets,
        "An operation reaches the window that its offset and length name, up to the region's last byte.",
    ),
    case(
        "transfer-vectors",
        RDMA,
        vectors,
        "From 2 to 1024 local buffers are gathered and scattered in the order of their list.",
    ),
    case(
        "transfer-largest",
        RDMA,
        largest,
        "An unaligned region of 1 MiB moves in one operation, which takes no room in the send buffer.",
    ),
    case(
        "transfer-message",
        RDMA,
        message,
        "The message that goes with an operation arrives whole, also if it is empty or has many fragments.",
    ),
    case(
        "transfer-order",
        RDMA,
        order,
        "Hundreds of operations in flight take effect in order, and their messages keep their place among others.",
    ),
    case(
        "transfer-fence",
        RDMA,
        fence,
        "The client may overwrite its memory as soon as the message of a fenced read arrives.",
    ),
    case(
        "transfer-unfenced",
        RDMA,
        unfenced,
        "The data of a read without a fence is in place when its notification comes.",
    ),
    case(
        "transfer-silent",
        RDMA,
        silent,
        "A silent operation moves its data, and sends a message only if it has a payload.",
    ),
];

fn sizes(context: &CaseContext) -> Outcome {
    let page = page_size();
    let (session, mut memories) = (Session::new(context)?, Memories::new(9 * page)?);
    // A work request gathers eight pages.
    for len in [1, 1024, page, 2 * page, 8 * page].into_iter().flat_map(|edge| edge.max(2) - 1..=edge + 1) {
        let region = session.map(&memories.client, span(0, len), 0)?;
        session.exercise(&mut memories, region)?;
    }
    session.expect_nothing_more()
}

fn alignments(context: &CaseContext) -> Outcome {
    let (page, mut rng) = (page_size(), context.rng());
    let (session, mut memories) = (Session::new(context)?, Memories::new(5 * page)?);
    let starts = [0, 1, rng.usize(2..page - 1), page - 1];
    for (remote, local) in starts.into_iter().flat_map(|remote| starts.map(|local| (remote, local))) {
        // Each buffer ends on a page boundary and just past one.
        let mut lengths = vec![page - remote, page - remote + 1, page - local, page - local + 1];
        lengths.push(rng.usize(page..3 * page));
        lengths.sort_unstable();
        lengths.dedup();
        for len in lengths {
            let region = session.map(&memories.client, span(page + remote, len), 0)?;
            for flags in [WRITE, READ] {
                memories.fill(flags as usize);
                let local = vec![span(page + local, len)];
                session.transfer(&mut memories, &Operation { local, ..Operation::whole(region, flags) })?;
            }
            session.free(region, KeyFlush::Lazy)?;
        }
    }
    Ok(())
}

fn offsets(context: &CaseContext) -> Outcome {
    let (page, mut rng) = (page_size(), context.rng());
    let len = LARGEST.min(20 * page);
    let (session, mut memories) = (Session::new(context)?, Memories::new(len + page)?);
    for start in [0, rng.usize(1..page)] {
        let region = session.map(&memories.client, span(start, len), 0)?;
        let edges =
            [span(0, 1), span(1, page), span(page - start - 1, 2), span(page, page), span(len - 1, 1)];
        let drawn = [(); 3].map(|()| span(rng.usize(..len - 2 * page), rng.usize(1..2 * page)));
        for window in edges.into_iter().chain(drawn).chain([span(len - 3 * page, 3 * page)]) {
            for flags in [WRITE, READ] {
                memories.fill(flags as usize);
                let local = vec![span(0, window.len)];
                session.transfer(
                    &mut memories,
                    &Operation { local, ..Operation::part(region, window, flags) },
                )?;
            }
        }
    }
    Ok(())
}

fn vectors(context: &CaseContext) -> Outcome {
    const ROOM: usize = 1 << 16;
    let (session, mut memories, mut rng) = (Session::new(context)?, Memories::new(ROOM + 3)?, context.rng());
    let region = session.map(&memories.client, span(3, ROOM), 0)?;
    for count in [2, 7, 8, 9, 17, 33, 1024] {
        let slot = ROOM / count;
        let part = |index| {
            let skipped = rng.usize(..slot / 2);
            span(index * slot + skipped, rng.usize(1..slot - skipped))
        };
        let mut local = Vec::from_iter((0..count).map(part));
        rng.shuffle(&mut local);
        let window = span(0, local.iter().map(|part| part.len).sum());
        for flags in [WRITE, READ] {
            memories.fill(flags as usize);
            let operation = Operation::part(region, window, flags | flag::NOTIFY_ME);
            session.transfer(&mut memories, &Operation { local: local.clone(), ..operation })?;
        }
    }
    session.expect_nothing_more()
}

fn largest(context: &CaseContext) -> Outcome {
    let (session, mut memories) = (Session::new(context)?, Memories::new(LARGEST + 1)?);
    session.server.set_send_buffer(8192)?;
    let region = session.map(&memories.client, span(1, LARGEST), 0)?;
    session.exercise(&mut memories, region)
}

fn message(context: &CaseContext) -> Outcome {
    let (session, mut memories) = (Session::new(context)?, Memories::new(6000)?);
    let region = session.map(&memories.client, span(9, 5000), 0)?;
    for (len, flags) in [0, 1, 4096, 4097, 30_000].into_iter().flat_map(|len| [(len, WRITE), (len, READ)]) {
        let (operation, ack) = (Operation::whole(region, flags), payload(flags as usize, len));
        memories.fill(flags as usize);
        session.start(&memories, &operation, &ack)?;
        memories.apply(&operation);
        session.expect_ack(&ack)?;
        memories.expect_right(&operation)?;
    }
    session.expect_nothing_more()
}

fn order(context: &CaseContext) -> Outcome {
    // Together they take more work requests than the send ring has.
    const COUNT: usize = 200;
    let (session, mut memories) = (Session::new(context)?, Memories::new(COUNT * 64)?);
    let region = session.map(&memories.client, span(0, COUNT + 64), 0)?;
    for index in 0..COUNT {
        // Each write covers all but the first byte of the one before.
        let local = vec![span(index * 64, 64)];
        let operation = Operation { local, ..Operation::part(region, span(index, 64), WRITE) };
        session.start(&memories, &operation, &payload(index, 8))?;
        memories.apply(&operation);
        if index % 4 == 0 {
            session.server.send_to(session.client.address, &payload(index, 9))?;
        }
    }
    for index in 0..COUNT {
        session.expect_ack(&payload(index, 8))?;
        if index % 4 == 0 {
            session.expect_ack(&payload(index, 9))?;
        }
    }
    memories.expect_right("writes that overlap")?;
    session.expect_nothing_more()
}

/// Long enough for a message to overtake it.
const LONG_READ: usize = 256 << 10;

fn fence(context: &CaseContext) -> Outcome {
    let (session, mut memories) = (Session::new(context)?, Memories::new(LONG_READ)?);
    let region = session.map(&memories.client, span(0, LONG_READ), 0)?;
    let read = Operation::whole(region, flag::FENCE | flag::NOTIFY_ME);
    for round in 0..3 {
        session.complete(&mut memories, std::slice::from_ref(&read))?;
        memories.client.arena.bytes_mut(region.span).fill(0);
        session.expect_notifications(read.notification(SUCCESS))?;
        memories.server.expect_right("the server's memory after a fenced read")?;
        memories.fill(round);
    }
    Ok(())
}

fn unfenced(context: &CaseContext) -> Outcome {
    let (session, mut memories) = (Session::new(context)?, Memories::new(LONG_READ)?);
    let read = Operation::whole(session.map(&memories.client, span(0, LONG_READ), 0)?, flag::NOTIFY_ME);
    session.start(&memories, &read, b"unfenced")?;
    memories.apply(&read);
    session.expect_notifications(read.notification(SUCCESS))?;
    memories.expect_right(&read)?;
    session.expect_ack(b"unfenced")
}

fn silent(context: &CaseContext) -> Outcome {
    let (session, mut memories) = (Session::new(context)?, Memories::new(6000)?);
    let region = session.map(&memories.client, span(0, 6000), flag::USE_ONCE)?;
    let operations = [0, 1, 2].map(|number| Operation::numbered(region, number, SILENT | flag::NOTIFY_ME));
    // The region is used up only by the last, because that alone sends a message.
    for (operation, ack) in operations.iter().zip([&b""[..], b"", b"not silent"]) {
        session.start(&memories, operation, ack)?;
        memories.apply(operation);
    }
    session.expect_ack(b"not silent")?;
    session.expect_notifications(operations.iter().filter_map(|it| it.notification(SUCCESS)))?;
    memories.expect_right("silent operations")?;
    session.expect_freed(region.cookie, "the single use")?;
    session.expect_nothing_more()
}
