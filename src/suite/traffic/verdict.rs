//! What a row's run has to show. A run that needed our help is neither passed nor failed at once.

use std::ops::RangeInclusive;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::lab::Link;
use crate::record::{Help, Summary};
use crate::suite::contract::rdma::session::RECONNECT_TIMEOUT;
use crate::suite::contract::support::{Pair, open};
use crate::suite::{CaseContext, Outcome, Step, Stop, expect, precondition, skip, wait_until};
use crate::sys::arena::page_size;
use crate::sys::rds::Socket;
use crate::text::plural;

/// These options make a row's run last long enough to prove a stuck message or a missing notice.
const LONGER: &str = "--count 1g -T 6";
/// A busy host can explain a nudge or two, but not this many in the longer run.
const NUDGES_FOR_A_FAILURE: u64 = 3;
/// The kernel counts a send that congestion has refused here.
const CONGESTION_COUNTER: &str = "cong_send_error";
/// The rows for congestion have this many tasks and requests of this size, and a depth in this range.
const CONGESTING_TASKS: u64 = 2;
const CONGESTING_REQUEST: u64 = 12 << 10;
const CONGESTING_DEPTHS: RangeInclusive<u64> = 256..=2048;
/// A run gives up on a task that stays stopped for its stall time-out, so that has to be longer.
const STOPPED_AT_MOST: Duration = Duration::from_secs(40);

pub(crate) fn sound(context: &CaseContext) -> Outcome {
    run(context, &context.link(), context.options).map(drop)
}

pub(crate) fn sound_across_pages(context: &CaseContext) -> Outcome {
    // A peer refuses an offset beyond its own page, which may be as small as this.
    const SMALLEST_PAGE: usize = 4096;
    let page = if context.peer.is_some() { SMALLEST_PAGE } else { page_size() };
    let options = format!("-D {} --rdma-alignment {} {}", 2 * page + 1, page - 1, context.options);
    run(context, &context.link(), &options).map(drop)
}

pub(crate) fn sound_unless_refused(context: &CaseContext) -> Outcome {
    let link = context.link();
    let summary = context.run_unless_refused(&link, context.options)?;
    confirm(context, &link, context.options, summary).map(drop)
}

/// Options whose window is more than the largest buffers of this host can hold, so that no setting has to be
/// changed. A send is refused only if some of the window is left when both buffers are full.
fn congesting_options(context: &CaseContext) -> Outcome<(String, u64)> {
    let largest = open(context.active)?.request_buffers(1 << 29).succeeds("sizing the buffers")?;
    let window = largest.iter().sum::<u64>() * 5 / 4;
    let depth = window.div_ceil(CONGESTING_TASKS * CONGESTING_REQUEST).max(*CONGESTING_DEPTHS.start());
    if !CONGESTING_DEPTHS.contains(&depth) {
        return skip("net.core.wmem_max and rmem_max allow buffers that no run of this size can fill");
    }
    let stall_timeout = STOPPED_AT_MOST.as_secs() + 20;
    let load = format!("-o -t {CONGESTING_TASKS} -d {depth} -q {CONGESTING_REQUEST}");
    Ok((format!("{load} --stall-timeout {stall_timeout} {}", context.options), depth))
}

/// The receivers are stopped until a send meets congestion. Those of a peer cannot be, and may keep up.
pub(crate) fn sound_and_congested(context: &CaseContext) -> Outcome {
    let (options, depth) = congesting_options(context)?;
    let summary = if context.peer.is_some() {
        run(context, &context.link(), &format!("{options} --count {}", 8 * depth))?
    } else {
        let (mut run, socket) = (context.start(&options)?, open(context.active)?);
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
    if summary.kernel_counters.contains_key(CONGESTION_COUNTER) {
        Ok(())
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

pub(crate) fn sound_when_impaired(context: &CaseContext) -> Outcome {
    let (impairment, options) = context.options.split_once("; ").expect("the row names an impairment");
    let link = context.impaired_link("")?;
    // One lost packet of RDMA's connection manager costs 4.6 s, so connecting under loss could pass for a stall.
    drop(Pair::on(context, &link)?);
    link.netem(impairment)?;
    run(context, &link, options).map(drop)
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
