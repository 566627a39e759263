//! The system calls of the fake kernel: how their arguments and results are laid out.
//!
//! Numbers, sizes and offsets are literals from the kernels' headers, on purpose. Nothing here may use
//! [`crate::sys::rds::abi`], or a mistake there would agree with itself. A malformed argument is a panic.

use std::net::{IpAddr, SocketAddr};

use libc::{c_int, c_uint, c_void, mmsghdr, msghdr, sockaddr, socklen_t, timespec};
use nix::errno::Errno;
use zerocopy::{FromBytes, IntoBytes};

use super::{Call, Datagram, KERNEL, Kernel, Message, Notification, Socket, with};

const WORD: usize = size_of::<usize>();
const CMSG_HEADER: usize = WORD + 8;

fn call(action: impl FnOnce(&mut Kernel) -> nix::Result<usize>) -> c_int {
    with(action).inspect_err(|errno| errno.set()).map_or(-1, |value| value as c_int)
}

fn at<T: FromBytes>(bytes: &[u8], offset: usize) -> T {
    T::read_from_prefix(&bytes[offset..]).expect("the field is within the argument").0
}

/// Follows an address as the kernel does. It must come from the arguments of the current call.
fn copy_in(address: usize, len: usize) -> Vec<u8> {
    // SAFETY: whoever makes a system call vouches for the memory that its arguments name.
    (0..len).map(|at| unsafe { *std::ptr::with_exposed_provenance::<u8>(address + at) }).collect()
}

/// Writes to an address from the arguments of the current call.
fn copy_out(address: usize, bytes: &[u8]) {
    // SAFETY: as above, and `bytes` is the kernel's own.
    unsafe { std::ptr::with_exposed_provenance_mut::<u8>(address).copy_from(bytes.as_ptr(), bytes.len()) }
}

fn socket_address(bytes: &[u8]) -> SocketAddr {
    let port = u16::from_be_bytes(at(bytes, 2));
    match (at::<u16>(bytes, 0), bytes.len()) {
        (2, 16) => (at::<[u8; 4]>(bytes, 4), port).into(),
        (10, 28) => (at::<[u8; 16]>(bytes, 8), port).into(),
        other => panic!("an address of family and length {other:?}"),
    }
}

impl Kernel {
    fn get_mr(&mut self, args: &[u8]) -> nix::Result<u64> {
        let cookie = self.register(at(args, 24))?;
        copy_out(at::<u64>(args, 16) as usize, cookie.as_bytes());
        self.calls.push(Call::Register { address: at(args, 0), bytes: at(args, 8), flags: at(args, 24) });
        Ok(cookie)
    }

    fn set(&mut self, fd: c_int, name: c_int, value: &[u8]) -> nix::Result<()> {
        let bound = self.socket(fd).address.is_some();
        let call = match (name, value.len(), self.mainline) {
            (1, ..) => Call::Cancel(socket_address(value)),
            (2, 32, false) => return self.get_mr(value).map(drop),
            (3, 16, _) => {
                self.free_error.take().map_or(Ok(()), Err)?;
                self.keys.remove(&at(value, 0)).ok_or(Errno::EINVAL)?;
                Call::Free { cookie: at(value, 0), flags: at(value, 8) }
            }
            (6, 4, _) if at::<i32>(value, 0) != 0 => Call::CongestionMonitor,
            (8, 4, true) | (9, 4, false) if !bound => Call::Transport(at(value, 0)),
            (8, 12, false) | (11, 36, false) if !self.privileged => return Err(Errno::EACCES),
            (8, 12, false) if bound => {
                let [source, destination] = [4, 8].map(|offset| at::<[u8; 4]>(value, offset).into());
                Call::Reset { tos: value[0], source, destination }
            }
            (11, 36, false) if bound => {
                let [source, destination] = [4, 20].map(|offset| at::<[u8; 16]>(value, offset).into());
                Call::Reset { tos: value[0], source, destination }
            }
            (12, 4, false) => {
                self.socket(fd).inq = at::<i32>(value, 0) != 0;
                Call::Inq
            }
            (_, len, _) => panic!("option {name} set with {len} bytes"),
        };
        self.calls.push(call);
        Ok(())
    }

