//! The collector's end. It needs no thread, and so outlives a fork into the background.

use super::protocol::{Order, Reply, SERVER_COMMAND, Survey};
use crate::channel::{Channel, Closed};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use wakeline_amd::counters::Warnings;
use wakeline_gpu::counters::Refusal;

/// Waking the GPUs of a large host takes tens of seconds.
const PATIENCE_AT_START: Duration = Duration::from_secs(120);
const PATIENCE_AT_END: Duration = Duration::from_secs(10);
const PATIENCE_WITH_FLUSH: Duration = Duration::from_secs(1);

/// The server ends by itself once every copy of this is gone. A fork has one, so dropping does not kill it.
pub struct Link {
    /// `None` once it has ended.
    server: Option<Child>,
    channel: Channel,
    unanswered: usize,
    replies: Vec<Reply>,
}

impl Link {
    /// Before any `perf_event` is opened for the job to inherit.
    pub fn start() -> Result<Self, Refusal> {
        let start = || -> io::Result<Self> {
            let (ours, theirs) = UnixStream::pair()?;
            let server = Command::new("/proc/self/exe")
                .arg0("wakeline")
                .arg(SERVER_COMMAND)
                // An enclosing recording would take CUPTI or rocprofiler-sdk.
                .env_remove("CUDA_INJECTION64_PATH")
                .env_remove("HSA_TOOLS_LIB")
                .env_remove("ROCP_TOOL_LIBRARIES")
                .envs([Warnings::ENVIRONMENT])
                .stdin(OwnedFd::from(theirs))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                // Out of reach of the terminal's keys.
                .process_group(0)
                .spawn()?;
            let channel = Channel::new(ours.into());
            Ok(Self { server: Some(server), channel, unanswered: 0, replies: Vec::new() })
        };
        start().map_err(|error| {
            Refusal::new(
                format!("no process can be started to read them ({error})"),
                "check `ulimit -u` and /proc",
            )
        })
    }

    /// Waits until it is carried out. The replies are kept for [`Self::take`].
    pub fn order(&mut self, order: &Order) {
        let patience = match order {
            Order::Flush => PATIENCE_WITH_FLUSH,
            Order::End => PATIENCE_AT_END,
            _ => PATIENCE_AT_START,
        };
        self.channel.send(order);
        self.unanswered += 1;
        let deadline = Instant::now() + patience;
        while self.unanswered > 0 && self.hear(deadline.saturating_duration_since(Instant::now())) {}
        if self.unanswered > 0 && self.server.is_some() && !matches!(order, Order::Flush) {
            self.replies.push(Reply::Lost("The process that reads GPU counters stopped answering".into()));
            self.end_server();
        }
    }

    pub fn take(&mut self) -> Vec<Reply> {
        while self.hear(Duration::ZERO) {}
        std::mem::take(&mut self.replies)
    }

    /// Says whether anything came.
    fn hear(&mut self, patience: Duration) -> bool {
        let Some(server) = &mut self.server else { return false };
        match self.channel.receive(patience) {
            Ok(Some(Reply::Done)) => self.unanswered = self.unanswered.saturating_sub(1),
            Ok(Some(reply)) => self.replies.push(reply),
            Ok(None) => return false,
            Err(Closed) => {
                let _ = server.try_wait();
                self.server = None;
                self.replies.push(Reply::Lost("The process that reads GPU counters died".into()));
            }
        }
        true
    }

    /// Gives the counters back at once.
    pub fn end_server(&mut self) {
        // The pid is surely still the server's only while its socket is open.
        while self.hear(Duration::ZERO) {}
        if let Some(mut server) = self.server.take() {
            let _ = server.kill();
            // A process that is stuck in a driver cannot be waited for.
            let _ = self.channel.receive::<Reply>(PATIENCE_WITH_FLUSH).map_err(|Closed| server.wait());
        }
    }
}

/// Tries the first GPU's counters. The portable names are always among the entries, if it has them.
pub fn survey(with_every_name: bool) -> Survey {
    let ask = || {
        let mut link = Link::start()?;
        link.order(&Order::Survey { with_every_name });
        link.end_server();
        match link.take().into_iter().next() {
            Some(Reply::Survey(survey)) => Ok(survey),
            _ => Err(Refusal::new(
                "the GPU's libraries crashed or hung",
                "check `nvidia-smi` or `amd-smi`, and `dmesg`",
            )),
        }
    };
    ask().unwrap_or_else(|problem| Survey { entries: Vec::new(), problem: Some(problem) })
}
