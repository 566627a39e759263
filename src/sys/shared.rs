//! Memory that a parent shares with the children it forks.

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::ops::Deref;

use memmap2::MmapRaw;
use nix::sys::memfd::{MFdFlags, memfd_create};
use zerocopy::FromZeros;

/// An array that starts as zeros. Only `&T` is handed out, so all that can change is atomics.
pub(crate) struct Shared<T> {
    map: MmapRaw,
    len: usize,
    element: PhantomData<T>,
}

impl<T: FromZeros + Sync> Shared<T> {
    pub(crate) fn new(len: usize) -> io::Result<Self> {
        const { assert!(align_of::<T>() <= 4096) };
        let file = File::from(memfd_create(c"rds-stress", MFdFlags::MFD_CLOEXEC)?);
        file.set_len((len.max(1) * size_of::<T>()) as u64)?;
        Ok(Self { map: MmapRaw::map_raw(&file)?, len, element: PhantomData })
    }
}

impl<T> Deref for Shared<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is page-aligned and holds `len` elements, for which zeros are valid.
        // Other processes reach it through `&T` alone, as threads would, and `T` is `Sync`.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.len) }
    }
}
