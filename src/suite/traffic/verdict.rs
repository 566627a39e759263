//! What a row's run has to show. A run that needed our help is neither passed nor failed at once.

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::record::{Help, Summary};
use crate::suite::contract::rdma::session::RECONNECT_TIMEOUT;
use crate::suite::contract::support::open;
use crate::suite::{CaseContext, Link, Outcome, Step, Stop, expect, precondition, skip, wait_until};
use crate::sys::arena::page_size;
use crate::sys::rds::Socket;
use crate::util::text::plural;

/// These options make a row's run last long enough to prove a stuck message or a missing notice.
const LONGER: &str = "--count 1g -T 6";
/// A busy host can explain a nudge or two, but not this many in the longer run.
const NUDGES_FOR_A_FAILURE: u64 = 3;
/// The kernel counts a send that congestion has refused here.
const CONGESTION_COUNTER: &str = "cong_send_error";
/// The bytes that the rows for congestion can have on their way to one task: `-t 2 -d 256 -q 12k`.
const CONGESTING_WINDOW: u64 = 2 * 256 * (12 << 10);
/// A run gives up on a task that stays stopped for its stall time-out.
const STOPPED_AT_MOST: Duration = Duration::from_secs(4);

pub fn sound(context: &CaseContext) -> Outcome {
    run(context, &context.link(), context.options).map(drop)
}

pub fn sound_across_pages(context: &CaseContext) -> Outcome {
    // A peer refuses an offset beyond its own page, which may be as small as this.
    const SMALLEST_PAGE: usize = 4096;
    let page = if context.peer.is_some() { SMALLEST_PAGE } else { page_size() };
    let options = format!("-D {} --rdma-alignment {} {}", 2 * page + 1, page - 1, context.options);
    run(context, &context.link(), &options).map(drop)
}

pub fn sound_unless_refused(context: &CaseContext) -> Outcome {
    let link = context.link();
    let summary = context.run_unless_refused(&link, context.options)?;
    confirm(context, &link, context.options, summary).map(drop)
}

/// The window is larger than the receive buffers that hosts usually allow, so no setting has to be changed.
/// The receivers are stopped until a send meets congestion. Those of a peer cannot be, and may keep up.
pub fn sound_and_congested(context: &CaseContext) -> Outcome {
    let summary = if context.peer.is_some() {
        run(context, &context.link(), &format!("{} --count 2000", context.options))?
    } else {
        let (mut run, socket) = (context.start(context.options)?, open(context.active)?);
        for _ in 0..2 {
            run.wait_for_traffic(RECONNECT_TIMEOUT)?;
            let before = refused_sends(&socket)?;
            run.signal_passive_tasks(Signal::SIGSTOP)?;
            let congestion = wait_until(STOPPED_AT_MOST, || {
                expect(refused_sends(&socket)? > before, "a send meets congestion", "none did")
            });
            run.signal_passive_tasks(Signal::SIGCONT)?;
            if congestion.is_err() {
                break;
            }
        }
        run.wait_for_traffic(RECONNECT_TIMEOUT)?;
        run.stop()?
    };
    let receiver = summary.peer.as_ref().and_then(|peer| peer.buffers);
    if summary.kernel_counters.contains_key(CONGESTION_COUNTER) {
        Ok(())
    } else if receiver.is_some_and(|buffers| buffers.receive >= CONGESTING_WINDOW) {
        skip("net.core.rmem_max lets the receivers hold the whole window, so no send can meet congestion")
    } else if context.peer.is_some() {
        skip("the peer's receivers kept up, and cannot be stopped from here")
    } else {
        let expected = "a send to a receiver that is stopped meets congestion";
        precondition(Err(Stop::failed(expected, "none did").with_run(&summary)))
    }
}

fn refused_sends(socket: &Socket) -> Outcome<u64> {
    let counters = socket.counters().succeeds("reading the counters")?;
    Ok(counters.iter().filter(|it| it.name() == CONGESTION_COUNTER).map(|it| it.value).sum())
}

pub fn sound_when_impaired(context: &CaseContext) -> Outcome {
    let (impairment, options) = context.options.split_once("; ").expect("the row names an impairment");
    run(context, &*context.impaired_link(impairment)?, options).map(drop)
}

fn run(context: &CaseContext, link: &Link, options: &str) -> Outcome<Summary> {
    let summary = context.start_on(link, options)?.finish()?;
    confirm(context, link, options, summary)
}

/// If the run of `summary` moved only with our help, a longer one settles the matter.
fn confirm(context: &CaseContext, link: &Link, options: &str, summary: Summary) -> Outcome<Summary> {
    let help = given(&summary, Help::Nudge) + given(&summary, Help::CongestionTimer);
    if help == 0 {
        return Ok(summary);
    }
    context.note_retry(format_args!("the run needed {} to keep moving", plural(help, "wake-up")));
    let options = format!("{options} {LONGER}");
    let longer = context.start_on(link, &options)?.finish()?;
    match given(&longer, Help::Nudge) {
        ..NUDGES_FOR_A_FAILURE => Ok(summary),
        nudges => {
            let seen = format!("traffic stood still {nudges} times, and moved only when we nudged it");
            Err(Stop::failed(format!("a run with '{options}' moves by itself"), seen).with_run(&longer))
        }
    }
}

/// How often both ends gave this help.
fn given(summary: &Summary, help: Help) -> u64 {
    [summary]
        .into_iter()
        .chain(summary.peer.as_deref())
        .filter_map(|end| end.help.get(help.name()).copied())
        .fold(0, u64::saturating_add)
}
