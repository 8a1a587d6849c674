//! A card has one sampler. CUPTI lets a second process enable it, and fails for good, tracing included, at
//! that process's first kernel. So our processes agree among themselves, by a name in the abstract socket
//! namespace, which the kernel frees however its holder ends.

use std::collections::BTreeSet;
use std::io;

/// The cards that this process has, for the rest of its life.
#[derive(Default)]
pub struct Claims(BTreeSet<u128>);

impl Claims {
    /// False if another process has the card.
    pub fn take(&mut self, uuid: u128) -> bool {
        let is_ours = self.0.contains(&uuid) || hold_name(&format!("\0wakeline-pc-sampling-{uuid:032x}"));
        self.0.extend(is_ours.then_some(uuid));
        is_ours
    }
}

/// True also where no socket can be had.
fn hold_name(name: &str) -> bool {
    let address = [&(libc::AF_UNIX as libc::sa_family_t).to_ne_bytes(), name.as_bytes()].concat();
    // SAFETY: the length is the address's. Raw calls are not recorded as the program's.
    unsafe {
        let socket =
            libc::syscall(libc::SYS_socket, libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0);
        if socket < 0 || libc::syscall(libc::SYS_bind, socket, address.as_ptr(), address.len()) == 0 {
            return true;
        }
        let is_taken = io::Error::last_os_error().kind() == io::ErrorKind::AddrInUse;
        libc::syscall(libc::SYS_close, socket);
        !is_taken
    }
}
