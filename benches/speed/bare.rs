//! The bare loop: a `sendto` for each message and one blocking `recvmmsg`, with no checks and no
//! clock but for the rate. It is about the most that any tool can reach.

use std::net::SocketAddr;
use std::time::Duration;

use rds_stress::testing::{Batch, Context, Failure, Moment, ReadMode, Result, Socket, Workload, say};

use crate::kernel::{MEASURED, WARMUP};
use crate::process::{Process, number_in, this_program};

pub(crate) const COMMAND: &str = "bare-end";

/// The mean of the two ends' requests a second.
pub(crate) fn rate(depth: u32) -> Result<f64> {
    let start = |local, peer| {
        Process::start(&format!(
            "{} {COMMAND} 127.0.0.{local}:4001 127.0.0.{peer}:4001 {depth}",
            this_program()?.display()
        ))
    };
    let mut first = start(1, 2)?;
    first.await_line("bound")?;
    let mut ends = [first, start(2, 1)?];
    let rates = ends.iter_mut().map(|end| number_in(&end.await_line("rate")?, "rate", 1));
    Ok(rates.sum::<Result<f64>>()? / 2.0)
}

/// Prints its rate once, and keeps answering until it is killed.
pub(crate) fn end(args: &[String]) -> Result<()> {
    let [local, peer, depth] = args else { return Err(Failure::usage("expected LOCAL PEER DEPTH")) };
    let is_first = local < peer;
    let [local, peer] = [local, peer].map(|address| address.parse::<SocketAddr>().cannot("read an address"));
    let workload = Workload { depth: depth.parse().cannot("read the depth")?, ..Workload::default() };
    let socket = Socket::open().cannot("open an RDS socket")?;
    socket.bind(local?).and_then(|()| socket.request_buffers(workload.buffer_bytes())).cannot("bind")?;
    say("bound");

    let (peer, mut batch) = (peer?.into(), Batch::new(64, workload.largest_message()));
    let [request, ack] = [workload.req_bytes, workload.ack_bytes].map(|len| vec![0; len as usize]);
    let send = |message: &[u8]| socket.send(&peer, message).cannot("send");
    // What is sent to a port before it is bound is dropped, so the first end lets the other begin.
    if is_first {
        socket.receive(&mut batch, ReadMode::Block).cannot("receive")?;
        batch.iter().try_for_each(|_| send(&ack))?;
    }
    (0..workload.depth).try_for_each(|_| send(&request))?;
    let mut exchange_for = |time: Duration| -> Result<f64> {
        let (start, mut acks) = (Moment::now(), 0u64);
        while Moment::now().since(start) < time {
            let until = acks + 256;
            while acks < until {
                socket.receive(&mut batch, ReadMode::Block).cannot("receive")?;
                for received in batch.iter() {
                    let is_ack = received.data().len() == ack.len();
                    acks += u64::from(is_ack);
                    send(if is_ack { &request } else { &ack })?;
                }
            }
        }
        Ok(acks as f64 / Moment::now().since(start).as_secs_f64())
    };
    exchange_for(WARMUP)?;
    say(format_args!("rate {}", exchange_for(MEASURED)?));
    exchange_for(Duration::from_secs(60)).map(drop)
}
