//! Lines of JSON on a socket, between the collector and a process that works for it.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

/// The other end has gone.
pub struct Closed;

pub struct Channel {
    socket: OwnedFd,
    received: Vec<u8>,
}

impl Channel {
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket, received: Vec::new() }
    }

    /// A closed socket shows at the next `receive`.
    pub fn send(&self, message: &impl Serialize) {
        let Ok(mut line) = serde_json::to_vec(message) else { return };
        line.push(b'\n');
        let mut rest = &line[..];
        while !rest.is_empty() {
            match send(&self.socket, rest, SendFlags::NOSIGNAL) {
                Ok(sent) => rest = &rest[sent..],
                Err(Errno::INTR) => {}
                Err(_) => return,
            }
        }
    }

    /// `None` if nothing came in time.
    pub fn receive<Message: DeserializeOwned>(
        &mut self,
        patience: Duration,
    ) -> Result<Option<Message>, Closed> {
        let (deadline, mut searched) = (Instant::now() + patience, 0);
        loop {
            if let Some(length) = self.received[searched..].iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.received.drain(..=searched + length).collect();
                return serde_json::from_slice(&line).map(Some).map_err(|_| Closed);
            }
            searched = self.received.len();
            let mut buffer = [0; 4096];
            match recv(&self.socket, &mut buffer, RecvFlags::DONTWAIT) {
                Ok((length @ 1.., _)) => self.received.extend(&buffer[..length]),
                Err(Errno::AGAIN | Errno::INTR) => {
                    let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(None) };
                    let left = Timespec::try_from(left).ok();
                    let _ = poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], left.as_ref());
                }
                _ => return Err(Closed),
            }
        }
    }
}
