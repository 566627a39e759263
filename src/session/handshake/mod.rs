//! The opening of a control connection, in which each end learns whether the other is the C tool
//! or one of ours. Nothing that a client sends can cause a panic or hold up another client.

pub(crate) mod acceptor;
pub mod block;
pub(crate) mod dial;
pub(crate) mod greeting;
pub(crate) mod json_options;
