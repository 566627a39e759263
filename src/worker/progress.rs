//! Since when a count has stood still, as seen by someone who looks at it now and then.

use crate::sys::time::Moment;

#[derive(Clone, Default)]
pub(crate) struct Progress {
    /// A count that changes with all progress, or `None` if no progress was due at the last look.
    mark: Option<u64>,
    since: Moment,
}

impl Progress {
    /// A count that has been zero from the start.
    pub(crate) const NOT_BEGUN: Self = Self { mark: Some(0), since: Moment::ZERO };

    /// Returns since when progress has been due with the same mark.
    pub(crate) fn update(&mut self, mark: Option<u64>, now: Moment) -> Moment {
        if mark.is_none() || mark != self.mark {
            *self = Self { mark, since: now };
        }
        self.since
    }
}
