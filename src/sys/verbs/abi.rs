//! The C structs and constants of rdma-core, under their C field names.
//!
//! Whatever the two macros declare is compared with the system's headers by the test below, except
//! for fields that begin with `_`, which stand for members that are never used.

use std::ffi::{c_char, c_int, c_void};

/// A `whole` struct may be allocated here. A `prefix` is the start of one that the library owns.
macro_rules! structs {
    ($($extent:ident $name:ident = $c:literal { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub(crate) struct $name { $(pub $field: $type),* }
        )*

        #[cfg(test)]
        fn layout_claims() -> Vec<String> {
            let mut claims = Vec::new();
            $(
                let relation = if stringify!($extent) == "whole" { "==" } else { ">=" };
                claims.push(format!("sizeof({}) {relation} {}", $c, size_of::<$name>()));
                claims.push(format!("_Alignof({}) {relation} {}", $c, align_of::<$name>()));
                $(if !stringify!($field).starts_with('_') {
                    let (field, offset) = (stringify!($field), std::mem::offset_of!($name, $field));
                    claims.push(format!("offsetof({}, {field}) == {offset}", $c));
                    claims.push(format!("sizeof(MEMBER({}, {field})) == {}", $c, size_of::<$type>()));
                })*
            )*
            claims
        }
    };
}

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub(crate) const $name: $type = $value;)*

        #[cfg(test)]
        fn constant_claims() -> Vec<String> {
            vec![$(format!("{} == {}", stringify!($name), $name)),*]
        }
    };
}

/// All-zero bytes are a valid value of these structs, and C callers start from that too.
macro_rules! zero_by_default {
    ($($name:ty),*) => {$(
        impl Default for $name {
            fn default() -> Self {
                // SAFETY: these types hold only integers and raw pointers.
                unsafe { std::mem::zeroed() }
            }
        }
    )*};
}

zero_by_default!(DeviceAttr, PortAttr, QpAttr, Wc, SendWr);

/// A pointer to one of the library's objects whose fields are never read here.
pub(crate) type Opaque = *mut c_void;

pub(crate) type Post<Queue, Request> =
    unsafe extern "C" fn(*mut Queue, *mut Request, *mut *mut Request) -> c_int;

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) union SendTarget {
    pub rdma: RdmaTarget,
    pub ud: UdTarget,
    _atomic: [u64; 4],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) union EventParam {
    pub conn: ConnParam,
    pub ud: UdParam,
}

