//! Finds the two libraries and their functions. Once loaded they stay for the life of the process.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::fmt::Display;
use std::io;
use std::sync::OnceLock;

use libc::sockaddr;
use libloading::Library;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use super::abi::{self, CmChannel, CmEvent, CmId, ConnParam, Opaque};
use crate::failure::{Context, Failure, Result};
use crate::units::show_bytes;

macro_rules! functions {
    ($($file:literal from $debian:literal or $oracle:literal {
        $(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*
    })*) => {
        pub(crate) struct Api {
            $($(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*)*
        }

        fn load() -> Result<Api> {
            $(
                let library = open($file, $debian, $oracle)?;
                // SAFETY: the signatures are those of the headers, and the library is never unloaded.
                $(let $name = *unsafe { library.get(stringify!($name).as_bytes()) }
                    .cannot(concat!("use ", $file))?;)*
            )*
            Ok(Api { $($($name,)*)* })
        }
    };
}

functions! {
    "libibverbs.so.1" from "libibverbs1 and ibverbs-providers" or "libibverbs" {
        fn ibv_get_device_name(*mut abi::Device) -> *const c_char;
        fn ibv_query_device(*mut abi::Context, *mut abi::DeviceAttr) -> c_int;
        fn ibv_query_port(*mut abi::Context, u8, *mut abi::PortAttr) -> c_int;
        fn ibv_alloc_pd(*mut abi::Context) -> Opaque;
        fn ibv_dealloc_pd(Opaque) -> c_int;
        fn ibv_reg_mr(Opaque, *mut c_void, usize, c_int) -> *mut abi::Mr;
        fn ibv_dereg_mr(*mut abi::Mr) -> c_int;
        fn ibv_create_comp_channel(*mut abi::Context) -> *mut abi::CompChannel;
        fn ibv_destroy_comp_channel(*mut abi::CompChannel) -> c_int;
        fn ibv_create_cq(*mut abi::Context, c_int, Opaque, *mut abi::CompChannel, c_int) -> Opaque;
        fn ibv_destroy_cq(Opaque) -> c_int;
        fn ibv_get_cq_event(*mut abi::CompChannel, *mut Opaque, *mut Opaque) -> c_int;
        fn ibv_ack_cq_events(Opaque, c_uint);
        fn ibv_create_srq(Opaque, *mut abi::SrqInitAttr) -> Opaque;
        fn ibv_destroy_srq(Opaque) -> c_int;
        fn ibv_modify_qp(*mut abi::Qp, *mut abi::QpAttr, c_int) -> c_int;
        fn ibv_create_ah(Opaque, *mut abi::AhAttr) -> Opaque;
        fn ibv_destroy_ah(Opaque) -> c_int;
    }
    "librdmacm.so.1" from "librdmacm1" or "librdmacm" {
        fn rdma_get_devices(*mut c_int) -> *mut *mut abi::Context;
        fn rdma_free_devices(*mut *mut abi::Context);
        fn rdma_create_event_channel() -> *mut CmChannel;
        fn rdma_destroy_event_channel(*mut CmChannel);
        fn rdma_get_cm_event(*mut CmChannel, *mut *mut CmEvent) -> c_int;
        fn rdma_ack_cm_event(*mut CmEvent) -> c_int;
        fn rdma_create_id(*mut CmChannel, *mut *mut CmId, Opaque, u32) -> c_int;
        fn rdma_destroy_id(*mut CmId) -> c_int;
        fn rdma_set_option(*mut CmId, c_int, c_int, *const c_void, usize) -> c_int;
        fn rdma_bind_addr(*mut CmId, *const sockaddr) -> c_int;
        fn rdma_listen(*mut CmId, c_int) -> c_int;
        fn rdma_resolve_addr(*mut CmId, *const sockaddr, *const sockaddr, c_int) -> c_int;
        fn rdma_resolve_route(*mut CmId, c_int) -> c_int;
        fn rdma_create_qp(*mut CmId, Opaque, *mut abi::QpInitAttr) -> c_int;
        fn rdma_destroy_qp(*mut CmId);
        fn rdma_connect(*mut CmId, *mut ConnParam) -> c_int;
        fn rdma_accept(*mut CmId, *mut ConnParam) -> c_int;
        fn rdma_reject(*mut CmId, *const u8, u8) -> c_int;
        fn rdma_disconnect(*mut CmId) -> c_int;
    }
}

pub(crate) fn api() -> Result<&'static Api> {
    static API: OnceLock<Result<Api>> = OnceLock::new();
    API.get_or_init(load).as_ref().map_err(Failure::clone)
}

fn open(file: &str, debian: &str, oracle: &str) -> Result<&'static Library> {
    // SAFETY: rdma-core's initialisers ask nothing of the program that loads it.
    match unsafe { Library::new(file) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => Err(Failure::new(format!("cannot load {file} ({error})"))
            .cure(format!("install {debian} on Debian, or {oracle} on Oracle Linux"))),
    }
}

/// Checks the result of a function that returns 0 on success. On failure librdmacm returns -1 and sets
/// errno. libibverbs mostly returns the error number, but some providers return -1 or negate it.
pub(crate) fn check(result: c_int) -> io::Result<()> {
    match result {
        0 => Ok(()),
        -1 => Err(io::Error::last_os_error()),
        number => Err(io::Error::from_raw_os_error(number.saturating_abs())),
    }
}

/// Checks the result of a function that returns a new object, or returns null and sets errno.
pub(crate) fn created<T>(object: *mut T) -> io::Result<*mut T> {
    if object.is_null() { Err(io::Error::last_os_error()) } else { Ok(object) }
}

/// An object of the libraries' that is destroyed on drop. Fields are dropped in order, so a struct
/// declares this before the objects that it was made from.
pub(crate) struct Owned<T = c_void> {
    pub raw: *mut T,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
}

impl<T> Owned<T> {
    /// # Safety
    /// `raw` must be null with errno set, or an unowned object that `destroy` may free at the drop.
    pub(crate) unsafe fn new(
        raw: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> c_int,
    ) -> io::Result<Self> {
        created(raw).map(|raw| Self { raw, destroy })
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: by the promise made to `new`.
        unsafe { (self.destroy)(self.raw) };
    }
}

pub(crate) fn set_nonblocking(channel: impl std::os::fd::AsFd) -> Result<()> {
    fcntl(channel, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map(drop).cannot("make a channel non-blocking")
}

/// The failure of something that pins memory, as queues and regions do. The kernel reports a breach
/// of the memlock limit as if memory had run out, so the limit is named whenever there is one.
pub(crate) fn pinning_failure(attempt: impl Display, error: io::Error) -> Failure {
    let suspect = matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::EPERM | libc::EAGAIN));
    let failure = Failure::new(format!("cannot {attempt}: {error}"));
    match getrlimit(Resource::RLIMIT_MEMLOCK) {
        Ok((limit, _)) if suspect && limit != RLIM_INFINITY => {
            failure.cure(format!("the memlock limit is {}, raise it with `ulimit -l`", show_bytes(limit)))
        }
        _ => failure,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_missing_library_names_its_packages() {
        let message = super::open("libabsent.so.0", "absent0", "absent").unwrap_err().to_string();
        assert!(message.ends_with("install absent0 on Debian, or absent on Oracle Linux"), "{message}");
    }
}
