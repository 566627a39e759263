//! Where the two methods of a gather cross. With repeats, a lead within the noise is no lead.

use super::plan::Method;
use crate::stats::sample::{Noise, Sample, beyond_chance};

/// The throughput of both methods at one record size.
pub(crate) struct Contest {
    pub size: u32,
    pub zero_copy: Sample,
    pub copy_out: Sample,
}

impl Contest {
    fn leader(&self) -> Method {
        if self.zero_copy.mean >= self.copy_out.mean { Method::ZeroCopy } else { Method::CopyOut }
    }

    fn leader_name(&self) -> &'static str {
        if self.leader() == Method::ZeroCopy { "zero-copy" } else { "copy-out" }
    }

    fn p_value(&self) -> Option<f64> {
        let noise = Noise::between(self.zero_copy.noise()?, self.copy_out.noise()?);
        Some(noise.p_value(self.zero_copy.mean - self.copy_out.mean))
    }
}

/// `contests` ascend by size.
pub(crate) fn describe(contests: &[Contest]) -> Option<String> {
    let winner = contests.last()?.leader_name();
    if contests.iter().all(|contest| contest.p_value().is_none()) {
        let finding = if contests.iter().all(|contest| contest.leader_name() == winner) {
            format!("{winner} is faster at every size tried")
        } else {
            "the lead changes with the size".into()
        };
        return Some(format!("{finding}, but single runs cannot tell that from noise: add --repeat 5"));
    }
    let p_values = Vec::from_iter(contests.iter().map(|contest| contest.p_value().unwrap_or(1.0)));
    let clear = contests.iter().zip(beyond_chance(&p_values)).filter(|(_, is_clear)| *is_clear);
    let clear = Vec::from_iter(clear.map(|(contest, _)| contest));
    let leads = Vec::from_iter(clear.chunk_by(|one, other| one.leader() == other.leader()));
    let sizes = |lead: &[&Contest]| Vec::from_iter(lead.iter().map(|it| it.size.to_string())).join(", ");
    let is_all_clear = clear.len() == contests.len();
    Some(match leads[..] {
        [] => {
            "the methods are within the noise of each other at every size tried: raise --repeat or -T".into()
        }
        [_] if is_all_clear => format!("{winner} is faster at every size tried"),
        [first, last] if is_all_clear => {
            format!(
                "{} is faster below {} bytes, and {winner} from there on",
                first[0].leader_name(),
                last[0].size
            )
        }
        _ => {
            let leads = leads
                .iter()
                .map(|lead| format!("{} is faster at {} bytes", lead[0].leader_name(), sizes(lead)));
            let rest = (!is_all_clear).then(|| "the other sizes are within the noise".into());
            Vec::from_iter(leads.chain(rest)).join("; ")
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Zero-copy leads by `leads` at sizes 8, 16 and 32, and each run is off by one of `errors`.
    fn say(leads: &[f64], errors: &[f64]) -> Option<String> {
        let around =
            |mean: f64| Sample::of(&Vec::from_iter(errors.iter().map(|error| mean + error))).unwrap();
        let contest =
            |(lead, size)| Contest { size, zero_copy: around(100.0 + lead), copy_out: around(100.0) };
        describe(&Vec::from_iter(leads.iter().zip([8, 16, 32]).map(contest)))
    }

    #[test]
    fn a_crossover_is_named_only_between_leads_beyond_the_noise() {
        let say = |leads: &[f64]| say(leads, &[-1.0, 0.0, 1.0]).unwrap();
        assert_eq!(say(&[-20.0, -20.0]), "copy-out is faster at every size tried");
        assert_eq!(
            say(&[-20.0, 20.0, 20.0]),
            "copy-out is faster below 16 bytes, and zero-copy from there on"
        );
        assert!(say(&[-1.0, 1.0, 1.0]).starts_with("the methods are within the noise"));
        assert_eq!(
            say(&[-1.0, 20.0, 20.0]),
            "zero-copy is faster at 16, 32 bytes; the other sizes are within the noise"
        );
        assert!(
            say(&[-20.0, 1.0, 20.0]).starts_with("copy-out is faster at 8 bytes; zero-copy is faster at 32")
        );
    }

    #[test]
    fn single_runs_name_no_crossover() {
        assert_eq!(say(&[], &[0.0]), None);
        assert!(
            say(&[-20.0, 20.0], &[0.0]).unwrap().starts_with("the lead changes with the size, but single")
        );
    }
}
