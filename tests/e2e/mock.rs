//! A control connection that sends whatever a test wants, to an end that the test started.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use rds_stress::testing::{
    GO, GO_OURS, Introduction, MAGIC, Message, Offer, Plan, Route, TransportChoice, block, channel, fields_of,
};
use serde_json::Value;

use crate::support::{TIMEOUT, poll};

pub(crate) struct Mock(pub TcpStream);

/// A C client's option block: the defaults, as `change` leaves them.
pub(crate) fn block(change: impl FnOnce(&mut Plan)) -> Vec<u8> {
    let mut plan = Plan { port: 4000, ..Plan::default() };
    change(&mut plan);
    encode(&plan, 0)
}

fn encode(plan: &Plan, connect_retries: u32) -> Vec<u8> {
    let address = SocketAddr::from(([127, 0, 0, 1], 0));
    block::encode(plan, Route { local: address, peer: address }, connect_retries)
}

/// A valid offer of an endless soft run.
pub(crate) fn offer() -> Offer {
    let mut plan = Plan::default();
    plan.flows.first.workload.transport = TransportChoice::Soft;
    Offer {
        test: "stress".into(),
        transport: "soft".into(),
        plan: fields_of(&plan).into(),
        ..Offer::default()
    }
}

impl Mock {
    pub(crate) fn connect(port: u16) -> Self {
        Self::new(TcpStream::connect(("127.0.0.1", port)).unwrap())
    }

    pub(crate) fn accept(listener: &TcpListener) -> Self {
        listener.set_nonblocking(true).unwrap();
        Self::new(poll(|| listener.accept().ok()).expect("timed out waiting for a client").0)
    }

    fn new(stream: TcpStream) -> Self {
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        Self(stream)
    }

    /// Goes through the opening as our own active end does, up to its first offer.
    pub(crate) fn ours(port: u16) -> Self {
        let mut mock = Self::opens_channel(port).sends(&channel::encode(&Introduction::ours()));
        assert_eq!(mock.introduction(), Introduction::ours());
        mock
    }

    /// The same up to its first frame.
    pub(crate) fn opens_channel(port: u16) -> Self {
        let block = encode(&Plan { port: 4000, ..Plan::default() }, block::OUR_MARK);
        let mut mock = Self::connect(port).sends(&block).sends(&[GO]);
        assert_eq!(mock.read(1), [GO_OURS]);
        mock.sends(MAGIC)
    }

    /// The other end may have hung up already, which [`Self::wait_until_dropped`] shows.
    pub(crate) fn sends(mut self, bytes: &[u8]) -> Self {
        let _ = self.0.write_all(bytes);
        self
    }

    pub(crate) fn offers(self, offer: Offer) -> Self {
        self.sends(&channel::encode(&Message::Offer(offer.into())))
    }

    pub(crate) fn half_closes(self) -> Self {
        self.0.shutdown(Shutdown::Write).unwrap();
        self
    }

    pub(crate) fn read(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    pub(crate) fn message(&mut self) -> Message {
        serde_json::from_value(self.frame()).unwrap()
    }

    pub(crate) fn introduction(&mut self) -> Introduction {
        serde_json::from_value(self.frame()).unwrap()
    }

    fn frame(&mut self) -> Value {
        let len = u32::from_be_bytes(self.read(4).try_into().unwrap());
        serde_json::from_slice(&self.read(len as usize)).unwrap()
    }

    /// Waits for the other end to hang up without sending anything.
    pub(crate) fn is_dropped_within(&mut self, timeout: Duration) -> bool {
        self.0.set_read_timeout(Some(timeout)).unwrap();
        let read = self.0.read(&mut [0]).map_err(|error| error.kind());
        self.0.set_read_timeout(Some(TIMEOUT)).unwrap();
        matches!(read, Ok(0) | Err(ErrorKind::ConnectionReset))
    }

    /// Returns what was still to be read.
    #[track_caller]
    pub(crate) fn wait_until_dropped(mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut rest) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the connection was kept");
        }
        rest
    }
}