    fn control_message(&mut self, kind: i32, args: &[u8], message: &mut Message) -> nix::Result<()> {
        match (kind, args.len()) {
            (1, 56) => {
                let vectors = copy_in(at::<u64>(args, 24) as usize, 16 * at::<u64>(args, 32) as usize);
                let local = vectors.chunks(16).map(|vector| at(vector, 0)).collect();
                let (cookie, token) = (at(args, 0), at(args, 48));
                (message.target, message.token) = (Some(cookie), Some(token));
                self.calls.push(Call::Rdma {
                    cookie,
                    remote: at(args, 8),
                    local,
                    flags: at(args, 40),
                    token,
                });
            }
            (2, 8) => {
                self.keys.get(&at(args, 0)).ok_or(Errno::EINVAL)?;
                message.datagram.cookie = Some(at(args, 0));
                self.calls.push(Call::Destination(at(args, 0)));
            }
            (3, 32) => {
                // Unlike the socket option, a send asks to be tried again while there is no connection.
                message.mapped = Some(self.get_mr(args).or(Err(Errno::EAGAIN))?);
                message.datagram.cookie = message.mapped;
            }
            (10, 16) if self.async_send_enabled => {
                message.token = Some(at(args, 0));
                self.calls.push(Call::AsyncSend { token: at(args, 0), flags: at(args, 8) });
            }
            (_, len) => panic!("control message {kind} with {len} bytes"),
        }
        Ok(())
    }
}

impl Socket {
    /// Notifications come before datagrams, as many as fit, with no data and no address.
    fn receive(&mut self, entry: &mut mmsghdr) -> Option<()> {
        let (header, mut control) = (&mut entry.msg_hdr, Vec::new());
        let mut put = |kind: i32, payload: &[u8]| {
            control
                .extend([(CMSG_HEADER + payload.len()).as_bytes(), [276, kind].as_bytes(), payload].concat());
            control.resize(control.len().next_multiple_of(WORD), 0);
        };
        if self.notifications.is_empty() {
            let Datagram { from: sender, data, cookie } = self.datagrams.pop_front()?;
            if self.inq {
                put(12, self.datagrams.iter().map(|it| it.data.len() as i32).sum::<i32>().as_bytes());
            }
            cookie.iter().for_each(|cookie| put(2, cookie.as_bytes()));
            let IpAddr::V4(ip) = sender.ip() else { panic!("the tests receive from IPv4 only") };
            let name = [2u16.as_bytes(), &sender.port().to_be_bytes(), &ip.octets(), &[0; 8]].concat();
            let [base, room]: [usize; 2] = at(&copy_in(header.msg_iov as usize, 2 * WORD), 0);
            assert!(header.msg_namelen >= 16 && room >= data.len());
            copy_out(header.msg_name as usize, &name);
            copy_out(base, &data);
            (header.msg_namelen, entry.msg_len) = (16, data.len() as c_uint);
        } else {
            let count = self.notifications.len().min(header.msg_controllen / (CMSG_HEADER + 16));
            for Notification { token, status } in self.notifications.drain(..count) {
                put(4, &[token.as_bytes(), status.as_bytes(), &[0xff; 4]].concat());
            }
            (header.msg_namelen, entry.msg_len) = (0, 0);
        }
        assert!(control.len() <= header.msg_controllen);
        copy_out(header.msg_control as usize, &control);
        header.msg_controllen = control.len();
        Some(())
    }
}

/// The descriptor is a real one that polls as readable and writable, whatever a call would find.
pub(crate) unsafe fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int {
    if KERNEL.with_borrow(Option::is_none) {
        Errno::EAFNOSUPPORT.set();
        return -1;
    }
    assert_eq!((family, kind & 0xf, protocol), (21, 5, 0));
    // SAFETY: `eventfd` takes no pointers.
    let fd = unsafe { libc::eventfd(1, libc::EFD_CLOEXEC) };
    with(|kernel| kernel.sockets.insert(fd, Socket::default()));
    fd
}

pub(crate) unsafe fn bind(fd: c_int, address: *const sockaddr, len: socklen_t) -> c_int {
    call(|kernel| {
        let mut address = socket_address(&copy_in(address as usize, len as usize));
        kernel.calls.push(Call::Bind(address));
        if address.port() == 0 {
            address.set_port(40_000 + fd as u16);
        }
        kernel.socket(fd).address = Some(address);
        Ok(0)
    })
}

pub(crate) unsafe fn ioctl(_: c_int, request: u64, argument: *mut u8) -> c_int {
    call(|kernel| {
        match request {
            0x89e0 => kernel.tos = copy_in(argument as usize, 1)[0],
            0x89e1 => copy_out(argument as usize, &[kernel.tos]),
            _ => return Err(Errno::ENOTTY),
        }
        Ok(0)
    })
}

