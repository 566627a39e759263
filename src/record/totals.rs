//! The counters of traffic. Each is declared here once, for the tasks' shared memory, the
//! intervals and the summary alike.

use serde::{Deserialize, Serialize};
use zerocopy::FromZeros;

macro_rules! totals {
    ($($(#[$doc:meta])* $counter:ident,)*) => {
        /// `T` is a count or, in shared memory, an atomic counter.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, FromZeros)]
        #[serde(default)]
        pub struct Totals<T = u64> {
            $($(#[$doc])* pub $counter: T,)*
        }

        impl<T> Totals<T> {
            pub fn map<U>(&self, convert: impl Fn(&T) -> U) -> Totals<U> {
                Totals { $($counter: convert(&self.$counter),)* }
            }

            /// Combines each count with its counterpart in `other`.
            pub fn zip(self, other: Self, combine: fn(T, T) -> T) -> Self {
                Self { $($counter: combine(self.$counter, other.$counter),)* }
            }
        }
    };
}

totals! {
    requests_sent,
    requests_received,
    acks_sent,
    acks_received,
    /// The bytes of requests and acks in both directions, without RDMA.
    message_bytes,
    rdma_bytes_in,
    rdma_bytes_out,
}

impl Totals {
    /// The exchanges completed as requester or, at an end that makes no requests, as responder.
    pub fn exchanges(&self) -> u64 {
        if self.requests_sent > 0 || self.acks_received > 0 { self.acks_received } else { self.acks_sent }
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, totals| sum.zip(totals, u64::saturating_add))
    }
}
