//! Adapters, their limits, protection domains and the addresses of datagram peers.
//!
//! librdmacm owns the device contexts. Holding its list of them is what keeps them open.

use std::ffi::CStr;
use std::rc::Rc;

use super::abi;
use super::library::{Api, Owned, check};
use crate::failure::{Context, Failure, Result};

pub(super) struct DeviceList {
    pub api: &'static Api,
    contexts: *mut *mut abi::Context,
    count: usize,
}

impl DeviceList {
    /// Fails unless there is a device.
    pub(crate) fn open(api: &'static Api) -> Result<Self> {
        let mut count = 0;
        // SAFETY: `count` outlives the call.
        let contexts = unsafe { (api.rdma_get_devices)(&mut count) };
        let list = (!contexts.is_null()).then(|| Self { api, contexts, count: count as usize });
        list.filter(|list| list.count > 0).ok_or_else(|| {
            Failure::new("no RDMA device found").cure(
                "load the adapter's driver and rdma_ucm, and install \
                 ibverbs-providers on Debian or libibverbs on Oracle Linux (without an adapter, \
                 `rdma link add rxe0 type rxe netdev eth0` makes a soft-RoCE device)",
            )
        })
    }

    fn contains(&self, context: *mut abi::Context) -> bool {
        // SAFETY: the library returned this many entries, which stay until `drop`.
        unsafe { std::slice::from_raw_parts(self.contexts, self.count) }.contains(&context)
    }
}

impl Drop for DeviceList {
    fn drop(&mut self) {
        // SAFETY: whatever was made on these contexts held a reference to the list, and is gone.
        unsafe { (self.api.rdma_free_devices)(self.contexts) }
    }
}

/// The most that a device and one of its ports can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Limits {
    /// The port's active MTU in bytes, and so the largest datagram.
    pub mtu: u32,
    pub max_msg_sz: u32,
    pub max_mr_size: u64,
    pub max_qp: u32,
    pub max_qp_wr: u32,
    pub max_sge: u32,
    pub max_cqe: u32,
    /// This is zero if the device has no shared receive queues.
    pub max_srq_wr: u32,
    /// How many reads a queue pair can serve at once.
    pub max_qp_rd_atom: u32,
    /// How many reads a queue pair can have outstanding.
    pub max_qp_init_rd_atom: u32,
}

/// One port of an adapter.
#[derive(Clone)]
pub(crate) struct Device(Rc<DeviceInner>);

struct DeviceInner {
    list: Rc<DeviceList>,
    context: *mut abi::Context,
    port: u8,
    name: String,
    limits: Limits,
}

