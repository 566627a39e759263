//! What a task's history keeps of a message.

use crate::stress::wire::header::{self, Header};
use crate::worker::history::{ACK_OP, REQUEST_OP, Subject};

// The history stores a header's op as it stands.
const _: () = assert!(REQUEST_OP == header::REQUEST && ACK_OP == header::ACK);

#[inline(always)]
pub(super) fn subject_of(message: &[u8]) -> Subject {
    // Choosing between two references costs less than choosing between two results.
    let header = Header::of(message).unwrap_or(zerocopy::transmute_ref!(&[0u8; header::OFED_LEN]));
    let [high, low] = header.slot.to_bytes();
    Subject::message(header.seq.to_bytes(), [high, low, header.op, header.rdma_op])
}
