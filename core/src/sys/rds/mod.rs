//! RDS sockets, on mainline Linux and on Oracle's UEK.

pub mod abi;
mod batch;
mod control;
#[cfg(test)]
pub mod fake;
mod info;
pub mod plain;
pub mod plain_rdma;
mod socket;

pub use abi::{Carrier, Flavour};
pub use batch::{Batch, ReadMode, Received};
pub use control::{Ancillary, Control, Direction, ancillaries};
pub use info::{Connection, ConnectionEntry, Counter, MessageEntry, Queue, SocketEntry, TcpPath};
pub use socket::{KeyFlush, Payload, Socket};

// Every call that touches an RDS socket goes through this name.
#[cfg(test)]
use fake as os;
#[cfg(not(test))]
use libc as os;
