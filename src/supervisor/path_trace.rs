//! Finds the TCP connection on which a task sends. The kernel picks a socket's path by a secret hash and does
//! not tell it. So the task sends a ping while all paths are quiet, and its path is the one that gets written to.

use std::time::Duration;

use super::event_loop::Supervisor;
use super::run::Run;
use crate::record::RDS_TCP;
use crate::record::connections::TcpPathState;
use crate::record::evidence::Evidence;
use crate::sys::time::Moment;

/// The time for finding all paths, and how long they must be quiet for one attempt.
const TIMEOUT: Duration = Duration::from_secs(2);
const QUIET: Duration = Duration::from_millis(40);

/// Adds the path of this end's task to the evidence of a run whose tasks have stopped sending.
pub(crate) fn add_paths(supervisor: &mut Supervisor) {
    let deadline = supervisor.now() + TIMEOUT;
    // Evidence that the peer asks for meanwhile gets its path too.
    for index in 0.. {
        let Some(Evidence { port, tables, .. }) = supervisor.evidence().get(index) else { return };
        let is_tcp = tables.is_some() && supervisor.run().profile.transport == RDS_TCP;
        if let Some(port) = port.filter(|_| is_tcp) {
            let path = trace(supervisor, port, deadline);
            supervisor.set_path(index, path);
        }
    }
}

fn trace(supervisor: &mut Supervisor, port: u16, deadline: Moment) -> Option<TcpPathState> {
    while supervisor.now() < deadline {
        if !paths_written_to(supervisor, |_| {}).is_empty() {
            continue;
        }
        if let [path] = &paths_written_to(supervisor, |run| run.pool.ask_for_ping(port))[..] {
            return Some(path.clone());
        }
    }
    None
}

/// The paths to which RDS writes in a short time that begins with `action`.
fn paths_written_to(supervisor: &mut Supervisor, action: impl FnOnce(&Run)) -> Vec<TcpPathState> {
    let paths = |run: &Run| run.kernel_tables().map(|tables| tables.paths).unwrap_or_default();
    let before = paths(supervisor.run());
    action(supervisor.run());
    supervisor.wait_regardless(supervisor.now() + 10 * QUIET, |run, _| run.pool.all_have_read_command());
    supervisor.wait_regardless(supervisor.now() + QUIET, |_, _| false);
    let written = |path: &TcpPathState| (path.local, path.peer, path.transfer.map(|it| it.written_bytes));
    let is_unchanged = |path: &TcpPathState| before.iter().any(|then| written(then) == written(path));
    paths(supervisor.run()).into_iter().filter(|path| !is_unchanged(path)).collect()
}
