//! An allocator that counts, for the tests that hold the hot path to allocating nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

/// The program does not use it. A test installs it with `#[global_allocator]`.
pub(crate) struct CountingAllocator;

impl CountingAllocator {
    /// Runs `work`, and says how often this thread allocated or reallocated meanwhile.
    pub(crate) fn during<T>(work: impl FnOnce() -> T) -> (T, u64) {
        let before = ALLOCATIONS.get();
        (work(), ALLOCATIONS.get() - before)
    }
}

// SAFETY: every request goes unchanged to the system's allocator. The counter has no destructor, so
// using it neither allocates nor panics.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}
