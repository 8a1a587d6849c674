//! The collector's end of one tool. While the job runs it never waits, and it needs no thread.

use super::{Checked, Note, Reply, TOOL_COMMAND};
use crate::channel::{Channel, Closed};
use crate::diagnostics::Diagnostic;
use anyhow::{Result, anyhow};
use bytes::{Buf, Bytes};
use rustix::net::{SendFlags, send};
use std::collections::VecDeque;
use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use wakeline_trace::Table;

/// A cold network file system is slow to load from.
const PATIENCE_AT_START: Duration = Duration::from_secs(60);
/// Of Parquet that waits for a tool. Several tools share the same bytes.
const MAX_BACKLOG_BYTES: usize = 64 << 20;

/// The process ends by itself once every copy of this is gone. A fork has one, so dropping does not kill it.
pub struct Link {
    pub path: PathBuf,
    server: Child,
    socket: UnixStream,
    replies: Channel,
    backlog: VecDeque<Bytes>,
    /// All of them until the tool has said.
    wanted: Vec<Table>,
    /// For each table, the rows that were made and that the tool has not taken.
    owed: Vec<u64>,
    is_closing: bool,
    has_finished: bool,
    failure: Option<String>,
    last_heard: Instant,
}

impl Link {
    pub(super) fn open(library: &Path) -> Result<(Self, Checked)> {
        let refusal = |cause: &str| anyhow!("cannot use the tool {}: {cause}", library.display());
        let mut link = Self::spawn(library)
            .map_err(|error| refusal(&format!("{error}\nhint: check `ulimit -u` and /proc")))?;
        let cause = match link.replies.receive(PATIENCE_AT_START) {
            Ok(Some(Reply::Checked(checked))) => {
                link.path = checked.path.clone().into();
                return Ok((link, checked));
            }
            Ok(Some(Reply::Refused(cause))) => return Err(refusal(&cause)),
            Ok(_) => {
                let _ = link.server.kill();
                "hung".into()
            }
            Err(Closed) => link.ending(),
        };
        Err(refusal(&format!(
            "it {cause} while it was loaded\nhint: check its constructors and its wakeline_tool_configure"
        )))
    }

    fn spawn(library: &Path) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let server = Command::new("/proc/self/exe")
            .arg0("wakeline")
            .args([TOOL_COMMAND, "--"])
            .arg(library)
            .stdin(OwnedFd::from(theirs))
            // Standard output is the program's.
            .stdout(io::stderr())
            // Out of reach of the terminal's keys.
            .process_group(0)
            .spawn()?;
        Ok(Self {
            path: library.into(),
            server,
            replies: Channel::new(socket.try_clone()?.into()),
            socket,
            backlog: VecDeque::new(),
            wanted: Table::ALL.to_vec(),
            owed: vec![0; Table::ALL.len()],
            is_closing: false,
            has_finished: false,
            failure: None,
            last_heard: Instant::now(),
        })
    }

    pub fn feed(&mut self, table: Table, rows: usize, parquet: &Bytes) {
        self.owed[table as usize] += rows as u64;
        let waiting: usize = self.backlog.iter().map(Bytes::len).sum();
        if self.wanted.contains(&table) && waiting < MAX_BACKLOG_BYTES {
            let head = [&[table as u8][..], &(parquet.len() as u64).to_le_bytes()].concat();
            self.backlog.extend([head.into(), parquet.clone()]);
            self.send();
        }
    }

    /// A closed socket shows when it is next read.
    fn send(&mut self) {
        while let Some(bytes) = self.backlog.front_mut() {
            let Ok(sent) = send(&self.socket, bytes, SendFlags::NOSIGNAL | SendFlags::DONTWAIT) else {
                return;
            };
            bytes.advance(sent);
            if bytes.is_empty() {
                self.backlog.pop_front();
            }
        }
        if self.is_closing {
            let _ = self.socket.shutdown(Shutdown::Write);
        }
    }

    /// Says whether the process is still there.
    pub fn attend(&mut self, notes: &mut Vec<Note>) -> bool {
        self.send();
        loop {
            match self.replies.receive(Duration::ZERO) {
                Ok(None) => return true,
                Ok(Some(Reply::Started(tables))) => self.wanted = tables,
                Ok(Some(Reply::Took(table, rows))) => {
                    self.owed[table as usize] = self.owed[table as usize].saturating_sub(rows)
                }
                Ok(Some(Reply::Failed(cause))) => self.failure = Some(cause),
                Ok(Some(_)) => self.has_finished = true,
                Err(Closed) => break,
            }
            self.last_heard = Instant::now();
        }
        let ending = self.ending();
        match self.failure.take().or((!self.has_finished).then_some(ending)) {
            Some(cause) => notes.push(self.failed(&cause)),
            None => notes.extend(self.losses()),
        }
        false
    }

    /// No more rows will come.
    pub fn close(&mut self) {
        (self.is_closing, self.last_heard) = (true, Instant::now());
    }

    pub fn silence(&self) -> Duration {
        self.last_heard.elapsed()
    }

    /// Only just after [`Self::attend`]: the pid is surely still the tool's only while its socket is open.
    pub fn give_up(mut self, notes: &mut Vec<Note>) {
        let _ = self.server.kill();
        notes.push(self.failed("did not finish in time and was killed"));
        notes.extend(self.losses());
    }

    fn failed(&self, cause: &str) -> Note {
        (
            Diagnostic::ToolFailed,
            Some(1),
            format!("The tool {} {cause} in the collector", self.path.display()),
        )
    }

    fn losses(&self) -> Option<Note> {
        let rows: u64 = self.wanted.iter().map(|table| self.owed[*table as usize]).sum();
        let cause = format!("The tool {} was too slow to get all rows", self.path.display());
        (rows > 0).then_some((Diagnostic::ToolRecordsLost, Some(rows), cause))
    }

    /// Once its socket has closed, which comes just before its status. A fork of the collector gets no status.
    fn ending(&mut self) -> String {
        for _ in 0..100 {
            match self.server.try_wait() {
                Ok(Some(status)) => return format!("ended ({status})"),
                Ok(None) => std::thread::sleep(Duration::from_millis(1)),
                Err(_) => break,
            }
        }
        "ended".into()
    }
}
