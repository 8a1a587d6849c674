//! What the collector and the server tell each other, as lines of JSON on a socket.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};
use wakeline_gpu::Reading;
use wakeline_gpu::counters::{Entry, Mode, Refusal};

/// The hidden command that runs [`super::serve`].
pub const SERVER_COMMAND: &str = "serve-gpu-counters";

/// The replies to each end with [`Reply::Done`].
#[derive(Serialize, Deserialize)]
pub enum Order {
    Survey {
        with_every_name: bool,
    },
    NameAmdCounters,
    /// Check the names, and in device mode take hold of the counters.
    Prepare {
        names: Vec<String>,
        mode: Mode,
    },
    Begin {
        spool: OsString,
        interval_ns: u64,
        monotonic_to_unix_ns: i64,
    },
    /// Report everything up to now.
    Flush,
    End,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Survey(Survey),
    /// The first AMD GPU's.
    AmdCounters {
        architecture: Option<String>,
        names: Vec<String>,
    },
    /// The user's, in a name.
    Mistake(Refusal),
    /// A diagnostic's cause.
    Unavailable(String),
    Lost(String),
    /// There is something to begin.
    Holding,
    Interval(Interval),
    Done,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub device: i64,
    /// Of the host's monotonic clock.
    pub times: Range<u64>,
    pub readings: Vec<Reading>,
}

/// What the first GPU can count.
#[derive(Default, Serialize, Deserialize)]
pub struct Survey {
    pub entries: Vec<Entry>,
    /// What a trial of its counters ran into.
    pub problem: Option<Refusal>,
}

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
