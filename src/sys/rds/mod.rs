//! RDS sockets, on mainline Linux and on Oracle's UEK.

mod abi;
mod batch;
mod control;
mod info;
mod socket;

pub use abi::{Carrier, Flavour};
pub use batch::{Batch, Received};
pub use control::{Ancillary, Control, Direction, ancillaries};
pub use info::{Connection, TcpPath};
pub use socket::{Payload, Socket};

/// Every call that touches an RDS socket goes through this name.
use libc as os;
