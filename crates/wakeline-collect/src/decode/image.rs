//! A program image.

use super::annotations::Annotations;
use super::gpu::{GpuWork, Reckoning};
use super::holders::Holders;
use super::names::command_text;
use super::ranges::Ranges;
use super::receives::Receives;
use super::thread::Thread;
use crate::clock::EpochNs;
use crate::counting::Totals;
use crate::output::Rows;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use wakeline_trace::Text;
use wakeline_trace::tables::{Origin, ProcessRow};

/// A pid within its namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pid {
    pub namespace: u32,
    pub number: u32,
}

impl Pid {
    pub fn ours(number: u32) -> Self {
        Self { namespace: wakeline_proc::own_namespace(), number }
    }
}

/// How an image came to be.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Birth {
    /// It has loaded our library, and how it was started is still to be worked out.
    #[default]
    Loaded,
    Forked,
    Spawned,
    Executed,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ending {
    /// As `waitpid` gives it.
    pub status: i32,
    pub at: EpochNs,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Image {
    pub origin: Origin,
    pub pid: Pid,
    pub opener: u32,
    pub birth: Birth,
    /// False for a program that we have seen launched and that has not written to the spool.
    pub is_recorded: bool,
    /// An image's number.
    pub parent: Option<u64>,
    pub parent_pid: u32,
    pub program: Option<OsString>,
    pub command: Text,
    pub start: Option<EpochNs>,
    /// The image that its pending `exec` is to become.
    pub successor: Option<u64>,
    pub replaced_at: Option<EpochNs>,
    /// A later image has written to the spool under its pid, so this one is surely dead.
    pub has_heir: bool,
    /// What it passed to `exit`, and what its parent was told.
    pub exit: Option<Ending>,
    pub reaped: Option<Ending>,
    /// It ran its exit handlers, in which a GPU's last records are collected.
    pub has_exited_in_order: bool,
    pub last_alive: Option<EpochNs>,
    pub gone_at: Option<EpochNs>,
    /// The census in which it was first seen; `None` once it is linked to its relatives.
    pub unlinked_since: Option<u64>,
    pub threads: HashMap<u32, Thread>,
    /// Names given to threads by other threads.
    pub thread_names: HashMap<u32, (Text, EpochNs)>,
    /// Those of the tracer. Their samples can come after they have ended.
    pub tool_threads: Vec<u32>,
    pub last_seen: EpochNs,
    pub unknown_paths: i64,
    pub has_ended_threads: bool,
    /// How many holders of each of the gate's conditions are in it.
    pub holds: [i32; 2],
    pub ranges: Ranges,
    pub annotations: Annotations,
    /// That of `MPI_COMM_WORLD`, once MPI has started.
    pub world_size: Option<u32>,
    pub receives: Receives,
    pub lock_holders: Holders,
    pub totals: Totals,
    pub gpu: Option<Box<GpuWork>>,
}

impl Image {
    /// `text` is a record's: the program's path and then its arguments.
    pub fn set_command(&mut self, text: &[u8]) {
        let mut parts = text.splitn(2, |byte| *byte == 0);
        self.program =
            parts.next().filter(|path| !path.is_empty()).map(|path| OsStr::from_bytes(path).into());
        self.command = command_text(parts.next().unwrap_or_default());
    }

    pub fn start(&self) -> EpochNs {
        self.start
            .or_else(|| self.threads.values().map(|thread| thread.start).min())
            .unwrap_or(self.last_seen)
            .min(self.last_seen())
    }

    fn last_seen(&self) -> EpochNs {
        self.threads
            .values()
            .map(|thread| thread.last_seen)
            .chain(self.start)
            .fold(self.last_seen, EpochNs::max)
    }

    /// The best that is known of when it ended; `None` while it runs.
    pub fn end(&self) -> Option<EpochNs> {
        /// An end that was found later than this after the last sign of life says nothing.
        const WATCHED_NS: i64 = 1_000_000_000;
        let last_sign = self.last_alive.unwrap_or_default().max(self.last_seen());
        let found =
            self.gone_at.map(|gone| if gone.since(last_sign) < WATCHED_NS { gone } else { last_sign });
        // A parent may leave its child unreaped for long.
        let reaped = self.reaped.map(|reaped| reaped.at.min(self.gone_at.unwrap_or(reaped.at)));
        let end = self.replaced_at.or(self.exit.map(|exit| exit.at)).or(reaped).or(found)?;
        Some(end.max(self.last_seen()))
    }

    pub fn apply_thread_names(&mut self) {
        for thread in self.threads.values_mut() {
            if let Some((name, at)) =
                self.thread_names.remove(&thread.tid).filter(|(_, at)| *at >= thread.start)
            {
                thread.rename(name, at);
            }
        }
    }

    pub fn push_gpu_rows(&self, rows: &mut Rows) -> Reckoning {
        self.gpu.as_ref().map(|gpu| gpu.push_rows(rows, &self.origin)).unwrap_or_default()
    }

    /// Pushes its own row, and those of its threads and of all that they have open.
    pub fn push_rows(&self, rows: &mut Rows, parent: Option<i64>, now: EpochNs) {
        let (origin, end) = (&self.origin, self.end());
        let status =
            self.reaped.or(self.exit).filter(|_| self.replaced_at.is_none()).map(|ending| ending.status);
        rows.push(&ProcessRow {
            origin,
            parent,
            command: &self.command,
            start_ns: self.start().0,
            end_ns: end.map(|end| end.0),
            exit_code: status
                .filter(|status| libc::WIFEXITED(*status))
                .map(|status| libc::WEXITSTATUS(status).into()),
            signal: status
                .filter(|status| libc::WIFSIGNALED(*status))
                .map(|status| libc::WTERMSIG(status).into()),
        });
        for thread in self.threads.values() {
            thread.push_rows(rows, origin, end, now);
        }
        self.lock_holders.push_rows(self.threads.values(), rows, origin, end.unwrap_or(now));
        self.receives.push_rows(rows, origin);
        self.annotations.push_rows(rows, origin, end.unwrap_or(now));
        self.ranges.push_rows(rows, origin, end.unwrap_or(now));
    }
}
