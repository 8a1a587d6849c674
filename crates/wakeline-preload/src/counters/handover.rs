//! Sending descriptors to the collector, without waiting for it.

use crate::environment;
use crate::memory::TextBuffer;
use crate::sys::{self, syscall};
use wakeline_spool::counters::{Handover, MAX_EVENTS, SOCKET_SUFFIX};

#[repr(C)]
struct Rights {
    head: libc::cmsghdr,
    fds: [i32; MAX_EVENTS],
}

pub fn send(message: &Handover, fds: &[i32]) -> Result<(), i32> {
    let cmsg_len = size_of::<libc::cmsghdr>() + size_of_val(fds);
    let head = libc::cmsghdr { cmsg_len, cmsg_level: libc::SOL_SOCKET, cmsg_type: libc::SCM_RIGHTS };
    let mut rights = Rights { head, fds: [0; MAX_EVENTS] };
    rights.fds.iter_mut().zip(fds).for_each(|(place, fd)| *place = *fd);
    let mut text =
        libc::iovec { iov_base: (&raw const *message).cast_mut().cast(), iov_len: size_of::<Handover>() };
    // SAFETY: the kernel only reads these, each within the length that goes with it.
    unsafe {
        let mut letter: libc::msghdr = core::mem::zeroed();
        (letter.msg_iov, letter.msg_iovlen) = (&raw mut text, 1);
        (letter.msg_control, letter.msg_controllen) = ((&raw mut rights).cast(), cmsg_len);
        let kind = libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
        let socket = syscall!(SYS_socket, libc::AF_UNIX, kind, 0)?;
        let sent = connect(socket)
            .and_then(|_| syscall!(SYS_sendmsg, socket, &raw const letter, libc::MSG_NOSIGNAL));
        sys::close(socket as i32);
        sent.map(drop)
    }
}

fn connect(socket: usize) -> Result<usize, i32> {
    let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; 108] };
    let (spool, room) = (environment::spool_path().to_bytes(), address.sun_path.len() - 1);
    // SAFETY: the text keeps a zero at the address's end, and the kernel only reads that.
    unsafe {
        let mut text = TextBuffer::new(address.sun_path.as_mut_ptr().cast(), room);
        let by_descriptor =
            (spool.len() + SOCKET_SUFFIX.len() > room).then(|| open_socket(spool)).transpose()?;
        if let Some(fd) = by_descriptor {
            text.push(b"/proc/thread-self/fd/");
            text.push_number(fd);
        } else {
            [spool, SOCKET_SUFFIX.as_bytes()].iter().for_each(|part| text.push(part));
        }
        let connected = syscall!(SYS_connect, socket, &raw const address, size_of_val(&address));
        by_descriptor.inspect(|fd| sys::close(*fd as i32));
        connected
    }
}

/// For a path that is too long for an address. Out of line, to spare other threads' stacks.
#[inline(never)]
fn open_socket(spool: &[u8]) -> Result<usize, i32> {
    let mut path = [0; libc::PATH_MAX as usize];
    // SAFETY: the text keeps a zero at the array's end.
    unsafe {
        let mut text = TextBuffer::new(path.as_mut_ptr(), path.len() - 1);
        [spool, SOCKET_SUFFIX.as_bytes()].iter().for_each(|part| text.push(part));
        syscall!(SYS_openat, libc::AT_FDCWD, path.as_ptr(), libc::O_PATH | libc::O_CLOEXEC)
    }
}