structs! {
    prefix Device = "struct ibv_device" { _ops: [Opaque; 2], node_type: c_int, transport_type: c_int }
    prefix Context = "struct ibv_context" { device: *mut Device, ops: Ops }
    whole Ops = "struct ibv_context_ops" {
        _before_poll: [usize; 11],
        poll_cq: Option<unsafe extern "C" fn(Opaque, c_int, *mut Wc) -> c_int>,
        req_notify_cq: Option<unsafe extern "C" fn(Opaque, c_int) -> c_int>,
        _before_srq: [usize; 7],
        post_srq_recv: Option<Post<c_void, RecvWr>>,
        _before_send: [usize; 4],
        post_send: Option<Post<Qp, SendWr>>,
        post_recv: Option<Post<Qp, RecvWr>>,
        _rest: [usize; 5],
    }
    whole DeviceAttr = "struct ibv_device_attr" {
        fw_ver: [c_char; 64], _guids: [u64; 2], max_mr_size: u64, page_size_cap: u64, _vendor: [u32; 3],
        max_qp: u32, max_qp_wr: u32, device_cap_flags: u32, max_sge: u32, max_sge_rd: u32, max_cq: u32,
        max_cqe: u32, max_mr: u32, max_pd: u32, max_qp_rd_atom: u32, _responder: [u32; 2],
        max_qp_init_rd_atom: u32, _unused: [u32; 13], max_srq: u32, max_srq_wr: u32, _rest: [u32; 2],
    }
    whole PortAttr = "struct ibv_port_attr" {
        state: u32, max_mtu: u32, active_mtu: u32, gid_tbl_len: u32, port_cap_flags: u32, max_msg_sz: u32,
        _rest: [u32; 7],
    }
    prefix Mr = "struct ibv_mr" {
        context: Opaque, pd: Opaque, addr: Opaque, length: usize, handle: u32, lkey: u32, rkey: u32,
    }
    prefix CompChannel = "struct ibv_comp_channel" { context: Opaque, fd: c_int }
    whole Wc = "struct ibv_wc" {
        wr_id: u64, status: u32, opcode: u32, vendor_err: u32, byte_len: u32, imm_data: u32, qp_num: u32,
        _rest: [u32; 4],
    }
    whole Sge = "struct ibv_sge" { addr: u64, length: u32, lkey: u32 }
    whole RdmaTarget = "__typeof__(MEMBER(struct ibv_send_wr, wr.rdma))" { remote_addr: u64, rkey: u32 }
    whole UdTarget = "__typeof__(MEMBER(struct ibv_send_wr, wr.ud))" {
        ah: Opaque, remote_qpn: u32, remote_qkey: u32,
    }
    whole SendWr = "struct ibv_send_wr" {
        wr_id: u64, next: Opaque, sg_list: *mut Sge, num_sge: c_int, opcode: u32, send_flags: u32,
        imm_data: u32, wr: SendTarget, _rest: [u64; 7],
    }
    whole RecvWr = "struct ibv_recv_wr" { wr_id: u64, next: Opaque, sg_list: *mut Sge, num_sge: c_int }
    whole SrqAttr = "struct ibv_srq_attr" { max_wr: u32, max_sge: u32, srq_limit: u32 }
    whole SrqInitAttr = "struct ibv_srq_init_attr" { srq_context: Opaque, attr: SrqAttr }
    whole QpCap = "struct ibv_qp_cap" {
        max_send_wr: u32, max_recv_wr: u32, max_send_sge: u32, max_recv_sge: u32, max_inline_data: u32,
    }
    whole QpInitAttr = "struct ibv_qp_init_attr" {
        qp_context: Opaque, send_cq: Opaque, recv_cq: Opaque, srq: Opaque, cap: QpCap, qp_type: u32,
        sq_sig_all: c_int,
    }
    whole QpAttr = "struct ibv_qp_attr" { _before: [u64; 16], min_rnr_timer: u8, _rest: [u8; 15] }
    prefix Qp = "struct ibv_qp" { _owners: [usize; 6], handle: u32, qp_num: u32 }
    whole AhAttr = "struct ibv_ah_attr" { _all: [u64; 4] }

    prefix CmChannel = "struct rdma_event_channel" { fd: c_int }
    whole Addresses = "struct rdma_addr" {
        src_storage: libc::sockaddr_storage, dst_storage: libc::sockaddr_storage, _gids: [u64; 5],
    }
    whole Route = "struct rdma_route" { addr: Addresses, path_rec: Opaque, num_paths: c_int }
    prefix CmId = "struct rdma_cm_id" {
        verbs: *mut Context, channel: Opaque, context: usize, qp: *mut Qp, route: Route, ps: u32,
        port_num: u8,
    }
    whole ConnParam = "struct rdma_conn_param" {
        private_data: *const u8, private_data_len: u8, responder_resources: u8, initiator_depth: u8,
        flow_control: u8, retry_count: u8, rnr_retry_count: u8, srq: u8, qp_num: u32,
    }
    whole UdParam = "struct rdma_ud_param" {
        private_data: *const u8, private_data_len: u8, ah_attr: AhAttr, qp_num: u32, qkey: u32,
    }
    whole CmEvent = "struct rdma_cm_event" {
        id: *mut CmId, listen_id: *mut CmId, event: u32, status: c_int, param: EventParam,
    }
}

