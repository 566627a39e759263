//! `--sweep` and `--repeat`: the runs that one command line stands for.

use serde_json::Value;

use super::rate_search::{RateSearch, SearchOptions};
use super::run_order::{Rounds, RunOrder};
use crate::failure::{Result, require, require_or};
use crate::output::sweep_table::SweepTable;
use crate::record::Fields;
use crate::results::repeats::Repeats;
use crate::units::{doubling, parse_number, parse_rate};
use crate::worker::Schedule;

const MOST_RUNS: usize = 100_000;
/// The option that paces a run, as a plan and a point name it.
pub(crate) const RATE: &str = "rate";

/// The names under which options can be swept, short and long. The last of each is the plan's field.
pub(crate) type Keys = &'static [&'static [&'static str]];

/// One option and the values it takes.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    pub key: String,
    pub values: Vec<Value>,
}

impl Axis {
    /// `KEY=A,B,C`, where any item may be a range `FIRST..LAST` that doubles.
    pub fn parse(text: &str, keys: Keys) -> Result<Self, String> {
        let (name, items) =
            text.split_once('=').ok_or("expected KEY=VALUES, such as q=64..1M or t=1,4,16")?;
        let name = name.trim().trim_start_matches('-').replace('-', "_");
        let key = keys.iter().find(|names| names.contains(&name.as_str())).and_then(|names| names.last());
        let known = || keys.iter().map(|names| names[0]).collect::<Vec<_>>().join(", ");
        let key = key.ok_or_else(|| format!("the options that can be swept are {}", known()))?;
        let mut values = Vec::new();
        for item in items.split(',') {
            match item.split_once("..") {
                Some((first, last)) => {
                    values.extend(doubling(parse_number(first)?, parse_number(last)?)?.map(Value::from))
                }
                None if *key == RATE => values
                    .push(parse_number::<u64>(item).map(Value::from).or(parse_rate(item).map(Value::from))?),
                None => values.push(parse_number::<u64>(item)?.into()),
            }
        }
        Ok(Self { key: (*key).into(), values })
    }
}

#[derive(Clone, Debug)]
pub struct Sweep {
    pub axes: Vec<Axis>,
    pub repeats: Repeats,
    /// With this, each point is a search for a rate, which decides for itself what to repeat.
    pub search: Option<SearchOptions>,
}

impl Sweep {
    pub const SINGLE: Self = Self { axes: Vec::new(), repeats: Repeats::ONCE, search: None };

    pub fn new(axes: Vec<Axis>, repeats: Repeats) -> Result<Self> {
        require(repeats.most() > 0, "--repeat must be at least 1")?;
        for (index, axis) in axes.iter().enumerate() {
            let once = axes[..index].iter().all(|other| other.key != axis.key);
            require_or(
                once,
                format_args!("{} is swept twice", axis.key),
                "list all its values in one --sweep",
            )?;
        }
        let runs =
            axes.iter().fold(repeats.most() as usize, |runs, axis| runs.saturating_mul(axis.values.len()));
        require_or(
            runs <= MOST_RUNS,
            format_args!("the sweep has more than {MOST_RUNS} runs"),
            "sweep fewer values",
        )?;
        Ok(Self { axes, repeats, search: None })
    }

    pub fn searching(axes: Vec<Axis>, search: SearchOptions) -> Result<Self> {
        require_or(
            axes.iter().all(|axis| axis.key != RATE),
            "--find-rate chooses the rates itself",
            "drop it, or the sweep of the rate",
        )?;
        Ok(Self { search: Some(search), ..Self::new(axes, Repeats::ONCE)? })
    }

    /// Whether this is just one run.
    pub fn is_single(&self) -> bool {
        self.axes.is_empty() && self.repeats == Repeats::ONCE && self.search.is_none()
    }

    /// Refuses a sweep whose first run would never end.
    pub fn check_bounded(&self, schedule: Schedule) -> Result<()> {
        require_or(
            self.is_single() || schedule.is_bounded(),
            if self.axes.is_empty() {
                "runs that are repeated must end"
            } else {
                "the runs of a sweep must end"
            },
            "add -T or --count",
        )
    }

    /// `test` is the name of what is run.
    pub fn run_order(&self, test: &'static str) -> Box<dyn RunOrder> {
        match self.search {
            Some(options) => Box::new(RateSearch::new(test, self.points(), options)),
            None => Box::new(Rounds::new(self.points(), self.repeats)),
        }
    }

    /// The output that shows these runs to people.
    pub fn table(&self, schedule: Schedule) -> SweepTable {
        match self.search {
            Some(_) => SweepTable::for_search(),
            None => SweepTable::new(self.points().len(), self.repeats, schedule.warmup + schedule.time),
        }
    }

    /// Every combination, with the last axis changing fastest.
    pub fn points(&self) -> Vec<Fields> {
        self.axes.iter().fold(vec![Fields::new()], |points, axis| {
            let with = |point: &Fields, value: &Value| {
                point.clone().into_iter().chain([(axis.key.clone(), value.clone())]).collect()
            };
            points.iter().flat_map(|point| axis.values.iter().map(move |value| with(point, value))).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const KEYS: Keys = &[&["q", "req_bytes"], &["t", "tasks"], &["rate"]];

    #[test]
    fn ranges_double_and_end_on_their_last_value() {
        let axis = Axis::parse("q=0..2,64..200,1k", KEYS).unwrap();
        assert_eq!(
            (axis.key.as_str(), json!(axis.values)),
            ("req_bytes", json!([0, 1, 2, 64, 128, 200, 1024]))
        );
        for bad in ["q", "x=1", "q=", "q=8..4", "t=0.5", "rate=-1"] {
            assert!(Axis::parse(bad, KEYS).is_err(), "{bad}");
        }
    }

    #[test]
    fn several_axes_make_a_matrix() {
        let axes = ["t=1,2", "rate=0.5,10"].map(|text| Axis::parse(text, KEYS).unwrap());
        let points = Sweep::new(axes.into(), Repeats::ONCE).unwrap().points();
        let expected = [(1, json!(0.5)), (1, json!(10)), (2, json!(0.5)), (2, json!(10))]
            .map(|(tasks, rate)| json!({"tasks": tasks, "rate": rate}));
        assert_eq!(json!(points), json!(expected));
    }
}
