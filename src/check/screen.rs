//! The findings as one screen of text. Long lists are cut short here, and are whole in the JSON.

use std::time::Duration;

use super::Survey;
use super::address::{Ability, AddressSurvey};
use super::host::HostSurvey;
use super::modules::ModuleState;
use super::ping::Ping;
use super::tables::HostTables;
use crate::output::table::Table;
use crate::record::connections::TcpPathState;
use crate::sys::rds::{Connection, MessageEntry};
use crate::text::{plural, printable};
use crate::units::{show_bytes, show_duration};

const LABEL_WIDTH: usize = 12;
const MOST_ADDRESSES: usize = 10;
const MOST_CONNECTIONS: usize = 5;
const MOST_MESSAGES: usize = 20;

pub(crate) fn draw(findings: &Survey) -> String {
    let mut traffic = connections(&findings.host.connections);
    traffic.extend(findings.pings.iter().map(ping));
    traffic.extend(paths_in_brief(&findings.tcp_paths));
    let advice = findings.advice.iter().map(|sentence| format!("note: {sentence}")).collect();
    let mut paragraphs = vec![host(&findings.host), addresses(&findings.addresses), traffic];
    paragraphs.extend(findings.tables.iter().flat_map(tables));
    paragraphs.extend([advice, vec![verdict(findings)]]);
    let paragraphs = paragraphs
        .iter()
        .filter(|lines| !lines.is_empty())
        .map(|lines| lines.iter().map(|line| printable(line.trim_end())).collect::<Vec<_>>().join("\n"));
    paragraphs.collect::<Vec<_>>().join("\n\n")
}

fn labelled(label: &str, text: impl std::fmt::Display) -> String {
    Table::of_labels(LABEL_WIDTH).line(&[label, &text.to_string()])
}

fn host(host: &HostSurvey) -> Vec<String> {
    let modules = host.modules.iter().map(|module| {
        let state = match module.state {
            ModuleState::Loaded => "loaded",
            ModuleState::NotLoaded => "not loaded",
            ModuleState::NotInstalled => "not installed",
            ModuleState::Disabled => "disabled",
        };
        format!("{} {state}", module.name)
    });
    let devices = match (host.rdma_devices.join(", "), &host.verbs_error) {
        (names, _) if names.is_empty() => "none".into(),
        (names, None) => format!("{names}; ready for the verbs tests"),
        (names, Some(_)) => format!("{names}; not ready for the verbs tests"),
    };
    let buffers = host.buffers.map_or("unknown".into(), |most| {
        format!("up to {} to send, {} to receive", show_bytes(most.send), show_bytes(most.receive))
    });
    vec![
        labelled("host", &host.name),
        labelled("kernel", format_args!("{}, RDS: {}", host.kernel, host.flavour.unwrap_or("none"))),
        labelled("modules", modules.collect::<Vec<_>>().join(", ")),
        labelled("RDMA devices", devices),
        labelled("buffers", buffers),
        labelled("memlock", host.memlock.map_or("unlimited".into(), show_bytes)),
    ]
}

fn addresses(all: &[AddressSurvey]) -> Vec<String> {
    let mut shown: Vec<&AddressSurvey> = all.iter().collect();
    shown.sort_by_key(|address| address.rank());
    shown.truncate(MOST_ADDRESSES);
    let cell = |ability: &Ability| ability.how.unwrap_or(if ability.ok { "yes" } else { "no" });
    let row = |it: &&AddressSurvey| {
        let [rdma, async_send, tos, reset] =
            it.abilities.as_ref().map_or(["-"; 4], |abilities| abilities.all().map(cell));
        [&it.address.to_string(), it.transport.unwrap_or("none"), rdma, async_send, tos, reset]
            .map(String::from)
    };
    let headings = ["address", "transport", "RDMA", "async", "TOS", "reset"];
    let mut lines =
        Table::with_headings(&headings, headings.len()).lines(&Vec::from_iter(shown.iter().map(row)));
    lines.extend(left_out(all.len(), MOST_ADDRESSES));
    lines
}

fn connections(all: &[Connection]) -> Vec<String> {
    let up = all.iter().filter(|connection| connection.connected).count();
    let count = if all.is_empty() { "none".into() } else { format!("{up} up, {} down", all.len() - up) };
    let row = |Connection { local, peer, transport, tos, connected }: &Connection| {
        let state = if *connected { "up" } else { "down" };
        Table::of_labels("down ".len()).line(&[state, &format!("{local} to {peer}, {transport}, TOS {tos}")])
    };
    let rows = all.iter().take(MOST_CONNECTIONS).map(row).chain(left_out(all.len(), MOST_CONNECTIONS));
    [labelled("connections", count)].into_iter().chain(rows.map(|row| labelled("", row))).collect()
}

fn left_out(count: usize, most: usize) -> Option<String> {
    (count > most).then(|| format!("and {} more, which --json lists", count - most))
}