pub(crate) unsafe fn setsockopt(
    fd: c_int,
    level: c_int,
    name: c_int,
    value: *const c_void,
    len: socklen_t,
) -> c_int {
    let value = copy_in(value as usize, len as usize);
    call(|kernel| {
        if level == 276 {
            kernel.set(fd, name, &value)?;
        } else if level == libc::SOL_SOCKET && [libc::SO_SNDBUF, libc::SO_RCVBUF].contains(&name) {
            kernel.buffer = 2 * at::<i32>(&value, 0);
        } else {
            return Err(Errno::ENOPROTOOPT);
        }
        Ok(0)
    })
}

pub(crate) unsafe fn getsockopt(
    fd: c_int,
    level: c_int,
    name: c_int,
    value: *mut c_void,
    len: *mut socklen_t,
) -> c_int {
    call(|kernel| {
        let int = |value: i32| (value.as_bytes().to_vec(), 0);
        let (bytes, result) = match (level, name, kernel.mainline) {
            (libc::SOL_SOCKET, ..) => int(kernel.buffer),
            (276, 8, true) | (276, 9, false) => int(kernel.transport_id(fd)),
            _ => {
                let table = kernel.tables.iter().find(|(number, _)| (276, *number) == (level, name));
                let (_, records) = table.ok_or(Errno::ENOPROTOOPT)?;
                (records.concat(), records[0].len())
            }
        };
        let room: socklen_t = at(&copy_in(len as usize, 4), 0);
        copy_out(len as usize, (bytes.len() as socklen_t).as_bytes());
        if bytes.len() > room as usize {
            return Err(Errno::ENOSPC);
        }
        copy_out(value as usize, &bytes);
        Ok(result)
    })
}

pub(crate) unsafe fn sendto(
    fd: c_int,
    base: *const c_void,
    len: usize,
    flags: c_int,
    to: *const sockaddr,
    to_len: socklen_t,
) -> isize {
    assert_eq!(flags, libc::MSG_DONTWAIT);
    send(fd, socket_address(&copy_in(to as usize, to_len as usize)), copy_in(base as usize, len), &[])
}

pub(crate) unsafe fn sendmsg(fd: c_int, header: *const msghdr, flags: c_int) -> isize {
    // SAFETY: the caller passes a valid header.
    let header = unsafe { &*header };
    assert_eq!((flags, header.msg_iovlen), (libc::MSG_DONTWAIT, 1));
    let to = socket_address(&copy_in(header.msg_name as usize, header.msg_namelen as usize));
    let [base, len]: [usize; 2] = at(&copy_in(header.msg_iov as usize, 2 * WORD), 0);
    send(fd, to, copy_in(base, len), &copy_in(header.msg_control as usize, header.msg_controllen))
}

fn send(sender: c_int, to: SocketAddr, bytes: Vec<u8>, control: &[u8]) -> isize {
    let len = bytes.len();
    call(|kernel| {
        kernel.check_flush()?;
        let from = kernel.socket(sender).address.ok_or(Errno::ENOTCONN)?;
        let datagram = Datagram { from, data: bytes.clone(), cookie: None };
        let mut message = Message { sender, to, datagram, token: None, target: None, mapped: None };
        let (mut rest, mut kinds) = (control, Vec::new());
        while !rest.is_empty() {
            let (end, [level, kind]): (usize, [i32; 2]) = (at(rest, 0), at(rest, WORD));
            assert_eq!(level, 276);
            kernel.control_message(kind, &rest[CMSG_HEADER..end], &mut message)?;
            kinds.push(kind);
            rest = &rest[end.next_multiple_of(WORD)..];
        }
        assert!(!kinds.contains(&1) || kinds.len() == 1, "RDMA_ARGS goes alone");
        kernel.calls.push(Call::Send(to, bytes));
        kernel.enqueue(message).map(|()| len)
    }) as isize
}

pub(crate) unsafe fn recvmmsg(
    fd: c_int,
    entries: *mut mmsghdr,
    count: c_uint,
    _: c_int,
    _: *mut timespec,
) -> c_int {
    // SAFETY: the caller passes `count` valid entries.
    let entries = unsafe { std::slice::from_raw_parts_mut(entries, count as usize) };
    call(|kernel| match entries.iter_mut().map_while(|entry| kernel.socket(fd).receive(entry)).count() {
        0 => Err(Errno::EAGAIN),
        filled => Ok(filled),
    })
}
