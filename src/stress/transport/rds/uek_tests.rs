//! The kernel transport on UEK, down to the bytes of its system calls. The kernel is [`crate::sys::rds::fake`].

use std::net::{IpAddr, SocketAddr};

use nix::errno::Errno;
use zerocopy::IntoBytes;

use super::{Carrier, Direction, Flavour, Socket};
use crate::record::{Buffers, SendError, TaskId};
use crate::stress::plan::{Route, TransportChoice, Workload};
use crate::stress::transport::rds::reset::{Resetter, Target};
use crate::stress::transport::rds::{Completions, Kernel, Rds};
use crate::stress::transport::{Cookie, Event, Operation, Outgoing, Rdma, Sent, Token, Transport, rds};
use crate::sys::arena::{Arena, Span};
use crate::sys::rds::KeyFlush;
use crate::sys::rds::fake::{self, COOKIE, Call, ConnectionState, Datagram, Notification};
use crate::sys::time::Moment;

const LOCAL: &str = "192.0.2.1:4001";
const PEER: &str = "192.0.2.2:4001";
const BUFFER: Span = Span { offset: 100, len: 2000 };

fn address(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

fn calls() -> Vec<Call> {
    fake::with(|kernel| std::mem::take(&mut kernel.calls))
}

fn sent() -> Call {
    Call::Send(address(PEER), b"message".into())
}

fn with_socket<T>(action: impl FnOnce(&mut fake::Socket) -> T) -> T {
    fake::with(|kernel| action(kernel.socket_at(address(LOCAL)).unwrap()))
}

/// One task of an `--async` run with two RDMA buffers, after first contact.
struct Task {
    rds: Rds,
    memory: Arena,
}

impl Task {
    fn new(rdma_use_get_mr: bool) -> Self {
        fake::boot(fake::Kernel { async_send_enabled: true, ..Default::default() });
        let workload = Workload {
            async_send: true,
            rdma_bytes: 1000,
            rdma_buffers: 2,
            rdma_use_get_mr,
            ..Workload::default()
        };
        let buffers = Buffers { send: 1 << 20, receive: 1 << 20 };
        let kernel = Kernel::choose(&workload, Flavour::Uek, Carrier::Ib, true, buffers).unwrap();
        assert_eq!((kernel.completions, kernel.fallbacks(&workload)), (Completions::AsyncSend, vec![]));
        let route = Route { local: address(LOCAL), peer: address(PEER) };
        let socket = rds::bind(&kernel, &workload, route.local).unwrap().unwrap();
        let rds = Rds::new(socket, kernel, route, &workload, None).unwrap();
        let mut task = Self { rds, memory: Arena::new(4096).unwrap() };
        (0..10).for_each(|_| task.expect(&[]));
        assert!(task.rds.is_established());
        fake::with(|kernel| kernel.connection = ConnectionState::Slow);
        calls();
        task
    }

    fn send(&mut self, rdma: Option<Rdma>) -> Sent {
        let message = Outgoing { peer: TaskId(0), bytes: b"message", rdma, notify: Some(Token(41)) };
        self.rds.send(&message, &self.memory).unwrap()
    }

    #[track_caller]
    fn expect(&mut self, events: &[Event<'_>]) {
        self.expect_by(Moment::ZERO, events);
    }

    #[track_caller]
    fn expect_by(&mut self, deadline: Moment, events: &[Event<'_>]) {
        let mut events = events.iter();
        self.rds.wait(Moment::now(), deadline, &mut self.memory).unwrap();
        self.rds.deliver(&mut self.memory, |event, _| assert_eq!(Some(&event), events.next())).unwrap();
        assert_eq!(events.next(), None);
    }

    fn buffer_address(&self) -> u64 {
        self.memory.bytes(BUFFER).as_ptr() as u64
    }
}

#[test]
fn the_flavour_is_found_without_setting_anything_and_decides_the_transport_option() {
    for (mainline, flavour) in [(true, Flavour::Mainline), (false, Flavour::Uek)] {
        fake::boot(fake::Kernel { mainline, ..Default::default() });
        let socket = Socket::open().unwrap();
        assert_eq!((socket.flavour(), calls()), (flavour, vec![]));
        socket.set_carrier(Carrier::Tcp).unwrap();
        assert_eq!(calls(), [Call::Transport(2)]);
    }
}

#[test]
fn a_loopback_transport_that_reads_as_zero_is_not_taken_for_ib() {
    for (mainline, local) in [(false, "127.0.0.1:0"), (false, "[::1]:0"), (true, "127.8.0.1:0")] {
        fake::boot(fake::Kernel { mainline, ..Default::default() });
        let probe = |workload| Kernel::probe(&workload, address(local), address(local));
        assert_eq!(probe(Workload::default()).unwrap().carrier, Carrier::Loopback);
        let refusal = probe(Workload { rdma_bytes: 100, ..Workload::default() }).unwrap_err();
        assert_eq!(refusal.cause, "rds-loopback has no RDMA (-D)");
    }
}

#[test]
fn mainline_is_never_sent_ueks_options() {
    fake::boot(fake::Kernel { mainline: true, privileged: true, ..Default::default() });
    let (socket, ip) = (Socket::open().unwrap(), address(LOCAL).ip());
    assert_eq!(
        [socket.reset_connection(ip, ip, 0), socket.report_queued_bytes()],
        [Err(Errno::EOPNOTSUPP); 2]
    );
}

#[test]
fn a_tasks_socket_gets_its_transport_type_of_service_and_inq() {
    for disable_inq in [false, true] {
        fake::boot(fake::Kernel::default());
        let workload =
            Workload { transport: TransportChoice::RdsIb, tos: 4, disable_inq, ..Workload::default() };
        let kernel = Kernel::probe(&workload, address(LOCAL), address(PEER)).unwrap();
        assert_eq!((kernel.flavour, kernel.carrier), (Flavour::Uek, Carrier::Ib));
        calls();
        rds::bind(&kernel, &workload, address(LOCAL)).unwrap().unwrap();
        let all = [Call::Transport(0), Call::Bind(address(LOCAL)), Call::CongestionMonitor, Call::Inq];
        assert_eq!(calls(), all[..if disable_inq { 3 } else { 4 }]);
        assert_eq!(fake::with(|kernel| kernel.tos), 4);
    }
}

#[test]
fn an_async_send_asks_for_a_notice_and_may_map_a_region() {
    let mut task = Task::new(false);
    let notify = Call::AsyncSend { token: 41, flags: 0x100 };
    assert_eq!((task.send(None), calls()), (Sent::Accepted(None), vec![notify.clone(), sent()]));
    let offer = Rdma::Offer { buffer: BUFFER, use_once: true };
    assert_eq!(task.send(Some(offer)), Sent::Accepted(Cookie::from_wire(COOKIE)));
    assert_eq!(
        calls(),
        [Call::Register { address: task.buffer_address(), bytes: 2000, flags: 0x9 }, notify, sent()]
    );
}

#[test]
fn get_mr_registers_first_and_frees_what_a_refused_send_leaves() {
    let mut task = Task::new(true);
    let offer = Some(Rdma::Offer { buffer: BUFFER, use_once: false });
    let register = Call::Register { address: task.buffer_address(), bytes: 2000, flags: 0x1 };
    assert_eq!(task.send(offer), Sent::Accepted(Cookie::from_wire(COOKIE)));
    assert_eq!(calls()[..2], [register.clone(), Call::Destination(COOKIE)]);
    task.rds.release(Cookie::from_wire(COOKIE).unwrap(), KeyFlush::Now).unwrap();
    assert_eq!(calls(), [Call::Free { cookie: COOKIE, flags: 0x4 }]);

    with_socket(|socket| socket.notifications.push_back(Notification { token: 41, status: 3 }));
    assert_eq!(
        (task.send(offer), calls()),
        (Sent::Full, vec![register, Call::Free { cookie: COOKIE + 1, flags: 0 }])
    );
}

#[test]
fn an_rdma_operation_goes_without_async_send() {
    let mut task = Task::new(false);
    let (start, region) = (task.buffer_address(), Cookie::from_wire(COOKIE).unwrap());
    for (direction, flags) in [
        (Direction::Write, 0x21),
        (Direction::Read { fence: true }, 0x22),
        (Direction::Read { fence: false }, 0x20),
    ] {
        task.send(Some(Rdma::Operate(Operation { direction, region, local: BUFFER })));
        let local = vec![[start, 1000], [start + 1000, 1000]];
        assert_eq!(
            calls(),
            [Call::Rdma { cookie: COOKIE, remote: [0, 2000], local, flags, token: 41 }, sent()]
        );
    }
}

#[test]
fn the_count_of_queued_bytes_is_not_taken_for_a_zero_copy_cookie() {
    let mut task = Task::new(false);
    let datagram = |data: &[u8], cookie| Datagram { from: address(PEER), data: data.into(), cookie };
    assert!(with_socket(|socket| socket.inq));
    with_socket(|socket| socket.datagrams.extend([datagram(b"one", Some(COOKIE)), datagram(b"two", None)]));
    let message =
        |bytes, cookie| Event::Message { peer: TaskId(0), bytes, cookie: Cookie::from_wire(cookie) };
    task.expect(&[message(b"one", COOKIE), message(b"two", 0)]);
}

#[test]
fn a_wait_that_times_out_makes_no_receive_and_repeats_no_message() {
    let mut task = Task::new(false);
    let arrive = |data: &[u8]| {
        let datagram = Datagram { from: address(PEER), data: data.into(), cookie: None };
        with_socket(|socket| socket.datagrams.push_back(datagram));
    };
    let message = |bytes| [Event::Message { peer: TaskId(0), bytes, cookie: None }];
    arrive(b"one");
    task.expect_by(Moment::now(), &message(b"one"));
    // The fake's descriptor is an eventfd, which no longer polls as readable once it has been read.
    nix::unistd::read(&task.rds.socket, &mut [0; 8]).unwrap();
    arrive(b"two");
    task.expect_by(Moment::now(), &[]);
    task.expect(&message(b"two"));
}

#[test]
fn sends_are_refused_until_the_failure_notices_have_been_read() {
    use SendError::*;
    let mut task = Task::new(false);
    // More than one entry of a batch has room for.
    let notifications = (0..20).map(|token| Notification { token, status: token as i32 % 5 });
    with_socket(|socket| socket.notifications.extend(notifications));
    assert_eq!((task.send(None), calls()), (Sent::Full, vec![]));
    let outcomes = [Ok(()), Err(Remote), Err(Cancelled), Err(Dropped), Err(Other)];
    let events = (0..20).map(|token| Event::Completed(Token(token), outcomes[token as usize % 5]));
    task.expect(&events.collect::<Vec<_>>());
    assert_eq!(task.send(None), Sent::Accepted(None));
}

#[test]
fn cancelling_names_the_peers_task() {
    Task::new(false).rds.cancel(TaskId(0)).unwrap();
    assert_eq!(calls(), [Call::Cancel(address(PEER))]);
}

/// A record of query 10001 or 10011, `extra` bytes longer than today's.
fn connection(local: &str, peer: &str, tos: u8, extra: usize) -> Vec<u8> {
    let octets = |ip: &str| match ip.parse().unwrap() {
        IpAddr::V4(v4) => v4.octets().to_vec(),
        IpAddr::V6(v6) => v6.octets().to_vec(),
    };
    let (len, peer_at, name_at, flags_at) =
        if local.contains(':') { (66, 32, 48, 64) } else { (42, 20, 24, 40) };
    let mut record = vec![0xee; len + extra];
    let fields = [
        (16, octets(local)),
        (peer_at, octets(peer)),
        (name_at, b"infiniband\0".into()),
        (flags_at, vec![4, tos]),
    ];
    fields.iter().for_each(|(at, bytes)| record[*at..][..bytes.len()].copy_from_slice(bytes));
    record
}

fn boot_with_connections(privileged: bool, extra: usize) {
    let four = [("192.0.2.2", 0), ("192.0.2.2", 4), ("192.0.2.3", 0)];
    let tables = vec![
        (10001, four.map(|(peer, tos)| connection("192.0.2.1", peer, tos, extra)).into()),
        (10011, vec![connection("2001:db8::1", "2001:db8::2", 4, extra)]),
    ];
    fake::boot(fake::Kernel { privileged, tables, ..Default::default() });
}

fn reset(local: &str, peer: &str, tos: u8) -> crate::failure::Result<Option<String>> {
    let [local, peer] = [local, peer].map(|ip| SocketAddr::new(ip.parse().unwrap(), 0));
    Resetter::new(TransportChoice::Rds, Target { local, peer, tos })?.reset()
}

#[test]
fn a_reset_names_its_connection_or_all_of_an_address_and_says_what_matched() {
    for (source, destination, tos, dropped) in [
        ("192.0.2.1", "192.0.2.2", 4, Some("1 RDS connection")),
        ("192.0.2.1", "0.0.0.0", 0, Some("3 RDS connections")),
        ("192.0.2.1", "192.0.2.2", 5, None),
        ("2001:db8::1", "2001:db8::2", 4, Some("1 RDS connection")),
        ("2001:db8::1", "::", 0, Some("1 RDS connection")),
    ] {
        boot_with_connections(true, 0);
        assert_eq!(reset(source, destination, tos).unwrap().as_deref(), dropped);
        let [source, destination] = [source, destination].map(|ip| ip.parse().unwrap());
        assert_eq!(calls().pop(), Some(Call::Reset { tos, source, destination }));
    }
}

#[test]
fn a_reset_without_privilege_names_what_is_missing() {
    boot_with_connections(false, 0);
    for (local, peer) in [("192.0.2.1", "192.0.2.2"), ("2001:db8::1", "2001:db8::2")] {
        assert!(reset(local, peer, 0).unwrap_err().to_string().contains("CAP_NET_ADMIN"));
    }
}

#[test]
fn info_records_are_stepped_through_by_the_size_that_the_kernel_gives() {
    // The last makes the table larger than the first buffer that is tried.
    for extra in [0, 8, 3000] {
        boot_with_connections(false, extra);
        let counter = [&b"conn_reset"[..], &[0; 22], 7u64.as_bytes(), &vec![0xee; extra]].concat();
        fake::with(|kernel| kernel.tables.push((10000, vec![counter; 2])));
        let socket = Socket::open().unwrap();
        let counters: Vec<_> = socket.counters().unwrap().iter().map(|it| (it.name(), it.value)).collect();
        assert_eq!(counters, vec![("conn_reset".into(), 7); 2]);
        assert_eq!(["conn_reset", "conn"].map(|name| socket.counter(name).unwrap()), [Some(7), None]);
        let connections = socket.connections().unwrap();
        assert!(
            connections.iter().all(|connection| connection.connected && connection.transport == "infiniband")
        );
        let peers: Vec<_> = connections.iter().map(|to| format!("{} {}", to.peer, to.tos)).collect();
        assert_eq!(peers, ["192.0.2.2 0", "192.0.2.2 4", "192.0.2.3 0", "2001:db8::2 4"]);
    }
}
