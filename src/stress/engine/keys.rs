//! `--rdma-key-o-meter`: how often, and how soon, a task is given a remote key that it had before.
//! The sooner that happens, the likelier it is that a late RDMA write lands in the wrong buffer.

use std::collections::HashMap;

use crate::stats::Stats;
use crate::sys::time::Moment;

/// The meter remembers between one and two times this many keys.
const GENERATION: usize = 1 << 15;

pub(crate) struct KeyMeter {
    recent: HashMap<u32, Moment>,
    older: HashMap<u32, Moment>,
}

impl KeyMeter {
    pub(crate) fn new() -> Self {
        Self { recent: HashMap::with_capacity(GENERATION), older: HashMap::with_capacity(GENERATION) }
    }

    pub(crate) fn issued(&mut self, key: u32, now: Moment, stats: &Stats) {
        if self.recent.len() == GENERATION {
            std::mem::swap(&mut self.recent, &mut self.older);
            self.recent.clear();
        }
        let keys = &stats.keys;
        keys.issued.add(1);
        if let Some(before) = self.recent.insert(key, now).or_else(|| self.older.get(&key).copied()) {
            let nanos = now.nanos_since(before).max(1);
            keys.reissued.add(1);
            keys.total_nanos.add(nanos);
            if keys.soonest_nanos.get() == 0 || nanos < keys.soonest_nanos.get() {
                keys.soonest_nanos.set(nanos);
            }
        }
    }
}
