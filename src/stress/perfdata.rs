//! `--show-perfdata`: the `::` lines. The rows are the C tool's; the header names all their columns,
//! which the C tool's does not.

use crate::record::Traffic;
use crate::stress::plan::Workload;
use crate::sys::rds::Counter;
use crate::text::say;

const FIRST_COLUMNS: &str = "::nr_tasks:count,req_size:bytes,ack_size:bytes,rdma_size:bytes,req_sent:count,\
    thruput:kB/s,thruput_rdma_in:kB/s,thruput_rdma_out:kB/s,tx_delay:microseconds,rtt:microseconds,cpu:percent";
const LAST_COLUMNS: &str = ",user:percent,system:percent,idle:percent,irq:percent,intr:count";

#[derive(Default)]
pub(crate) struct Perfdata {
    headed: bool,
    cpu: CpuTimes,
}

/// Ticks as user, system, idle and interrupt time, and then the number of interrupts.
#[derive(Clone, Copy, Default)]
struct CpuTimes([u64; 4], u64);

impl CpuTimes {
    fn read() -> Self {
        let stat = std::fs::read_to_string("/proc/stat").unwrap_or_default();
        let numbers = |key: &str| -> [u64; 7] {
            let line = stat.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
            let mut numbers = line.split_whitespace().map(|number| number.parse().unwrap_or(0));
            std::array::from_fn(|_| numbers.next().unwrap_or(0))
        };
        let [user, nice, system, idle, iowait, irq, softirq] = numbers("cpu ");
        Self([user + nice, system, idle + iowait, irq + softirq], numbers("intr ")[0])
    }
}

impl Perfdata {
    /// Starts the CPU times of the first row.
    pub(crate) fn begin(&mut self) {
        self.cpu = CpuTimes::read();
    }

    /// Prints the header if it is due, and returns the row. Every interval must pass through here.
    pub(crate) fn next_row(&mut self, workload: &Workload, traffic: &Traffic, kernel: &[Counter]) -> String {
        if !std::mem::replace(&mut self.headed, true) {
            let column = |counter: &Counter| {
                let name = counter.name();
                format!(",{name}:{}", if name.contains("_bytes") { "bytes" } else { "count" })
            };
            let counters = String::from_iter(kernel.iter().map(column));
            say(format_args!("{FIRST_COLUMNS}{counters}{LAST_COLUMNS}"));
        }
        let before = std::mem::replace(&mut self.cpu, CpuTimes::read());
        let ticks: [f64; 4] =
            std::array::from_fn(|kind| self.cpu.0[kind].saturating_sub(before.0[kind]) as f64);
        let kib = |bytes| traffic.per_second(bytes) / 1024.0;
        let rates =
            [traffic.totals.message_bytes, traffic.totals.rdma_bytes_in, traffic.totals.rdma_bytes_out]
                .map(kib);
        let means =
            [traffic.send_us, traffic.rtt_us.mean, traffic.cpu_percent].map(Option::unwrap_or_default);
        let counters = kernel.iter().map(|grown| traffic.per_second(grown.value));
        let shares = ticks.map(|kind| 100.0 * kind / ticks.iter().sum::<f64>().max(1.0));
        let figures = rates.into_iter().chain(means).chain(counters).chain(shares);
        let figures = String::from_iter(figures.map(|figure| format!(",{figure:.6}")));
        let Workload { tasks, req_bytes, ack_bytes, rdma_bytes, .. } = workload;
        let (sent, interrupts) = (traffic.totals.requests_sent, self.cpu.1.saturating_sub(before.1));
        format!("::{tasks},{req_bytes},{ack_bytes},{rdma_bytes},{sent}{figures},{interrupts}")
    }
}
