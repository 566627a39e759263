//! Registered memory, which an adapter can read and write at any time.
//!
//! A region owns its mapping, and unmaps it only after the adapter has lost access; work still
//! posted on it then fails. Its bytes are lent only for the length of a closure. Touch a span only
//! while no work on it is in flight, here or at the peer, or what is read is arbitrary.

use std::mem::ManuallyDrop;
use std::slice;

use memmap2::{MmapOptions, MmapRaw};

use super::abi;
use super::device::ProtectionDomain;
use super::library::{created, pinning_failure};
use crate::failure::{Context, Failure, Result};
use crate::units::show_bytes;

const HUGE_PAGE_BITS: u8 = 21;

/// What a peer may do to a region. The local adapter may always read and write it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Access {
    pub remote_read: bool,
    pub remote_write: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Backing {
    /// Whether to take pages of 2 MiB from the pool that the administrator reserved.
    pub huge_pages: bool,
    pub locked: bool,
    /// Whether the adapter may reorder its accesses on the bus. One that cannot ignores this.
    pub relaxed_ordering: bool,
}

/// Some bytes of a region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub offset: usize,
    pub length: u32,
}

impl Span {
    fn fits(self, size: usize) -> bool {
        size.checked_sub(self.offset).is_some_and(|room| self.length as usize <= room)
    }
}

/// How a peer names a place in a region. The adapter that owns the region checks every use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RemoteBuffer {
    pub address: u64,
    pub key: u32,
}

impl RemoteBuffer {
    pub(crate) fn at(self, offset: u64) -> Self {
        Self { address: self.address.wrapping_add(offset), ..self }
    }
}

pub(crate) struct Region {
    raw: *mut abi::Mr,
    mapping: ManuallyDrop<MmapRaw>,
    size: usize,
    local_key: u32,
    domain: ProtectionDomain,
}

impl Region {
    /// Maps `size` zero bytes and registers them, which makes them all resident.
    pub(crate) fn new(
        domain: &ProtectionDomain,
        size: usize,
        access: Access,
        backing: Backing,
    ) -> Result<Self> {
        let (device, shown) = (domain.device(), show_bytes(size as u64));
        device.require("bytes in a region", size as u64, "max_mr_size", device.limits().max_mr_size)?;
        let mapping = map(size, backing)?;
        if backing.locked {
            mapping.lock().map_err(|error| pinning_failure(format_args!("lock {shown}"), error))?;
        }
        let flags = abi::IBV_ACCESS_LOCAL_WRITE
            | if access.remote_read { abi::IBV_ACCESS_REMOTE_READ } else { 0 }
            | if access.remote_write { abi::IBV_ACCESS_REMOTE_WRITE } else { 0 };
        let register = |flags| {
            let start = mapping.as_mut_ptr().cast();
            // SAFETY: the domain is alive, and the mapping is that long and outlives the registration.
            created(unsafe { (device.api().ibv_reg_mr)(domain.object.raw, start, size, flags) })
        };
        // A library or kernel from before relaxed ordering refuses the flag.
        let relaxed = backing.relaxed_ordering.then(|| register(flags | abi::IBV_ACCESS_RELAXED_ORDERING));
        let raw = relaxed.filter(|raw| raw.is_ok()).unwrap_or_else(|| register(flags)).map_err(|error| {
            pinning_failure(format_args!("register {shown} with {}", device.name()), error)
        })?;
        // SAFETY: the registration was just made.
        let local_key = unsafe { (*raw).lkey };
        Ok(Self { raw, mapping: ManuallyDrop::new(mapping), size, local_key, domain: domain.clone() })
    }

    /// The address and key by which a peer reaches the region's first byte.
    pub(crate) fn remote(&self) -> RemoteBuffer {
        // SAFETY: the registration is alive.
        RemoteBuffer { address: self.mapping.as_ptr() as u64, key: unsafe { (*self.raw).rkey } }
    }

    pub(crate) fn read<T>(&self, span: Span, look: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let start = self.locate(span)?;
        // SAFETY: the span is mapped, any bytes are valid, and `&self` keeps `write` out.
        Ok(look(unsafe { slice::from_raw_parts(start, span.length as usize) }))
    }

    pub(crate) fn write<T>(&mut self, span: Span, fill: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
        let start = self.locate(span)?;
        // SAFETY: the span is mapped, and `&mut self` keeps every other slice of it out.
        Ok(fill(unsafe { slice::from_raw_parts_mut(start, span.length as usize) }))
    }

    /// The span as an entry of a scatter or gather list.
    pub(super) fn entry(&self, span: Span) -> Result<abi::Sge> {
        Ok(abi::Sge { addr: self.locate(span)? as u64, length: span.length, lkey: self.local_key })
    }

    fn locate(&self, span: Span) -> Result<*mut u8> {
        if !span.fits(self.size) {
            return Err(self.outside(span));
        }
        Ok(self.mapping.as_mut_ptr().wrapping_add(span.offset))
    }

    #[cold]
    fn outside(&self, Span { offset, length }: Span) -> Failure {
        Failure::new(format!("{length} bytes at offset {offset} lie outside a region of {} bytes", self.size))
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: both are ours and are not used again. If deregistering fails, the mapping is leaked.
        unsafe {
            if (self.domain.device().api().ibv_dereg_mr)(self.raw) == 0 {
                ManuallyDrop::drop(&mut self.mapping);
            }
        }
    }
}

fn map(size: usize, backing: Backing) -> Result<MmapRaw> {
    let (mut options, shown) = (MmapOptions::new(), show_bytes(size as u64));
    if !backing.huge_pages {
        return options.len(size).map_anon().map(MmapRaw::from).cannot(format_args!("map {shown}"));
    }
    // Huge pages can only be unmapped whole.
    let pages = size.div_ceil(1 << HUGE_PAGE_BITS);
    options.len(pages.saturating_mul(1 << HUGE_PAGE_BITS)).huge(Some(HUGE_PAGE_BITS));
    options.map_anon().map(MmapRaw::from).map_err(|error| {
        Failure::new(format!("cannot map {shown} of huge pages: {error}")).cure(huge_page_cure(&error, pages))
    })
}

/// `vm.nr_hugepages` would be the wrong advice. It counts pages of the default size, which is 512 MiB on
/// arm64 with 64 KiB pages, and 1 GiB on a host that was booted so.
fn huge_page_cure(error: &std::io::Error, pages: usize) -> String {
    if error.raw_os_error() == Some(libc::EINVAL) {
        return "this kernel has no huge pages of 2M, so drop --huge-pages".into();
    }
    format!(
        "raise /sys/kernel/mm/hugepages/hugepages-{}kB/nr_hugepages by {pages}",
        1 << (HUGE_PAGE_BITS - 10)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_on_huge_pages_names_the_pool_of_their_size_if_there_is_one() {
        let cure = |errno| huge_page_cure(&std::io::Error::from_raw_os_error(errno), 3);
        assert_eq!(cure(libc::ENOMEM), "raise /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages by 3");
        assert!(cure(libc::EINVAL).ends_with("drop --huge-pages"));
    }

    #[test]
    fn a_span_fits_up_to_the_last_byte_and_never_by_wrapping() {
        assert!(Span { offset: 6, length: 4 }.fits(10));
        assert!(!Span { offset: 7, length: 4 }.fits(10));
        assert!(!Span { offset: 11, length: 0 }.fits(10));
        assert!(!Span { offset: usize::MAX, length: 2 }.fits(10));
    }
}
