//! Verified runs of the ordinary engine. A case is a row of options, and passes if that run is sound.
//!
//! Rows count their requests, so that a slow host does the same work as a fast one. They are as short as
//! their purpose allows, because the whole table has to fit into a minute of an emulated CPU.

mod verdict;

use super::contract::support::NETWORKS;
use super::{Case, Reach};
use crate::lab::LinkTransport;
use crate::lab::LinkTransport::{Loopback, Rdma, Rdma6, Soft, Tcp, Tcp6};

const IPV4: &[LinkTransport] = &[Loopback, Tcp, Rdma, Soft];
/// The transports that can reach another host.
const FABRICS: &[LinkTransport] = &[Tcp, Rdma, Soft];
const WITH_RDMA: &[LinkTransport] = &[Rdma, Soft];

/// A run finds its own stalls. This leaves it time for that and for a second run, even in a starved guest.
const TIME_LIMIT: u64 = 180;

const fn row(
    name: &'static str,
    transports: &'static [LinkTransport],
    options: &'static str,
    proves: &'static str,
) -> Case {
    Case::new(name, proves, transports, verdict::sound)
        .with_options(options)
        .reaches_peer()
        .time_limit(TIME_LIMIT)
}

/// A row whose options some kernels and some limits rule out.
const fn where_possible(case: Case) -> Case {
    Case { body: verdict::sound_unless_refused, ..case }
}

/// A row whose RDMA buffer is placed and sized by this host's pages.
const fn across_pages(case: Case) -> Case {
    Case { body: verdict::sound_across_pages, ..case }
}

/// A row whose workload is sized by this host's socket buffers.
const fn congested(case: Case) -> Case {
    Case { body: verdict::sound_and_congested, ..case }
}

/// A row whose options begin with an impairment for netem, and a semicolon.
const fn impaired(case: Case) -> Case {
    Case { body: verdict::sound_when_impaired, reach: Reach::ThisHost, ..case.lab_only() }
}

#[rustfmt::skip]
pub(crate) const CASES: &[Case] = &[
    row("ping-pong", LinkTransport::ALL, "--count 200",
        "Requests and acks arrive whole and in order, with one outstanding each way."),
    // Nothing follows a message here that could push it along. If one in some hundreds sticks, the run has
    // the three occurrences in a row that prove it.
    row("lone-message", IPV4, "-o -q 128 --count 1200",
        "A message is sent and wakes its reader although no other follows it."),
    row("deep-window", IPV4, "-d 256 -q 200 --count 1500",
        "Hundreds of small messages in flight keep their order."),
    row("many-tasks", &[Loopback, Tcp, Tcp6, Rdma, Soft], "-t 6 -d 2 --count 720",
        "36 pairs of sockets share a connection, and each gets only its own messages."),
    row("one-way", FABRICS, "-o -t 2 -d 16 -q 96 -a 4k --count 600",
        "Small requests in one direction draw large acks in the other."),
    where_possible(row("bursts", FABRICS, "--always-bursty -t 2 -d 16 -q 512 --count 640",
        "Traffic starts again each time that all queues have run empty.")),
    row("paced", FABRICS, "-d 4 --rate 500 --poisson --count 100",
        "Messages at random moments find a connection that has been idle."),
    row("mixed-sizes", &[Tcp, Tcp6, Rdma, Rdma6, Soft], "--sizes 256:80,8448:20 -t 2 -d 4 --count 300",
        "Small messages and those of several fragments share a connection."),
    row("size-range", IPV4, "--sizes 96..9000 -d 8 --count 300",
        "Messages of arbitrary lengths keep their boundaries."),
    row("size-edges", IPV4, "--sizes edges -o -d 2 --count 540",
        "Every size around a page, fragment or buffer boundary arrives with each byte right."),
    congested(row("congestion", NETWORKS, "",
        "Senders that a full receiver has stopped are told when to go on, and lose nothing.")),
    congested(row("congestion-unmonitored", NETWORKS, "--use-cong-monitor 0",
        "Senders that only try again get through once congestion has ended.")),
    where_possible(row("async", &[Tcp, Tcp6, Soft], "--async --sizes 96..12k -d 8 --count 300",
        "Each send is notified exactly once, and its buffer is not read after that.")),
    row("rdma-read", WITH_RDMA, "-D 16k -M 1 -d 2 --count 60",
        "An RDMA read brings the bytes of the region."),
    row("rdma-write", WITH_RDMA, "-D 16k -M 2 -d 2 --count 60",
        "An RDMA write has arrived when the message behind it does."),
    row("rdma-alternate", &[Rdma, Rdma6, Soft], "-D 8k -t 2 -d 4 --count 160",
        "Reads and writes of several sockets interleave without touching each other's data."),
    row("rdma-async", WITH_RDMA, "-D 64k --async -d 2 --count 40",
        "Each operation is notified exactly once."),
    row("rdma-vectors", WITH_RDMA, "-D 1000 -I 37 --count 20",
        "An operation gathers and scatters many buffers that straddle pages."),
    row("rdma-longest-vector", WITH_RDMA, "-D 16 -I 512 -o --count 10",
        "An operation takes 512 buffers, which is more than one work request holds."),
    across_pages(row("rdma-unaligned", WITH_RDMA, "--count 20",
        "A buffer that begins on the last byte of a page is moved to its last byte.")),
    row("rdma-one-byte", WITH_RDMA, "-D 1 --rdma-alignment 1 --count 20",
        "An operation moves a single byte."),
    row("rdma-largest", WITH_RDMA, "-D 1m -o --count 4",
        "An operation moves 1 MiB, which is the most that RDS allows."),
    row("rdma-use-once", WITH_RDMA, "-D 4k -d 4 --rdma-use-once 1 --count 100",
        "Regions that the kernel frees after one use serve that use."),
    row("rdma-cached-regions", WITH_RDMA, "-D 4k -d 4 --rdma-cache-mrs 1 --count 100",
        "A region serves many operations."),
    row("rdma-software-fence", WITH_RDMA, "-D 8k -M 1 -d 4 --rdma-use-fence 0 --count 60",
        "A read on an empty message of its own is notified, and its data is there."),
    row("type-of-service", WITH_RDMA, "-Q 4 -D 4k -d 2 --count 60",
        "A connection with a type of service carries messages and RDMA."),
    impaired(row("lossy-link", NETWORKS, "loss 1%; --sizes 96..6k -d 8 --count 150",
        "Packets that the link loses cost no message.")),
    impaired(row("reordering-link", &[Tcp], "delay 2ms reorder 25% duplicate 2%; --sizes 96..6k -d 8 --count 150",
        "Packets that the link reorders and repeats leave the messages in order.")),
    impaired(row("slow-link", &[Tcp], "delay 5ms rate 20mbit; -o -q 16k -d 32 --count 64",
        "A sender that has filled its send buffer goes on as the link drains it.")),
];
