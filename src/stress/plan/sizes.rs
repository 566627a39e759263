//! The sizes of requests that `--sizes` asks for.
//!
//! Both ends derive the same cycle of sizes from the option and the seed, so the edges and the shuffle are
//! part of the protocol and cannot change.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::limits;
use crate::stress::wire::pattern::scramble;
use crate::units::parse_number;

const MOST_SHARES: usize = 1024;
const MOST_WEIGHT: u64 = 65_536;
/// A shorter list is repeated before it is shuffled, or its sizes would only take turns.
const SHORTEST_CYCLE: usize = 256;
/// The smallest page and fragment of any kernel. The larger ones are multiples of it.
const FRAGMENT: u32 = 4096;
/// rds_tcp puts a header of this length in front of each message.
const KERNEL_HEADER: u32 = 48;
/// Every size this close to a boundary is an edge.
const MARGIN: u32 = 8;

/// One size of a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub bytes: u32,
    pub weight: u32,
}

/// It is never empty, and is stored as it is typed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Sizes {
    List(Vec<Share>),
    Range { first: u32, last: u32 },
    Edges { first: u32, last: u32 },
}

impl Sizes {
    /// Narrows edges to the requests that can be sent. Sizes that were named are left to be refused.
    pub fn fitted(self, smallest: u32, largest: u32) -> Self {
        match self {
            Self::Edges { first, last } if first.max(smallest) <= last.min(largest) => {
                Self::Edges { first: first.max(smallest), last: last.min(largest) }
            }
            other => other,
        }
    }

    pub fn smallest(&self) -> u32 {
        match self {
            Self::List(shares) => shares.iter().map(|share| share.bytes).min().unwrap_or_default(),
            Self::Range { first, .. } | Self::Edges { first, .. } => *first,
        }
    }

    pub fn largest(&self) -> u32 {
        match self {
            Self::List(shares) => shares.iter().map(|share| share.bytes).max().unwrap_or_default(),
            Self::Range { last, .. } | Self::Edges { last, .. } => *last,
        }
    }

    /// To the nearest byte.
    pub fn mean(&self) -> u32 {
        if let Self::Range { first, last } = self {
            return (first + last).div_ceil(2);
        }
        let all = self.in_order();
        (all.iter().map(|bytes| f64::from(*bytes)).sum::<f64>() / all.len() as f64).round() as u32
    }

    /// After this many requests, a pair has sent every size in its exact share.
    pub fn cycle_len(&self) -> usize {
        self.in_order().len()
    }

    pub fn cycle(&self, seed: u32) -> Vec<u32> {
        let mut cycle = self.in_order();
        for place in 1..cycle.len() {
            let draw = scramble(u64::from(seed) << 32 | place as u64);
            cycle.swap(place, (draw % (place as u64 + 1)) as usize);
        }
        cycle
    }

    /// The cycle before it is shuffled.
    pub fn in_order(&self) -> Vec<u32> {
        match *self {
            Self::List(ref shares) => {
                let repeated = |share: &Share| std::iter::repeat_n(share.bytes, share.weight as usize);
                let once = Vec::from_iter(shares.iter().flat_map(repeated));
                once.repeat(SHORTEST_CYCLE.div_ceil(once.len()))
            }
            Self::Range { first, last } => (first..=last).collect(),
            Self::Edges { first, last } => edges(first, last).into_iter().collect(),
        }
    }
}

fn edges(first: u32, last: u32) -> BTreeSet<u32> {
    let fragments = (1..=16).map(|count| count * FRAGMENT);
    let powers_of_two = (6..=limits::BYTES.ilog2()).map(|power| 1 << power);
    let around = |size: u32, margin| size.saturating_sub(margin)..=size + margin;
    let boundaries = fragments.chain(powers_of_two).chain([first, last]);
    boundaries
        .flat_map(|boundary| {
            around(boundary, MARGIN).chain(around(boundary.saturating_sub(KERNEL_HEADER), 1))
        })
        .filter(|size| (first..=last).contains(size))
        .collect()
}

fn parse_size(text: &str) -> Result<u32, String> {
    match parse_number::<u64>(text) {
        Ok(bytes) if bytes <= limits::BYTES.into() => Ok(bytes as u32),
        Ok(bytes) => Err(format!("it has {bytes}, but an RDS message holds at most 1 MiB: lower it")),
        Err(_) => Err("expected a list such as 256:80,8448:20, a range such as 64..8k, or edges".into()),
    }
}

fn parse_range(text: &str) -> Result<[u32; 2], String> {
    let (first, last) = text.split_once("..").ok_or("expected a range after edges, as in edges:4000..20k")?;
    match [parse_size(first)?, parse_size(last)?] {
        [first, last] if first > last => Err(format!("the range is empty: write {last}..{first}")),
        range => Ok(range),
    }
}

fn parse_list(text: &str) -> Result<Vec<Share>, String> {
    let share = |item: &str| {
        let (bytes, weight) = item.split_once(':').unwrap_or((item, "1"));
        let (bytes, weight) = (parse_size(bytes)?, parse_number(weight).ok().filter(|weight| *weight > 0));
        Ok(Share { bytes, weight: weight.ok_or("a weight is a whole number from 1, as in 256:80,8448:20")? })
    };
    let shares = text.split(',').map(share).collect::<Result<Vec<_>, String>>()?;
    let total: u64 = shares.iter().map(|share| u64::from(share.weight)).sum();
    if shares.len() > MOST_SHARES {
        Err(format!("it has {} sizes, and the most is {MOST_SHARES}: use a range", shares.len()))
    } else if total > MOST_WEIGHT {
        Err(format!("the weights add up to {total}, and the most is {MOST_WEIGHT}: scale them down"))
    } else {
        Ok(shares)
    }
}

impl FromStr for Sizes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "edges" {
            Ok(Self::Edges { first: 0, last: limits::BYTES })
        } else if let Some(range) = text.strip_prefix("edges:") {
            parse_range(range).map(|[first, last]| Self::Edges { first, last })
        } else if text.contains("..") {
            parse_range(text).map(|[first, last]| Self::Range { first, last })
        } else {
            parse_list(text).map(Self::List)
        }
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(shares) => {
                let item = |share: &Share| match share.weight {
                    1 => share.bytes.to_string(),
                    weight => format!("{}:{weight}", share.bytes),
                };
                f.write_str(&Vec::from_iter(shares.iter().map(item)).join(","))
            }
            Self::Range { first, last } => write!(f, "{first}..{last}"),
            Self::Edges { first, last } => write!(f, "edges:{first}..{last}"),
        }
    }
}

impl TryFrom<String> for Sizes {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map_err(|cause| format!("--sizes: {cause}"))
    }
}

impl From<Sizes> for String {
    fn from(sizes: Sizes) -> Self {
        sizes.to_string()
    }
}
