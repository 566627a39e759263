//! What the supervisor and the outputs are told of a plan.

use super::plan::{Flow, Plan, RunningFlow, TransportChoice};
use crate::output::{Layout, RunPlan};
use crate::record::Role;
use crate::supervisor::{FlowProfile, Profile};

/// What the supervisor needs to know, apart from the name of the transport.
pub(crate) fn of(plan: &Plan, role: Role) -> Profile {
    let of_flow = |running: RunningFlow<'_>| {
        Some(FlowProfile {
            name: running.name()?.into(),
            workers: running.workers.start.into()..running.workers.end.into(),
            profile: of_flows(plan, &[running.flow], role),
        })
    };
    let flows = plan.flows.running().filter_map(of_flow).collect();
    Profile { flows, ..of_flows(plan, &Vec::from_iter(plan.flows.iter()), role) }
}

fn of_flows(plan: &Plan, flows: &[&Flow], role: Role) -> Profile {
    let any = |wanted: fn(&Flow) -> bool| flows.iter().copied().any(wanted);
    let requesting = flows.iter().filter(|flow| flow.workload.has_requests_from(role));
    let rates = Vec::from_iter(requesting.map(|flow| Some(flow.pair_rate()? * flow.workload.pairs() as f64)));
    Profile {
        transport: String::new(),
        first_ports: None,
        schedule: plan.schedule,
        makes_requests: !rates.is_empty(),
        window: flows.iter().map(|flow| flow.workload.pairs() * u64::from(flow.workload.depth)).sum(),
        target_rate: rates.into_iter().reduce(|sum, rate| Some(sum? + rate?)).flatten(),
        poisson: any(|flow| flow.pace.poisson),
        reset_every: plan.flows.first.workload.reset_every,
        keep_going: plan.layout().keep_going,
        busy_poll: any(|flow| flow.workload.busy_poll),
        rdma: any(|flow| flow.workload.has_rdma()),
        balanced: true,
        kernel_rds: any(|flow| flow.workload.transport != TransportChoice::Soft),
        classic: true,
        flows: Vec::new(),
    }
}

impl RunPlan for Plan {
    fn layout(&self) -> Layout {
        Layout {
            interval: self.schedule.interval,
            summary_only: self.report_summary,
            keep_going: self.flows.iter().all(|flow| flow.workload.keep_going),
            causes_resets: self.flows.iter().any(|flow| !flow.workload.reset_every.is_zero()),
        }
    }
}