constants! {
    IBV_TRANSPORT_IWARP: c_int = 1;
    IBV_MTU_256: u32 = 1;
    IBV_MTU_4096: u32 = 5;
    IBV_ACCESS_LOCAL_WRITE: c_int = 1;
    IBV_ACCESS_REMOTE_WRITE: c_int = 2;
    IBV_ACCESS_REMOTE_READ: c_int = 4;
    IBV_ACCESS_RELAXED_ORDERING: c_int = 1 << 20;
    IBV_QPT_RC: u32 = 2;
    IBV_QPT_UD: u32 = 4;
    IBV_QP_MIN_RNR_TIMER: c_int = 1 << 15;
    IBV_WR_RDMA_WRITE: u32 = 0;
    IBV_WR_SEND: u32 = 2;
    IBV_WR_RDMA_READ: u32 = 4;
    IBV_SEND_SIGNALED: u32 = 2;
    IBV_SEND_INLINE: u32 = 8;

    IBV_WC_SUCCESS: u32 = 0;
    IBV_WC_LOC_LEN_ERR: u32 = 1;
    IBV_WC_LOC_QP_OP_ERR: u32 = 2;
    IBV_WC_LOC_PROT_ERR: u32 = 4;
    IBV_WC_WR_FLUSH_ERR: u32 = 5;
    IBV_WC_BAD_RESP_ERR: u32 = 7;
    IBV_WC_LOC_ACCESS_ERR: u32 = 8;
    IBV_WC_REM_INV_REQ_ERR: u32 = 9;
    IBV_WC_REM_ACCESS_ERR: u32 = 10;
    IBV_WC_REM_OP_ERR: u32 = 11;
    IBV_WC_RETRY_EXC_ERR: u32 = 12;
    IBV_WC_RNR_RETRY_EXC_ERR: u32 = 13;
    IBV_WC_REM_ABORT_ERR: u32 = 16;
    IBV_WC_FATAL_ERR: u32 = 19;
    IBV_WC_RESP_TIMEOUT_ERR: u32 = 20;

    RDMA_PS_TCP: u32 = 0x106;
    RDMA_PS_UDP: u32 = 0x111;
    RDMA_OPTION_ID: c_int = 0;
    RDMA_OPTION_ID_TOS: c_int = 0;
    RDMA_OPTION_ID_ACK_TIMEOUT: c_int = 3;
    RDMA_CM_EVENT_ADDR_RESOLVED: u32 = 0;
    RDMA_CM_EVENT_ADDR_ERROR: u32 = 1;
    RDMA_CM_EVENT_ROUTE_RESOLVED: u32 = 2;
    RDMA_CM_EVENT_ROUTE_ERROR: u32 = 3;
    RDMA_CM_EVENT_CONNECT_REQUEST: u32 = 4;
    RDMA_CM_EVENT_CONNECT_ERROR: u32 = 6;
    RDMA_CM_EVENT_UNREACHABLE: u32 = 7;
    RDMA_CM_EVENT_REJECTED: u32 = 8;
    RDMA_CM_EVENT_ESTABLISHED: u32 = 9;
    RDMA_CM_EVENT_DISCONNECTED: u32 = 10;
    RDMA_CM_EVENT_DEVICE_REMOVAL: u32 = 11;
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    const PREAMBLE: &str = "#include <stddef.h>\n#include <infiniband/verbs.h>\n#include <rdma/rdma_cma.h>\n\
                            #define MEMBER(type, name) (((type *)0)->name)\n";

    #[test]
    #[ignore = "needs a C compiler, libibverbs-dev and librdmacm-dev"]
    fn layouts_and_constants_match_the_system_headers() {
        let mut program = PREAMBLE.to_owned();
        for claim in super::layout_claims().into_iter().chain(super::constant_claims()) {
            program += &format!("_Static_assert({claim}, \"{claim}\");\n");
        }
        let source = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
        std::fs::write(&source, program).unwrap();
        let compiler = Command::new("cc").arg("-fsyntax-only").arg(source.path()).output().expect("no cc");
        assert!(compiler.status.success(), "{}", String::from_utf8_lossy(&compiler.stderr));
    }
}
