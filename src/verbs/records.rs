//! The messages of a gather: records from one large region, listed for the adapter or copied out.
//!
//! The records are chosen before the run and then repeat, so a message's number says what is in it.

use super::device_context::DeviceContext;
use super::plan::{BASE_PAGE, Gather, Method, Plan, Slots};
use super::zipf::Zipf;
use super::{Assignment, Worker};
use crate::failure::Result;
use crate::record::Role;
use crate::stress::wire::pattern::{Mismatch, Pattern};
use crate::sys::time::Moment;
use crate::sys::verbs::{Access, Backing, QueuePair, Region, Span};

/// With this many, the chosen records do not fit in a CPU cache unless the whole region does.
const MAX_DRAWN: u64 = 1 << 20;

/// The parts of the region that make up each message.
struct Selection {
    /// The offsets of all the parts, message after message.
    offsets: Vec<usize>,
    /// The length of each part of a message.
    lengths: Vec<u32>,
}

impl Selection {
    fn new(job: &Assignment<'_>, gather: &Gather) -> Self {
        let (size, seed) = (job.plan.size, gather.seed.wrapping_add(job.task.0.into()));
        let base = gather.delta.then_some(BASE_PAGE);
        let lengths: Vec<u32> = base.into_iter().chain((0..gather.records).map(|_| size)).collect();
        let population = |length: u32| gather.region_size / u64::from(length);
        let mut pages = Zipf::new(population(BASE_PAGE), gather.theta, !seed);
        let mut records = Zipf::new(population(size), gather.theta, seed);
        let messages = (4 * population(size)).min(MAX_DRAWN).div_ceil(lengths.len() as u64);
        let messages = messages.min(job.plan.schedule.count.unwrap_or(u64::MAX));
        let parts = (0..messages).flat_map(|_| lengths.iter().enumerate());
        let offsets = parts.map(|(part, length)| {
            let distribution = if gather.delta && part == 0 { &mut pages } else { &mut records };
            (distribution.record() * u64::from(*length)) as usize
        });
        Self { offsets: offsets.collect(), lengths }
    }

    fn parts(&self, message: u64) -> impl Iterator<Item = Span> {
        let first = (message * self.lengths.len() as u64 % self.offsets.len() as u64) as usize;
        self.offsets[first..].iter().zip(&self.lengths).map(|(&offset, &length)| Span { offset, length })
    }
}

/// A span's length is 32 bits, so a region is filled in pieces.
const PIECE: usize = 1 << 20;

fn piece_pattern(token: u64, piece: usize) -> Pattern {
    Pattern::unique([token, piece as u64])
}

/// The entries in the gather list of one message.
pub(crate) fn list_length(plan: &Plan) -> u32 {
    let listed = plan.gather.as_ref().filter(|gather| gather.method == Method::ZeroCopy);
    listed.map_or(1, |gather| gather.records + u32::from(gather.delta))
}

/// The sending side.
pub(crate) struct Records {
    selection: Selection,
    store: Region,
    /// Where a copy-out assembles its messages.
    staging: Option<Region>,
    slots: Slots,
    list: Vec<Span>,
    last_post: Option<Moment>,
}

impl Records {
    pub(crate) fn new(job: &Assignment<'_>, gather: &Gather, context: &DeviceContext) -> Result<Self> {
        let backing = Backing { huge_pages: gather.huge_pages, locked: gather.lock, ..context.backing };
        let size = gather.region_size as usize;
        let mut store = Region::new(&context.domain, size, Access::default(), backing)?;
        for (piece, offset) in (0..size).step_by(PIECE).enumerate().filter(|_| job.plan.verify) {
            let span = Span { offset, length: PIECE.min(size - offset) as u32 };
            store.write(span, |data| piece_pattern(job.token, piece).fill(data))?;
        }
        let slots = job.plan.slots(Role::Active);
        let staging = match gather.method {
            Method::ZeroCopy => None,
            Method::CopyOut => Some(context.region(slots.bytes(), Access::default())?),
        };
        Ok(Self {
            selection: Selection::new(job, gather),
            store,
            staging,
            slots,
            list: Vec::new(),
            last_post: None,
        })
    }

    /// Sends a message and returns the time of posting. All the time since the previous message counts
    /// as waiting for a free buffer.
    pub(crate) fn post(&mut self, worker: &Worker<'_>, qp: &QueuePair, message: u64) -> Result<Moment> {
        let began = Moment::now();
        let mut copied = began;
        self.list.clear();
        let region = match &mut self.staging {
            None => {
                self.list.extend(self.selection.parts(message));
                &self.store
            }
            Some(staging) => {
                let slot = self.slots.span(message);
                staging.write(slot, |mut unfilled| {
                    self.selection.parts(message).try_for_each(|part| {
                        let place =
                            unfilled.split_off_mut(..part.length as usize).expect("a slot holds a message");
                        self.store.read(part, |record| place.copy_from_slice(record))
                    })
                })??;
                copied = Moment::now();
                self.list.push(slot);
                &*staging
            }
        };
        let listed = Moment::now();
        qp.send(0, region, &self.list)?;
        let posted = Moment::now();
        let marks = [self.last_post.replace(posted).unwrap_or(began), began, copied, listed, posted];
        if worker.is_measuring(marks[0]) {
            let counters = worker.job.counters;
            counters.gathered.add(1);
            for (stage, ends) in counters.stages.iter().zip(marks.windows(2)) {
                stage.add(ends[1].nanos_since(ends[0]));
            }
        }
        Ok(listed)
    }
}

/// The receiving side's copy of the region and the selection, for `-v`.
pub(crate) struct Replica {
    selection: Selection,
    store: Vec<u8>,
}

impl Replica {
    pub(crate) fn new(job: &Assignment<'_>, gather: &Gather) -> Self {
        let mut store = vec![0; gather.region_size as usize];
        for (piece, data) in store.chunks_mut(PIECE).enumerate() {
            piece_pattern(job.token, piece).fill(data);
        }
        Self { selection: Selection::new(job, gather), store }
    }

    /// `data` must have the length of a message.
    pub(crate) fn check(&self, message: u64, data: &[u8]) -> Option<Mismatch> {
        let mut end = 0;
        self.selection.parts(message).find_map(|Span { offset, length }| {
            let start = end;
            end += length as usize;
            let mismatch = Mismatch::between(&self.store[offset..][..length as usize], &data[start..end])?;
            Some(Mismatch { offset: start + mismatch.offset, ..mismatch })
        })
    }
}