impl Device {
    pub(super) fn query(list: &Rc<DeviceList>, context: *mut abi::Context, port: u8) -> Result<Self> {
        if !list.contains(context) {
            return Err(Failure::new("the address belongs to no RDMA device").cure("`rdma link` lists them"));
        }
        let api = list.api;
        let (mut device, mut port_attr) = (abi::DeviceAttr::default(), abi::PortAttr::default());
        // SAFETY: the list keeps the context open, and a device's name is a C string within it.
        let name = unsafe { CStr::from_ptr((api.ibv_get_device_name)((*context).device)) };
        let name = name.to_string_lossy().into_owned();
        // SAFETY: the context is open and the struct has the library's layout.
        check(unsafe { (api.ibv_query_device)(context, &mut device) })
            .cannot(format_args!("query {name}"))?;
        // SAFETY: as above.
        check(unsafe { (api.ibv_query_port)(context, port, &mut port_attr) })
            .cannot(format_args!("query port {port} of {name}"))?;
        let limits = Limits {
            mtu: 256 << (port_attr.active_mtu.clamp(abi::IBV_MTU_256, abi::IBV_MTU_4096) - abi::IBV_MTU_256),
            max_msg_sz: port_attr.max_msg_sz,
            max_mr_size: device.max_mr_size,
            max_qp: device.max_qp,
            max_qp_wr: device.max_qp_wr,
            max_sge: device.max_sge,
            max_cqe: device.max_cqe,
            max_srq_wr: if device.max_srq == 0 { 0 } else { device.max_srq_wr },
            max_qp_rd_atom: device.max_qp_rd_atom,
            max_qp_init_rd_atom: device.max_qp_init_rd_atom,
        };
        Ok(Self(Rc::new(DeviceInner { list: list.clone(), context, port, name, limits })))
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn port(&self) -> u8 {
        self.0.port
    }

    pub(crate) fn is_iwarp(&self) -> bool {
        // SAFETY: the context is open, and keeps its device.
        unsafe { (*(*self.context()).device).transport_type == abi::IBV_TRANSPORT_IWARP }
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// Refuses `wanted` if it is over `limit`, which `ibv_devinfo -v` shows as `limit_name`.
    pub(crate) fn require<T: Into<u64>>(
        &self,
        what: &str,
        wanted: T,
        limit_name: &str,
        limit: T,
    ) -> Result<()> {
        let (wanted, limit) = (wanted.into(), limit.into());
        if wanted <= limit {
            return Ok(());
        }
        Err(Failure::new(format!("{} allows {limit} {what} ({limit_name}), not {wanted}", self.name())))
    }

    pub(crate) fn protection_domain(&self) -> Result<ProtectionDomain> {
        // SAFETY: the context is open and is kept. Everything in the domain keeps the domain.
        let object =
            unsafe { Owned::new((self.api().ibv_alloc_pd)(self.context()), self.api().ibv_dealloc_pd) };
        let object = object.cannot(format_args!("make a protection domain on {}", self.name()))?.into();
        Ok(ProtectionDomain { object, device: self.clone() })
    }

    pub(super) fn api(&self) -> &'static Api {
        self.0.list.api
    }

    pub(super) fn context(&self) -> *mut abi::Context {
        self.0.context
    }

    /// The provider's entry points for the data path, which the headers call from inline functions.
    pub(super) fn operation<F>(&self, pick: impl FnOnce(&abi::Ops) -> Option<F>) -> Result<F> {
        // SAFETY: the context is open, and its table does not change once it is.
        pick(unsafe { &(*self.context()).ops })
            .ok_or_else(|| Failure::new(format!("the provider for {} lacks a basic verb", self.name())))
    }

    /// Refuses an object of another device, because a provider assumes that all it is given are its own.
    pub(super) fn require_own(&self, what: &str, owner: &Device) -> Result<()> {
        if self.context() == owner.context() {
            return Ok(());
        }
        Err(Failure::new(format!("a {what} of {} cannot be used on {}", owner.name(), self.name())))
    }
}

/// A peer can reach only regions in the domain of the queue pair that it is connected to.
#[derive(Clone)]
pub(crate) struct ProtectionDomain {
    pub(super) object: Rc<Owned>,
    device: Device,
}

impl ProtectionDomain {
    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    pub(crate) fn address_handle(&self, peer: &DatagramPeer) -> Result<AddressHandle> {
        let (api, mut path) = (self.device.api(), peer.path);
        // SAFETY: the domain is alive and is kept, and `path` outlives the call. Providers read the
        // handle only while a send is being posted.
        let object =
            unsafe { Owned::new((api.ibv_create_ah)(self.object.raw, &mut path), api.ibv_destroy_ah) };
        let object = object.cannot("make an address handle")?;
        let target = abi::UdTarget { ah: object.raw, remote_qpn: peer.queue_pair, remote_qkey: peer.key };
        Ok(AddressHandle { _object: object, target, domain: self.clone() })
    }
}

/// Where a datagram service was found.
#[derive(Clone, Copy)]
pub(crate) struct DatagramPeer {
    pub(super) path: abi::AhAttr,
    pub(super) queue_pair: u32,
    pub(super) key: u32,
}

/// A [`DatagramPeer`] made ready to send to. Keep it until those sends have completed.
pub(crate) struct AddressHandle {
    _object: Owned,
    pub(super) target: abi::UdTarget,
    pub(super) domain: ProtectionDomain,
}
