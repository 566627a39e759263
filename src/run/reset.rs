//! `--reset`: drops a connection and exits. Finding none is no failure, because scripts loop on it.

use std::net::SocketAddr;

use crate::failure::{Context, Failure, Result};
use crate::host::net;
use crate::output::Reporter;
use crate::stress::plan::TransportChoice;
use crate::stress::transport::rds::reset::{Resetter, Target};
use crate::stress::transport::soft::remote_reset;
use crate::stress::transport::soft::remote_reset::Test;

/// Without a `transport`, it drops this user's soft tests if any match, and else the kernel's connection.
pub(crate) fn run(
    reporter: &mut Reporter,
    transport: Option<TransportChoice>,
    local: Option<SocketAddr>,
    peer: SocketAddr,
    tos: u8,
) -> Result<()> {
    let everyone = peer.ip().is_unspecified();
    let whom = if everyone { "any peer".into() } else { format!("{}, TOS {tos}", peer.ip()) };
    let nothing = |detail: &str| format!("nothing to reset: no connection to {whom}{detail}");
    if transport.is_none_or(|transport| transport == TransportChoice::Soft) {
        let wanted = |test: &Test| {
            Target { local: local.unwrap_or((test.local, 0).into()), peer, tos }
                .covers(test.local, test.peer, test.tos)
        };
        let tests = remote_reset::reset(wanted).cannot("look for soft tests")?;
        for Test { local, peer, tos, .. } in &tests {
            reporter.notice(format!("reset the soft connections from {local} to {peer}, TOS {tos}"));
        }
        let kernel_is_out = transport.is_some() || crate::sys::rds::Socket::open().is_err();
        if tests.is_empty() && kernel_is_out {
            let kernel = if transport.is_some() { "" } else { ", and the rds module is not loaded" };
            reporter.notice(nothing(&format!(" among your soft tests{kernel}")));
        }
        if !tests.is_empty() || kernel_is_out {
            return Ok(());
        }
    }
    let local = match local {
        Some(local) => local,
        None if everyone => {
            return Err(Failure::usage("resetting every connection needs their local address").cure("add -r"));
        }
        None => net::source_for(peer).cannot(format_args!("find a route to {}", peer.ip()))?,
    };
    let resetter = Resetter::new(transport.unwrap_or_default(), Target { local, peer, tos })?;
    resetter.prepare()?;
    reporter.notice(match resetter.reset()? {
        Some(what) => format!("reset {what} from {} to {whom}", local.ip()),
        None => nothing(&format!(" from {}", local.ip())),
    });
    Ok(())
}
