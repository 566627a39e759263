//! Brings a connection of rds_tcp up for the cases that are about something else.
//!
//! While the paths of a new connection are being set up, Linux can lose a message that TCP has already
//! acknowledged. The `first-contact` cases look for that, and it must not make every other case flaky.

use std::net::SocketAddr;
use std::time::Duration;

use nix::poll::PollFlags;

use super::{Endpoint, TIMEOUT, Wait, Watch, open};
use crate::lab::Link;
use crate::suite::{CaseContext, Outcome, Step, precondition, wait_until};
use crate::sys::rds::Carrier;

const RESEND_AFTER: Duration = Duration::from_millis(100);

/// Does nothing on other transports, or if the two ends are connected already.
pub(crate) fn make_contact(context: &CaseContext, link: &Link) -> Outcome {
    precondition(connect(context, link))
}

fn connect(context: &CaseContext, link: &Link) -> Outcome {
    if link.transport.carrier() != Some(Carrier::Tcp) || is_connected(link)? {
        return Ok(());
    }
    let ends = [Endpoint::new(context, link.passive)?, Endpoint::new(context, link.active)?];
    ends.iter().try_for_each(Endpoint::monitor)?;
    // Each end learns the number of paths from the other's first message.
    for (from, to) in [(&ends[0], &ends[1]), (&ends[1], &ends[0])] {
        let arrival = Watch::new(to, Wait::Poll, PollFlags::POLLIN)?;
        wait_until(2 * TIMEOUT, || {
            from.enqueue(as_seen_from(from.address, to.address), b"contact")?;
            arrival.expect_within(RESEND_AFTER)
        })?;
    }
    Ok(())
}

fn is_connected(link: &Link) -> Outcome<bool> {
    let paths = open(link.passive)?.tcp_paths().succeeds("listing the TCP connections")?;
    Ok(paths.iter().any(|path| path.local.ip() == link.passive.ip() && path.peer.ip() == link.active.ip()))
}

/// A link-local address has the number that the link has in the sender's namespace.
fn as_seen_from(sender: SocketAddr, mut address: SocketAddr) -> SocketAddr {
    if let (SocketAddr::V6(sender), SocketAddr::V6(address)) = (sender, &mut address) {
        address.set_scope_id(sender.scope_id());
    }
    address
}
