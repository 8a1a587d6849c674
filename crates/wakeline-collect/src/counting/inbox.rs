//! The socket through which the job's threads hand over their counters.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketAddrUnix, SocketFlags,
    SocketType, accept_with, bind, listen, recvmsg, socket_with, sockopt,
};
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;
use wakeline_spool::counters::{Handover, MAX_EVENTS, SOCKET_SUFFIX};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub struct Inbox {
    listener: OwnedFd,
    /// Connected, and yet to send.
    callers: Vec<OwnedFd>,
}

pub struct Letter {
    pub thread: Handover,
    /// The process that sent it, by our own numbers.
    pub sender: u32,
    /// Fewer than were sent, if we have run out of descriptors.
    pub events: Vec<OwnedFd>,
}

impl Inbox {
    pub fn beside(spool: &Path) -> io::Result<Self> {
        let mut path = spool.as_os_str().to_owned();
        path.push(SOCKET_SUFFIX);
        let listener = socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
        bind(&listener, &SocketAddrUnix::new(&*path)?)?;
        listen(&listener, i32::MAX)?;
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

fn receive(caller: &OwnedFd) -> Result<Option<Letter>, Errno> {
    let mut text = [0; size_of::<Handover>()];
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_EVENTS))];
    let mut rights = RecvAncillaryBuffer::new(&mut room);
    let received = recvmsg(caller, &mut [IoSliceMut::new(&mut text)], &mut rights, RecvFlags::CMSG_CLOEXEC)?;
    let events = match rights.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(events)) => events.collect(),
        _ => Vec::new(),
    };
    let sender = sockopt::socket_peercred(caller)?.pid.as_raw_pid() as u32;
    // SAFETY: any bytes are one.
    let thread = unsafe { text.as_ptr().cast::<Handover>().read_unaligned() };
    Ok((received.bytes == text.len()).then_some(Letter { thread, sender, events }))
}