fn ping(Ping { local, peer, tos, bytes, sent, rtt_us, .. }: &Ping) -> String {
    let show = |micros: f64| show_duration(Duration::from_secs_f64(micros / 1e6));
    let mut sorted = rtt_us.clone();
    sorted.sort_by(f64::total_cmp);
    let times = match sorted[..] {
        [] => String::new(),
        [only] => format!(", the fastest in {}", show(only)),
        [fastest, .., slowest] => {
            let [fastest, median, slowest] = [fastest, sorted[sorted.len() / 2], slowest].map(show);
            format!(", the fastest in {fastest}, median {median}, slowest {slowest}")
        }
    };
    let lane = if *tos != 0 { format!(", TOS {tos}") } else { String::new() };
    let (label, what) = match bytes {
        0 => ("ping", format!("{local} to {peer}")),
        _ => ("large ping", show_bytes((*bytes).into())),
    };
    labelled(label, format_args!("{what}{lane}: {} of {sent} answered{times}", rtt_us.len()))
}

fn paths_in_brief(paths: &[TcpPathState]) -> Option<String> {
    let transfers = Vec::from_iter(paths.iter().filter_map(|path| path.transfer));
    let resent = plural(transfers.iter().map(|it| it.retransmissions).sum(), "retransmission");
    let unacked: u64 = transfers.iter().map(|it| it.unacked_bytes).sum();
    let counts = match transfers[..] {
        [] => "; 'modprobe tcp_diag' adds their retransmissions".into(),
        _ => format!(", with {resent} since they were made and {unacked} bytes unacknowledged"),
    };
    (!paths.is_empty()).then(|| labelled("TCP paths", format_args!("{} to the peer{counts}", paths.len())))
}

fn tables(tables: &HostTables) -> [Vec<String>; 6] {
    let known = |value: Option<String>| value.unwrap_or_else(|| "-".into());
    let connections = tables.connections.iter().map(|entry| {
        let Connection { local, peer, transport, tos, connected } = &entry.connection;
        let state = match (connected, entry.sending, entry.connecting) {
            (true, true, _) => "sending",
            (true, ..) => "up",
            (.., true) => "connecting",
            _ => "down",
        };
        let [tos, sent, expected] =
            [(*tos).into(), entry.next_sent, entry.next_expected].map(|it| it.to_string());
        [local.to_string(), peer.to_string(), transport.clone(), state.into(), tos, sent, expected]
    });
    let paths = tables.tcp_paths.iter().map(|path| {
        let counts = path.transfer.map(|it| {
            [it.written_bytes, it.received_bytes, it.unacked_bytes, it.unread_bytes, it.retransmissions]
        });
        let [written, received, unacked, unread, resent] =
            std::array::from_fn(|at| known(counts.map(|counts| counts[at].to_string())));
        [path.local.to_string(), path.peer.to_string(), written, received, unacked, unread, resent]
    });
    let sockets = tables.sockets.iter().map(|it| {
        let (peer, inode) = (it.peer.map(|peer| peer.to_string()), it.inode.map(|inode| inode.to_string()));
        [
            it.address.to_string(),
            known(peer),
            it.send_buffer.to_string(),
            it.receive_buffer.to_string(),
            known(inode),
        ]
    });
    [
        table(
            "connections",
            ["local", "peer", "transport", "state", "TOS", "next sent", "next expected"],
            4,
            connections,
        ),
        table(
            "TCP paths",
            ["local", "peer", "written", "received", "unacked", "unread", "retransmissions"],
            2,
            paths,
        ),
        table("sockets", ["bound to", "connected to", "send buffer", "receive buffer", "inode"], 2, sockets),
        queue("send queue", &tables.send_queue),
        queue("retransmit queue", &tables.retransmit_queue),
        queue("receive queue", &tables.receive_queue),
    ]
}

fn queue(title: &str, messages: &[MessageEntry]) -> Vec<String> {
    let rows = (messages.iter().take(MOST_MESSAGES))
        .map(|it| [it.local.to_string(), it.peer.to_string(), it.sequence.to_string(), it.bytes.to_string()]);
    let mut lines = table(title, ["local", "peer", "sequence", "bytes"], 2, rows);
    lines.extend(left_out(messages.len(), MOST_MESSAGES).map(|line| format!("  {line}")));
    lines
}

fn table<const N: usize>(
    title: &str,
    headings: [&str; N],
    names: usize,
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let lines = Table::with_headings(&headings, names).lines(&Vec::from_iter(rows));
    let title = format!("The kernel's {title}:{}", if lines.is_empty() { " none" } else { "" });
    [title].into_iter().chain(lines.iter().map(|line| format!("  {line}"))).collect()
}

/// The cause of a failure follows on stderr, as every command's does.
fn verdict(findings: &Survey) -> String {
    match AddressSurvey::best(&findings.addresses) {
        Some(AddressSurvey { address, transport: Some(transport), .. }) if findings.ok => {
            let to = findings.ping.as_ref().map_or(String::new(), |ping| format!(" to {}", ping.peer));
            format!("ready for a run on {transport} from {address}{to}")
        }
        _ => "not ready for a run on the kernel's RDS; --local and --transport soft do without it".into(),
    }
}
