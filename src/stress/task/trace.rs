//! `-V`: a line on stderr for each message and completion. Tasks write these themselves, since the
//! pipe to the parent would drop most of them.

use crate::record::TaskId;
use crate::stress::transport::{Direction, Event, Operation, Outgoing, Rdma, Sent};
use crate::stress::wire::header;
use crate::stress::wire::header::Header;
use crate::text::warn;

#[cold]
pub(crate) fn sent(task: TaskId, message: &Outgoing<'_>, sent: Sent) {
    let rdma = match message.rdma {
        None => String::new(),
        Some(Rdma::Offer { buffer, .. }) => format!(", offering {} bytes", buffer.len),
        Some(Rdma::Share(cookie)) => format!(", offering region {:#x} again", cookie.get()),
        Some(Rdma::Operate(Operation { direction, region, local })) => {
            let verb = if direction == Direction::Write { "writing" } else { "reading" };
            format!(", {verb} {} bytes of region {:#x}", local.len, region.get())
        }
    };
    let token = message.notify.map(|token| format!(", token {}", token.0)).unwrap_or_default();
    let outcome = match sent {
        Sent::Accepted(None) => "sent".into(),
        Sent::Accepted(Some(cookie)) => format!("sent with region {:#x}", cookie.get()),
        Sent::Full | Sent::PeerFull => "refused, the queue is full".into(),
        Sent::Congested => "refused, the peer is congested".into(),
    };
    line(task, format_args!(" -> {}: {}{rdma}{token}: {outcome}", message.peer, describe(message.bytes)));
}

/// This is inlined, so that a run without `-V` need not lay each message's event out in memory.
#[inline(always)]
pub(crate) fn event(task: TaskId, event: Event<'_>) {
    match event {
        Event::Message { peer, bytes, .. } => line(task, format_args!(" <- {}", arrival(peer, bytes))),
        Event::Foreign(sender) => line(task, format_args!(" <- {sender}: a foreign message")),
        Event::Completed(token, outcome) => {
            let status = outcome.map_or_else(|error| error.name(), |()| "success");
            line(task, format_args!(": token {} completed with {status}", token.0))
        }
        Event::Unblocked(peer) => line(task, format_args!(": peer task {peer} may have room again")),
        Event::Unannounced(peer) => line(task, format_args!(": peer task {peer} has room, unannounced")),
        Event::Queued(time) => line(task, format_args!(": the next message was queued for {time:?}")),
        Event::Reconnected(_) => line(task, format_args!(": reconnected")),
    }
}

#[cold]
fn line(task: TaskId, rest: std::fmt::Arguments<'_>) {
    warn(format_args!("task {task}{rest}"));
}

#[cold]
fn arrival(peer: TaskId, message: &[u8]) -> String {
    format!("{peer}: {}", describe(message))
}

fn describe(message: &[u8]) -> String {
    let Some(header) = Header::of(message) else { return format!("{} bytes", message.len()) };
    let op = if header.op == header::ACK { "ack" } else { "request" };
    format!("{op} seq {} slot {}, {} bytes", header.seq, header.slot, message.len())
}
