//! What a stress run can sweep: an option of the whole run, one of a flow, and which flow runs alone.

use serde_json::Value;

use crate::failure::{Result, require_or};
use crate::record::flow::ALONE;
use crate::session::sweep::{Axis, Keys};
use crate::stress::plan::{Flows, NamedFlow, RdmaMode};

const RDMA_MODE: &str = "rdma_mode";
const KEYS: Keys = &[
    &["q", "req_bytes"],
    &["a", "ack_bytes"],
    &["D", "rdma_bytes"],
    &["I", "rdma_buffers"],
    &["M", RDMA_MODE],
    &["d", "depth"],
    &["t", "tasks"],
    &["Q", "tos"],
    &["rate"],
];

/// `KEY=VALUES`, or `FLOW.KEY=VALUES`.
pub(crate) fn parse(text: &str) -> Result<Axis, String> {
    let scoped = text.split_once('.').filter(|(flow, _)| !flow.contains('='));
    let mut axis = Axis::parse(scoped.map_or(text, |(_, rest)| rest), KEYS)?;
    if axis.key == RDMA_MODE {
        for value in &axis.values {
            RdmaMode::try_from(value.as_u64().and_then(|mode| u8::try_from(mode).ok()).unwrap_or(u8::MAX))?;
        }
    }
    if let Some((flow, _)) = scoped {
        NamedFlow::check_name(flow.trim()).map_err(|failure| failure.to_string())?;
        axis.key = format!("{}.{}", flow.trim(), axis.key);
    }
    Ok(axis)
}

/// Refuses an axis that would change no flow.
pub(crate) fn check(axes: &[Axis], flows @ Flows { named, .. }: &Flows) -> Result<()> {
    let sweeps = |field| axes.iter().any(|axis| axis.key.rsplit('.').next() == Some(field));
    require_or(
        !sweeps(RDMA_MODE) || sweeps("rdma_bytes") || flows.iter().any(|flow| flow.workload.has_rdma()),
        "without RDMA, a sweep of M would change nothing",
        "add -D SIZE",
    )?;
    let names = Vec::from_iter(named.iter().map(|flow| flow.name.as_str()));
    axes.iter().try_for_each(|Axis { key, .. }| match key.split_once('.') {
        Some((flow, _)) => require_or(
            names.contains(&flow),
            format_args!("--sweep names a flow '{flow}', and there is none"),
            if names.is_empty() {
                format!("add --flow '{flow}: OPTIONS'")
            } else {
                format!("the flows are {}", names.join(", "))
            },
        ),
        None => require_or(
            named.is_empty() || named.iter().any(|flow| !flow.own_options.contains(key)),
            format_args!("every flow has its own {key}, so the sweep would change none"),
            format_args!("name the flow, as in --sweep {}.{key}=VALUES", names.first().unwrap_or(&"")),
        ),
    })
}

/// The runs of `--alone`: each flow by itself, and then all together.
pub(crate) fn alone(Flows { named, .. }: &Flows) -> Result<Axis> {
    require_or(
        named.len() > 1,
        "--alone shows what flows cost each other, and there is only one",
        "add a --flow",
    )?;
    let names = named.iter().map(|flow| flow.name.as_str().into());
    Ok(Axis { key: ALONE.into(), values: names.chain([Value::Null]).collect() })
}
