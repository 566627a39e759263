//! `-V`: a line on stderr for each message and completion. Tasks write these themselves, since the
//! pipe to the parent would drop most of them.

use crate::plan::TaskId;
use crate::text::warn;
use crate::transport::{Event, Outgoing, Sent};
use crate::wire::header::{self, Header};

#[cold]
pub fn sent(task: TaskId, message: &Outgoing<'_>, sent: Sent) {
    let rdma = message.rdma.map(|rdma| format!(" {rdma:x?}")).unwrap_or_default();
    warn(format_args!("task {task} -> {}: {}{rdma}: {sent:x?}", message.peer, describe(message.bytes)));
}

#[cold]
pub fn event(task: TaskId, event: Event<'_>) {
    match event {
        Event::Message { peer, bytes, .. } => {
            warn(format_args!("task {task} <- {peer}: {}", describe(bytes)))
        }
        _ => warn(format_args!("task {task}: {event:?}")),
    }
}

fn describe(message: &[u8]) -> String {
    let Some(header) = Header::of(message) else { return format!("{} bytes", message.len()) };
    let op = if header.op == header::ACK { "ack" } else { "request" };
    format!("{op} seq {} slot {}, {} bytes", header.seq, header.slot, message.len())
}
