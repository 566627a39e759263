//! The kinds of thing that a run counts. Each is declared here once, with the name that results
//! store, and its counters are an array that the kind indexes.

use std::ops::{Index, IndexMut};

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! kinds {
    ($(#[$doc:meta])* $kind:ident { $($(#[$variant_doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $kind {
            $($(#[$variant_doc])* #[serde(rename = $name)] $variant,)*
        }

        impl $kind {
            pub const COUNT: usize = [$($name),*].len();
            pub const ALL: [Self; Self::COUNT] = [$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl<T> Index<$kind> for [T; $kind::COUNT] {
            type Output = T;

            fn index(&self, kind: $kind) -> &T {
                &self[kind as usize]
            }
        }

        impl<T> IndexMut<$kind> for [T; $kind::COUNT] {
            fn index_mut(&mut self, kind: $kind) -> &mut T {
                &mut self[kind as usize]
            }
        }
    };
}

kinds! {
    /// A way in which the transport broke its contract. Any one of them fails the run.
    FaultKind {
        Lost = "lost",
        Duplicated = "duplicated",
        Reordered = "reordered",
        Corrupt = "corrupt",
        /// A message from something other than the peer's tasks.
        Foreign = "foreign",
        /// A failed completion that a retry is not expected to cure.
        Failed = "failed",
        /// A message, or the end of congestion, that provably came only after our nudge.
        Stuck = "stuck",
    }
}

kinds! {
    /// The status of a send that did not succeed.
    SendError {
        Remote = "remote_error",
        Cancelled = "cancelled",
        Dropped = "dropped",
        Other = "other_error",
    }
}

kinds! {
    /// What the tool does to keep a run moving that a plain program would not.
    Help {
        /// A ping that brought the connection up before the first request.
        Ping = "pings",
        /// A probe that a silent pair sent.
        Probe = "probes",
        /// A silence that nothing explains ended right after we woke the tasks and let them probe.
        Nudge = "nudges",
        /// Congestion ended without the notice that the kernel owes, and a timer found that out.
        CongestionTimer = "congestion_timers",
        /// A timer repeated a refused send, because the socket was writable all along.
        SendTimer = "send_timers",
        /// An error of a send was taken to mean "try again", or that the message had been queued.
        ErrorPassedOver = "errors_passed_over",
    }
}

kinds! {
    /// What `--inject` can do to a message.
    InjectedFault {
        Drop = "drop",
        Duplicate = "duplicate",
        Reorder = "reorder",
        Corrupt = "corrupt",
        Delay = "delay",
        SendError = "send-error",
        RemoteError = "remote-error",
    }
}

impl InjectedFault {
    /// Whether it makes a send fail. The others damage a message as it arrives.
    pub fn is_error(self) -> bool {
        matches!(self, Self::SendError | Self::RemoteError)
    }
}

/// How many faults of each kind were found. It is stored as an object with a key for every kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Faults(pub [u64; FaultKind::COUNT]);

impl Faults {
    pub fn of(&self, kind: FaultKind) -> u64 {
        self.0[kind]
    }

    pub fn by_name(&self) -> [(&'static str, u64); FaultKind::COUNT] {
        FaultKind::ALL.map(|kind| (kind.name(), self.of(kind)))
    }

    pub fn any(&self) -> bool {
        *self != Self::default()
    }
}

/// Lists the kinds that occurred, as in "3 lost, 1 corrupt".
impl std::fmt::Display for Faults {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let found = self.by_name().into_iter().filter(|(_, count)| *count > 0);
        f.write_str(&Vec::from_iter(found.map(|(name, count)| format!("{count} {name}"))).join(", "))
    }
}

impl Serialize for Faults {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.by_name())
    }
}

/// Every interval has such an object, so it is read straight into the array, without a map in between.
impl<'de> Deserialize<'de> for Faults {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(FaultsVisitor)
    }
}

struct FaultsVisitor;

#[derive(Deserialize)]
#[serde(untagged)]
enum FaultKey {
    Known(FaultKind),
    OfLaterRelease(IgnoredAny),
}

impl<'de> Visitor<'de> for FaultsVisitor {
    type Value = Faults;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a count for each kind of fault")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut stored: A) -> Result<Faults, A::Error> {
        let mut faults = Faults::default();
        while let Some(key) = stored.next_key()? {
            match key {
                FaultKey::Known(kind) => faults.0[kind] = stored.next_value()?,
                FaultKey::OfLaterRelease(_) => _ = stored.next_value::<IgnoredAny>()?,
            }
        }
        Ok(faults)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_are_read_in_any_order_and_without_the_kinds_of_other_releases() {
        let faults: Faults = serde_json::from_str(r#"{"corrupt":1,"later":{"a":2},"lost":3}"#).unwrap();
        assert_eq!(faults.to_string(), "3 lost, 1 corrupt");
        assert_eq!(serde_json::from_value::<Faults>(serde_json::to_value(faults).unwrap()).unwrap(), faults);
    }

    #[test]
    fn a_count_that_cannot_be_read_is_not_taken_for_no_fault() {
        for count in ["3.5", "-1", "\"3\"", "null"] {
            assert!(serde_json::from_str::<Faults>(&format!(r#"{{"lost":{count}}}"#)).is_err(), "{count}");
        }
    }
}
