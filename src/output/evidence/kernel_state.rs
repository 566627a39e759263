//! The kernel's tables, counters and log, as one end recorded them with its evidence.

use super::occurrence::PairEnd;
use crate::output::facts::{counts, joined};
use crate::output::page::TextPage;
use crate::record::connections::{KernelTables, MessageQueue, TcpPathState};
use crate::record::kernel_log::in_order;
use crate::text::plural;

const MOST_ROWS: usize = 16;

pub(crate) fn write(page: &mut TextPage, PairEnd { end, evidence, port, .. }: &PairEnd) {
    let Some(evidence) = evidence else { return };
    if evidence.tables.is_none() && evidence.kernel_counters.is_empty() && evidence.kernel_log.is_empty() {
        return;
    }
    page.paragraph(&format!("The kernel of the {end} at {:.6} s ({}):", evidence.at, evidence.time.0));
    page.gap();
    if let Some(tables) = &evidence.tables {
        write_tables(page, tables, *port, evidence.path.as_ref());
    }
    if !evidence.kernel_counters.is_empty() {
        page.line("Growth of its RDS counters since traffic began:");
        page.hanging("  ", &counts(&evidence.kernel_counters));
    }
    if !evidence.kernel_log.is_empty() {
        page.line("Its log:");
        page.log(in_order(&evidence.kernel_log));
    }
}

pub(crate) fn path_ends(path: &TcpPathState) -> String {
    format!("{} - {}", path.local, path.peer)
}

/// The task of the pair has `own_port`, and sends on `own_path`.
fn write_tables(
    page: &mut TextPage,
    tables: &KernelTables,
    own_port: Option<u16>,
    own_path: Option<&TcpPathState>,
) {
    let connections = tables.connections.iter().map(|it| {
        let state = if it.connected { "connected" } else { "not connected" };
        let sending = if it.sending { ", sending" } else { "" };
        format!("{} - {}, {}, tos {}, {state}{sending}", it.local, it.peer, it.transport, it.tos)
    });
    write_list(page, "Connections:", connections.collect());
    let paths = tables.paths.iter().map(|it| {
        let is_own = own_path.is_some_and(|own| (own.local, own.peer) == (it.local, it.peer));
        let mark = if is_own { " (the task sends on this one)" } else { "" };
        let transfer = it.transfer.map(|it| {
            format!(
                ": written {}, received {}, unacked {}, unread {}, {}",
                it.written_bytes,
                it.received_bytes,
                it.unacked_bytes,
                it.unread_bytes,
                plural(it.retransmissions, "retransmission")
            )
        });
        format!("{}{mark}{}", path_ends(it), transfer.unwrap_or_default())
    });
    write_list(page, "TCP paths, with their bytes:", paths.collect());
    let mut sockets = Vec::from_iter(&tables.sockets);
    sockets.sort_by_key(|it| Some(it.address.port()) != own_port);
    let sockets = sockets
        .iter()
        .map(|it| format!("{}, send {}, receive {}", it.address, it.send_buffer, it.receive_buffer));
    write_list(page, "Sockets, with the sizes of their buffers:", sockets.collect());
    write_queue(page, "Send queue", &tables.send_queue);
    write_queue(page, "Retransmit queue", &tables.retransmit_queue);
    write_queue(page, "Receive queue", &tables.receive_queue);
}

fn write_list(page: &mut TextPage, title: &str, rows: Vec<String>) {
    if !rows.is_empty() {
        page.line(title);
        page.items(rows, MOST_ROWS);
    }
}

fn write_queue(page: &mut TextPage, name: &str, queue: &MessageQueue) {
    let listed = queue.first.len().min(MOST_ROWS);
    let part = (listed > 0 && (listed as u64) < queue.length).then(|| format!("of which the first {listed}"));
    page.line(&format!("{name}: {}", joined([Some(plural(queue.length, "message")), part])));
    for it in &queue.first[..listed] {
        page.item(&format!(
            "RDS sequence {}, {} bytes, local port {}, peer port {}",
            it.rds_sequence, it.bytes, it.local_port, it.peer_port
        ));
    }
}
