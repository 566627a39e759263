//! The buffers of one `recvmmsg`.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::RawFd;

use nix::errno::Errno;
use zerocopy::IntoBytes;

use super::os;

/// This holds every control message that a datagram can bring, or sixteen status notifications.
const CONTROL_WORDS: usize = 64;
const NAME_BYTES: usize = size_of::<libc::sockaddr_in6>();

#[derive(Clone)]
#[repr(C)]
struct Metadata {
    control: [u64; CONTROL_WORDS],
    name: [u8; NAME_BYTES],
}

/// Whether a receive sleeps until there is something to return.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadMode {
    Block,
    Poll,
}

pub struct Batch {
    headers: Vec<libc::mmsghdr>,
    vectors: Vec<libc::iovec>,
    metadata: Vec<Metadata>,
    data: Vec<u8>,
    filled: usize,
}

/// One entry of a batch, which is a datagram or only notifications.
pub struct Received<'a> {
    header: &'a libc::mmsghdr,
    metadata: &'a Metadata,
    data: &'a [u8],
}

impl Batch {
    /// Room for `count` datagrams. One that is longer than `size` shows as `size + 1` bytes.
    pub fn new(count: usize, size: usize) -> Self {
        let stride = (size + 1).next_multiple_of(64);
        let mut batch = Self {
            headers: Vec::with_capacity(count),
            vectors: Vec::with_capacity(count),
            metadata: vec![Metadata { control: [0; CONTROL_WORDS], name: [0; NAME_BYTES] }; count],
            data: vec![1; count * stride],
            filled: 0,
        };
        // None of the vectors grows again, so these pointers hold for as long as the batch lives.
        for index in 0..count {
            let base = batch.data.as_mut_ptr().wrapping_add(index * stride);
            batch.vectors.push(libc::iovec { iov_base: base.cast(), iov_len: size + 1 });
            let metadata = batch.metadata.as_mut_ptr().wrapping_add(index);
            // SAFETY: zeros are a valid, empty `mmsghdr`.
            let mut entry: libc::mmsghdr = unsafe { std::mem::zeroed() };
            entry.msg_hdr.msg_iov = batch.vectors.as_mut_ptr().wrapping_add(index);
            entry.msg_hdr.msg_iovlen = 1;
            entry.msg_hdr.msg_control = metadata.cast();
            entry.msg_hdr.msg_name = metadata.wrapping_byte_add(std::mem::offset_of!(Metadata, name)).cast();
            rearm(&mut entry);
            batch.headers.push(entry);
        }
        batch
    }

    /// Replaces the contents.
    pub(super) fn fill(&mut self, fd: RawFd, mode: ReadMode) -> nix::Result<()> {
        self.clear();
        let flags = if mode == ReadMode::Block { libc::MSG_WAITFORONE } else { libc::MSG_DONTWAIT };
        let count = self.headers.len() as libc::c_uint;
        // SAFETY: the headers point into vectors of `self`, with their true lengths.
        let result =
            unsafe { os::recvmmsg(fd, self.headers.as_mut_ptr(), count, flags as _, std::ptr::null_mut()) };
        self.filled = usize::try_from(result).map_err(|_| Errno::last())?;
        Ok(())
    }

    pub fn clear(&mut self) {
        self.headers[..std::mem::take(&mut self.filled)].iter_mut().for_each(rearm);
    }

    pub fn iter(&self) -> impl Iterator<Item = Received<'_>> {
        // SAFETY: these are the headers that `new` made, and the batch stays borrowed.
        self.headers[..self.filled].iter().map(|header| unsafe { Received::of(header) })
    }
}

/// The kernel overwrites both lengths with what it used.
fn rearm(entry: &mut libc::mmsghdr) {
    entry.msg_hdr.msg_namelen = NAME_BYTES as _;
    entry.msg_hdr.msg_controllen = size_of::<[u64; CONTROL_WORDS]>() as _;
}

impl<'a> Received<'a> {
    /// # Safety
    ///
    /// The header must be one of a batch that is borrowed for `'a`.
    #[inline(always)]
    unsafe fn of(header: &'a libc::mmsghdr) -> Self {
        // SAFETY: the header points to its own metadata and vector, and that to its own data. The kernel
        // changes none of those pointers, and no more data is taken than the vector has.
        unsafe {
            let (metadata, vector) = (&*header.msg_hdr.msg_control.cast(), &*header.msg_hdr.msg_iov);
            let len = vector.iov_len.min(header.msg_len as usize);
            Self { header, metadata, data: std::slice::from_raw_parts(vector.iov_base.cast(), len) }
        }
    }

    pub fn data(&self) -> &'a [u8] {
        self.data
    }

    /// The sender's port in the usual case, in which the datagram is from `host` and has no control messages.
    #[inline(always)]
    pub fn plain_from(&self, host: &IpAddr) -> Option<u16> {
        let (header, name) = (&self.header.msg_hdr, &self.metadata.name);
        // Control messages that were cut short still leave a length.
        let is_plain = header.msg_controllen == 0
            && match host {
                IpAddr::V4(v4) => {
                    header.msg_namelen as usize == size_of::<libc::sockaddr_in>() && name[4..8] == v4.octets()
                }
                IpAddr::V6(v6) => header.msg_namelen as usize == NAME_BYTES && name[8..24] == v6.octets(),
            };
        is_plain.then(|| u16::from_be_bytes([name[2], name[3]]))
    }

    /// Notifications have no sender, whereas an empty datagram has one.
    pub fn sender(&self) -> Option<SocketAddr> {
        let name = &self.metadata.name;
        let address = match self.header.msg_hdr.msg_namelen as usize {
            0 => return None,
            NAME_BYTES => IpAddr::from(*name[8..].first_chunk::<16>()?),
            _ => IpAddr::from(*name[4..].first_chunk::<4>()?),
        };
        Some(SocketAddr::new(address, u16::from_be_bytes([name[2], name[3]])))
    }

    /// The control messages, or `None` if the kernel has thrown some away for want of room.
    #[allow(clippy::unnecessary_cast, reason = "the length's type depends on the C library")]
    pub fn control(&self) -> Option<&'a [u8]> {
        let header = &self.header.msg_hdr;
        let whole = header.msg_flags & libc::MSG_CTRUNC == 0;
        self.metadata.control.as_bytes().get(..header.msg_controllen as usize).filter(|_| whole)
    }
}
