//! The seccomp filter, which forbids the system calls that lead out of the namespaces.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpOp::{MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// The bits of a socket's type that are no flags.
const SOCKET_TYPE_MASK: u64 = 0xf;
/// On x86-64, each system call has a second number with this bit set.
const X32_BIT: i64 = 0x4000_0000;

/// Returns the filter in the form in which bubblewrap reads it.
pub(super) fn compile() -> Result<Vec<u8>, String> {
    let program = program().map_err(|error| format!("its seccomp filter: {error}"))?;
    let mut bytes = Vec::new();
    for instruction in program {
        bytes.extend(instruction.code.to_ne_bytes());
        bytes.extend([instruction.jt, instruction.jf]);
        bytes.extend(instruction.k.to_ne_bytes());
    }
    Ok(bytes)
}

fn program() -> Result<BpfProgram, BackendError> {
    // These families end at the network namespace. A Unix socket or a vsock does not.
    let other_family = SeccompRule::new(vec![
        argument(0, Ne, libc::AF_INET)?,
        argument(0, Ne, libc::AF_INET6)?,
        argument(0, Ne, libc::AF_NETLINK)?,
    ])?;
    // Programs talk to their children through pairs of sockets, but one for datagrams can be
    // pointed at any address.
    let of_type = |kind| SeccompRule::new(vec![argument(1, MaskedEq(SOCKET_TYPE_MASK), kind)?]);
    let for_datagrams = vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?];

    let always = Vec::new();
    let forbidden = [
        (libc::SYS_socket, vec![other_family]),
        (libc::SYS_socketpair, for_datagrams),
        // A ring can open sockets without a system call.
        (libc::SYS_io_uring_setup, always.clone()),
        // The kernel's keyrings hold the user's secrets.
        (libc::SYS_add_key, always.clone()),
        (libc::SYS_keyctl, always.clone()),
        (libc::SYS_request_key, always),
    ];
    let mut rules = BTreeMap::new();
    for (call, conditions) in forbidden {
        rules.insert(call | X32_BIT, Vec::new());
        rules.insert(call, conditions);
    }

    let refuse = SeccompAction::Errno(libc::EPERM.unsigned_abs());
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, SeccompAction::Allow, refuse, architecture)?.try_into()
}

fn argument(
    index: u8,
    compare: SeccompCmpOp,
    value: i32,
) -> Result<SeccompCondition, BackendError> {
    let value = value.unsigned_abs().into();
    SeccompCondition::new(index, SeccompCmpArgLen::Dword, compare, value)
}
