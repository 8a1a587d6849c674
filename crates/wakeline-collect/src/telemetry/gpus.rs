//! Reading the GPUs, in a process of its own.
//!
//! A vendor's library can take seconds to start, to answer and to let go of its devices, and does not
//! survive a fork. A thread that used it would hold up the launcher's exit, and its move to the background.
//! The collector asks over a socket, and takes the answer in a later pass.

use super::{Openings, Pace};
use crate::channel::Channel;
use crate::clock::{Clock, EpochNs, monotonic_ns, own_cpu_ns};
use crate::launch::close_all_but;
use rustix::event::{PollFd, PollFlags, poll};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use wakeline_counters::telemetry::{Gpus, Kind, Reading};
use wakeline_settings::Settings;
use wakeline_spool::MonotonicNs;

/// The end of a job waits this long for a last reading, unless the one before took longer.
const PATIENCE: Duration = Duration::from_millis(30);
/// Reading one card's energy takes some 3 ms.
const THRIFT: i64 = 10;

/// The devices on which the job has been seen to run work, a bit each.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct UsedGpus(u64);

impl UsedGpus {
    pub fn note(&mut self, device: i64) {
        if (0..u64::BITS.into()).contains(&device) {
            self.0 |= 1 << device;
        }
    }
}

/// One device's readings. Times are the monotonic clock's.
#[derive(Serialize, Deserialize)]
pub struct Look {
    pub device: u32,
    /// The end of the look before, from which the counts run.
    since: Option<u64>,
    times: Range<u64>,
    cpu_ns: i64,
    readings: Vec<Reading>,
}

pub struct GpuPoller {
    channel: Channel,
    answer: Vec<Look>,
    pace: Pace,
    is_waiting: bool,
    is_prompt: bool,
}

impl GpuPoller {
    /// Must be called with one thread, and with signals blocked.
    pub fn start(settings: &Settings) -> Option<Self> {
        Gpus::has_library().then_some(())?;
        let (ours, theirs) = UnixStream::pair().ok()?;
        // SAFETY: we have one thread.
        if unsafe { libc::fork() } == 0 {
            isolate(theirs.as_raw_fd());
            let _ = std::panic::catch_unwind(|| serve(theirs));
            // SAFETY: ends this fork without the launcher's clean-up.
            unsafe { libc::_exit(0) }
        }
        let (channel, pace) = (Channel::new(ours.into()), Pace::new(settings, EpochNs(0)));
        Some(Self { channel, answer: Vec::new(), pace, is_waiting: false, is_prompt: false })
    }

    pub fn ask_if_due(&mut self, now: EpochNs, openings: &Openings, used: UsedGpus) {
        if !self.is_waiting && self.pace.is_due(now, openings) {
            self.pace.read_at = now;
            self.ask(used);
        }
    }

    /// Afterwards, `hear` has the last answer that is worth waiting for.
    pub fn wait_for_last(&mut self, used: UsedGpus) {
        if self.is_prompt {
            self.ask(used);
            self.receive(PATIENCE);
        }
    }

    /// If the other side has gone, no answer comes and nothing more is asked.
    fn ask(&mut self, used: UsedGpus) {
        if !std::mem::replace(&mut self.is_waiting, true) {
            self.channel.send(&used);
        }
    }

    /// The answer, if it has come. It never waits.
    pub fn hear(&mut self) -> Vec<Look> {
        self.receive(Duration::ZERO);
        std::mem::take(&mut self.answer)
    }

    fn receive(&mut self, patience: Duration) {
        if self.is_waiting
            && let Ok(Some(looks)) = self.channel.receive::<Vec<Look>>(patience)
        {
            let took_ns = looks.iter().map(|look| look.times.end - look.times.start).sum();
            (self.is_waiting, self.is_prompt) = (false, Duration::from_nanos(took_ns) < PATIENCE);
            self.pace.note_cost(self.pace.read_at, looks.iter().map(|look| look.cpu_ns).sum(), THRIFT);
            self.answer = looks;
        }
    }
}

impl Look {
    /// The part for which the gate was open.
    pub fn within(self, openings: &Openings, clock: &Clock) -> Option<(Range<EpochNs>, Vec<Reading>)> {
        let Self { since, times, mut readings, .. } = self;
        let from = |start| clock.at_monotonic(MonotonicNs(start))..clock.at_monotonic(MonotonicNs(times.end));
        if let Some(whole) = since.map(from).filter(|whole| openings.cover(whole)) {
            return Some((whole, readings));
        }
        readings.retain(|reading| reading.metric.kind() == Kind::Level);
        Some((from(times.start), readings)).filter(|(times, _)| openings.cover(times))
    }
}

/// Lets go of all that the launcher's caller or a later collector might wait for, and stays out of the trace.
fn isolate(socket: RawFd) {
    let _ = rustix::process::setsid();
    let _ = rustix::thread::set_name(c"wakeline-gpus");
    // SAFETY: this process has one thread, and never returns to the descriptors' owners.
    unsafe {
        close_all_but(|fd| fd == socket);
        for loader in ["LD_PRELOAD", "CUDA_INJECTION64_PATH", "HSA_TOOLS_LIB", "ROCP_TOOL_LIBRARIES"] {
            std::env::remove_var(loader);
        }
        // amd-smi's locks are otherwise the whole host's, and this process may end while it holds one.
        std::env::set_var("RSMI_MUTEX_THREAD_ONLY", "1");
    }
    // Or a device would get the number of a standard stream.
    for _ in 0..3 {
        let _ = File::options().read(true).write(true).open("/dev/null").map(File::into_raw_fd);
    }
}

fn serve(socket: UnixStream) -> Option<()> {
    let mut channel = Channel::new(socket.try_clone().ok()?.into());
    let _ = std::thread::Builder::new().spawn(move || {
        while poll(&mut [PollFd::new(&socket, PollFlags::RDHUP)], None).is_err() {}
        // SAFETY: the collector has gone, and the other thread may be stuck in the library.
        unsafe { libc::_exit(0) }
    });
    let mut gpus = Gpus::start().ok()?;
    let mut devices = BTreeSet::from_iter(gpus.visible());
    let mut ends = HashMap::new();
    loop {
        let Some(UsedGpus(used)) = channel.receive(Duration::from_secs(3600)).ok()? else { continue };
        devices.extend((0..u64::BITS).filter(|device| used >> device & 1 == 1));
        let look = |&device: &u32| {
            let (start, cpu_before) = (monotonic_ns(), own_cpu_ns());
            let readings = gpus.read(device);
            let (end, cpu_ns) = (monotonic_ns(), own_cpu_ns() - cpu_before);
            Look { device, since: ends.insert(device, end), times: start..end, cpu_ns, readings }
        };
        channel.send(&devices.iter().map(look).collect::<Vec<_>>());
    }
}
