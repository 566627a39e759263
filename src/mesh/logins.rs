//! Rations the logins, and decides when one that was refused is tried again.
//!
//! All logins may pass through one jump host, so the ration is for the whole mesh.

use std::time::Duration;

use crate::failure::Failure;
use crate::sys::time::Moment;

/// By default sshd begins to turn clients away when ten are logging in.
pub(crate) const LOGINS_AT_ONCE: usize = 8;
/// The waits before a host's second and third attempt. After that its remaining links fail at once.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];

pub(crate) struct Logins {
    /// How many may be under way at the same time.
    pub ration: usize,
    /// For each host, what has gone wrong since a login last worked.
    setbacks: Vec<Option<Setback>>,
}

#[derive(Clone)]
struct Setback {
    attempts: usize,
    failure: Failure,
    time: Moment,
    /// How many logins were allowed at the time.
    ration: usize,
}

impl Logins {
    pub(crate) fn new(hosts: usize, ration: usize) -> Self {
        Self { ration, setbacks: vec![None; hosts] }
    }

    /// The earliest time for the next login to `host`, or why there is to be none.
    pub(crate) fn next_attempt(&self, host: usize) -> Result<Moment, Failure> {
        let Some(setback) = &self.setbacks[host] else { return Ok(Moment::ZERO) };
        let delay = RETRY_DELAYS.get(setback.attempts - 1).ok_or_else(|| setback.failure.clone())?;
        Ok(setback.time + *delay)
    }

    /// A host that refuses one login and takes the next was not down, so too many were under way.
    pub(crate) fn succeeded(&mut self, host: usize) {
        if let Some(setback) = self.setbacks[host].take() {
            self.ration = self.ration.min(setback.ration.div_ceil(2));
        }
    }

    /// Logins to one host that were under way together count as one attempt.
    pub(crate) fn failed(&mut self, host: usize, began: Moment, now: Moment, failure: Failure) {
        let earlier = self.setbacks[host].as_ref();
        let attempts = earlier.map_or(1, |it| it.attempts + usize::from(began >= it.time));
        self.setbacks[host] = Some(Setback { attempts, failure, time: now, ration: self.ration });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Moment {
        Moment::ZERO + Duration::from_secs(seconds)
    }

    #[test]
    fn a_host_gets_three_attempts_and_logins_that_overlap_are_one() {
        let (mut logins, refused) = (Logins::new(2, 8), Failure::new("refused"));
        (0..5).for_each(|_| logins.failed(0, at(10), at(11), refused.clone()));
        assert_eq!([0, 1].map(|host| logins.next_attempt(host)), [Ok(at(12)), Ok(Moment::ZERO)]);
        logins.failed(0, at(12), at(13), refused.clone());
        assert_eq!(logins.next_attempt(0), Ok(at(16)));
        logins.failed(0, at(16), at(17), refused.clone());
        assert_eq!((logins.next_attempt(0), logins.ration), (Err(refused), 8));
    }

    #[test]
    fn the_ration_is_halved_once_for_all_that_were_refused_under_it() {
        let mut logins = Logins::new(3, 8);
        (0..3).for_each(|host| logins.failed(host, at(1), at(2), Failure::new("refused")));
        (0..3).for_each(|host| logins.succeeded(host));
        assert_eq!((logins.ration, logins.next_attempt(0)), (4, Ok(Moment::ZERO)));
    }
}
