//! The faults that `--inject` asks for.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::record::InjectedFault;

/// The share of messages that each kind strikes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Injection(pub BTreeMap<InjectedFault, f64>);

impl Injection {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, fault: InjectedFault) -> bool {
        self.0.contains_key(&fault)
    }

    /// A message suffers at most one fault on each side, so the shares must fit into one.
    pub fn is_possible(&self) -> bool {
        let total = |errors| {
            self.0.iter().filter(|(kind, _)| kind.is_error() == errors).map(|(_, rate)| rate).sum::<f64>()
        };
        self.0.values().all(|rate| *rate >= 0.0) && total(true) <= 1.0 && total(false) <= 1.0
    }
}

impl FromStr for Injection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let entry = |item: &str| {
            let (kind, rate) =
                item.split_once('=').ok_or("expected KIND=RATE, such as drop=0.001 or drop=1%")?;
            let named = |known: &InjectedFault| known.name().eq_ignore_ascii_case(kind.trim());
            let kind = InjectedFault::ALL.into_iter().find(named).ok_or_else(|| {
                format!("the kinds are {}", InjectedFault::ALL.map(InjectedFault::name).join(", "))
            })?;
            let (number, whole) = rate.strip_suffix('%').map_or((rate, 1.0), |percent| (percent, 100.0));
            let rate = number.trim().parse::<f64>().map(|number| number / whole).ok();
            let rate =
                rate.filter(|rate| (0.0..=1.0).contains(rate)).ok_or("a rate is 0 to 1, or 0% to 100%")?;
            Ok((kind, rate))
        };
        text.split(',').map(entry).collect::<Result<_, String>>().map(Self)
    }
}
