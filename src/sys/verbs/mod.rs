//! libibverbs and librdmacm, loaded when first needed, behind types that are safe to use.
//!
//! Start with [`EventChannel::open`]. An [`Id`] that is bound or resolved has a [`Device`], which
//! makes [`CompletionQueue`]s and a [`ProtectionDomain`]; that in turn makes [`Region`]s,
//! [`SharedReceiveQueue`]s and each id's [`QueuePair`].
//!
//! Every object holds a counted reference to those it was made from, so they may be dropped in any
//! order. Nothing here blocks on a peer. Nothing survives a fork: open the channel in the child.

mod abi;
mod cm;
mod completion;
mod device;
mod event;
mod library;
mod queue;
mod region;

pub(crate) use cm::{CmParameters, EventChannel, Id, Service};
pub(crate) use completion::{Completion, CompletionChannel, CompletionError, CompletionQueue};
pub(crate) use device::{AddressHandle, Device, Limits, ProtectionDomain};
pub(crate) use event::{Event, EventKind};
pub(crate) use queue::{
    MAX_GATHER, Operation, QueuePair, QueueSizes, SendRequest, SharedReceiveQueue, UD_HEADER,
};
pub(crate) use region::{Access, Backing, Region, RemoteBuffer, Span};
