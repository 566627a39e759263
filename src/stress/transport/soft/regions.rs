//! A task's registered regions. A peer reaches memory only through [`Regions::access`].

use crate::record::TaskId;
use crate::stress::transport::Cookie;
use crate::sys::arena::Span;

#[derive(Clone, Copy)]
struct Region {
    cookie: Cookie,
    buffer: Span,
    peer: TaskId,
    use_once: bool,
}

/// A cookie is the region's place in the table, over a key that is new each time.
pub(crate) struct Regions {
    table: Vec<Option<Region>>,
    vacant: Vec<u32>,
    last_key: u32,
}

impl Regions {
    pub(crate) fn with_capacity(regions: usize) -> Self {
        Self { table: Vec::with_capacity(regions), vacant: Vec::with_capacity(regions), last_key: 0 }
    }

    pub(crate) fn register(&mut self, buffer: Span, peer: TaskId, use_once: bool) -> Cookie {
        let place = self.vacant.pop().unwrap_or_else(|| {
            self.table.push(None);
            self.table.len() as u32 - 1
        });
        self.last_key = self.last_key.checked_add(1).unwrap_or(1);
        let cookie =
            Cookie::from_wire(u64::from(place) << 32 | u64::from(self.last_key)).expect("no key is zero");
        self.table[place as usize] = Some(Region { cookie, buffer, peer, use_once });
        cookie
    }

    /// The first `len` bytes of a region, if it is live, was offered to `peer`, and is that long.
    pub(crate) fn access(&self, cookie: Cookie, peer: TaskId, len: usize) -> Option<Span> {
        let region = self.find(cookie).filter(|region| region.peer == peer && len <= region.buffer.len)?;
        Some(region.buffer.take(len))
    }

    /// The message that accompanies an operation on this region has arrived.
    pub(crate) fn used(&mut self, cookie: Cookie) {
        if self.find(cookie).is_some_and(|region| region.use_once) {
            self.release(cookie);
        }
    }

    pub(crate) fn release(&mut self, cookie: Cookie) {
        if self.find(cookie).is_some() {
            self.table[place(cookie) as usize] = None;
            self.vacant.push(place(cookie));
        }
    }

    fn find(&self, cookie: Cookie) -> Option<Region> {
        self.table.get(place(cookie) as usize)?.filter(|region| region.cookie == cookie)
    }
}

fn place(cookie: Cookie) -> u32 {
    (cookie.get() >> 32) as u32
}
