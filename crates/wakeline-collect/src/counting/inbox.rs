//! The socket through which the job's threads hand over their counters.

use super::groups::Groups;
use crate::clock::monotonic_ns;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags, open, unlink};
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType, accept_with, bind, connect,
    listen, recvmsg, sendmsg, socket_with,
};
use rustix::process::{Resource, getrlimit};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::time::Duration;
use wakeline_spool::counters::{Event, Handover, MAX_EVENTS, SOCKET_SUFFIX, occasion};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub struct Inbox {
    listener: OwnedFd,
    /// Connected, and yet to send.
    callers: Vec<OwnedFd>,
}

pub struct Letter {
    pub thread: Handover,
    /// The process that sent it, by our own numbers. Zero if our pid namespace does not hold it.
    pub sender: u32,
    /// Fewer than were sent, if we have run out of descriptors.
    pub events: Vec<OwnedFd>,
}

/// An address holds only 107 bytes, so this one names the folder by a descriptor, which must outlive its use.
fn address_beside(spool: &Path) -> io::Result<(OwnedFd, SocketAddrUnix)> {
    let (folder, name) = spool.parent().zip(spool.file_name()).ok_or(Errno::INVAL)?;
    let folder = open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let path = format!("/proc/self/fd/{}/{}{SOCKET_SUFFIX}", folder.as_raw_fd(), name.display());
    Ok((folder, SocketAddrUnix::new(path)?))
}

impl Inbox {
    /// Each caller sends that many `events`.
    pub fn beside(spool: &Path, events: usize) -> io::Result<Self> {
        let (_folder, address) = address_beside(spool)?;
        // That of a collector that has died.
        let _ = address.path().as_deref().map(unlink);
        let listener = socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
        bind(&listener, &address)?;
        // Descriptors on their way count against the limit of any that the job sends itself.
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        listen(&listener, (limit / 4 / events.max(1) as u64).min(i32::MAX as u64) as i32)?;
        Ok(Self { listener, callers: Vec::new() })
    }

    pub fn wait(&self, patience: Duration) {
        let sockets = [&self.listener].into_iter().chain(&self.callers);
        let mut watched: Vec<_> = sockets.map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
        let _ = poll(&mut watched, Timespec::try_from(patience).ok().as_ref());
    }

    pub fn take(&mut self) -> Vec<Letter> {
        self.callers.extend(std::iter::from_fn(|| accept_with(&self.listener, FLAGS).ok()));
        let mut letters = Vec::new();
        self.callers
            .retain(|caller| receive(caller).map(|letter| letters.extend(letter)) == Err(Errno::AGAIN));
        letters
    }
}

/// For the command, just before its `exec`: it may be static, and else its loading is counted too.
pub fn hand_over_own(spool: &Path, events: &[Event]) -> io::Result<()> {
    let (pid, namespace) = (std::process::id(), wakeline_proc::own_namespace());
    let socket = socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
    let (_folder, address) = address_beside(spool)?;
    connect(&socket, &address)?;
    let thread =
        Handover { monotonic_ns: monotonic_ns(), namespace, pid, tid: pid, occasion: occasion::SPAWNED };
    // SAFETY: it has no padding.
    let text: [u8; size_of::<Handover>()] = unsafe { std::mem::transmute(thread) };
    let groups = Groups::open(events, pid)?;
    let fds: Vec<_> = groups.0.iter().map(AsFd::as_fd).collect();
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_EVENTS))];
    let mut rights = SendAncillaryBuffer::new(&mut room);
    rights.push(SendAncillaryMessage::ScmRights(&fds));
    Ok(sendmsg(&socket, &[IoSlice::new(&text)], &mut rights, SendFlags::NOSIGNAL).map(drop)?)
}

fn receive(caller: &OwnedFd) -> Result<Option<Letter>, Errno> {
    let mut text = [0; size_of::<Handover>()];
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_EVENTS))];
    let mut rights = RecvAncillaryBuffer::new(&mut room);
    let received = recvmsg(caller, &mut [IoSliceMut::new(&mut text)], &mut rights, RecvFlags::CMSG_CLOEXEC)?;
    let events = match rights.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(events)) => events.collect(),
        _ => Vec::new(),
    };
    // SAFETY: any bytes are one.
    let thread = unsafe { text.as_ptr().cast::<Handover>().read_unaligned() };
    Ok((received.bytes == text.len()).then_some(Letter { thread, sender: pid_behind(caller), events }))
}

/// It may be zero, which rustix's `UCred` cannot hold.
fn pid_behind(caller: &OwnedFd) -> u32 {
    let (mut peer, mut length) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as _);
    // SAFETY: the length is that of `peer`, which is what this option writes.
    unsafe {
        libc::getsockopt(
            caller.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut length,
        )
    };
    peer.pid as u32
}
