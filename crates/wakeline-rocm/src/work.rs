//! Records a kernel, a copy or a fill, however we heard of it.

use crate::hip::streams;
use wakeline_gpu::label::Label;
use wakeline_gpu::{launches, os, spool};
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::{Gpu, UNKNOWN};
use wakeline_spool::{Channel, GpuKind, MonotonicNs, Ticks, Trouble};

pub const TO_HOST: &[u8] = b"device to host";

pub struct Work<'a> {
    pub kind: GpuKind,
    pub name: &'a [u8],
    /// Nanoseconds of HSA's system clock.
    pub times: [u64; 2],
    /// As `wakeline list devices` numbers it.
    pub device: i64,
    pub queue: i64,
    pub correlation: i64,
    pub bytes: i64,
}

/// In blocks and threads, as a HIP launch has them.
#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_memory: u64,
}

impl Shape {
    /// HSA counts a grid in threads.
    pub fn of_threads(threads: [u32; 3], block: [u32; 3], shared_memory: u64) -> Self {
        let grid = std::array::from_fn(|axis| threads[axis].div_ceil(block[axis].max(1)));
        Self { grid, block, shared_memory }
    }

    pub fn describe(&self, label: &mut Label) {
        for (key, [x, y, z]) in [("grid", self.grid), ("block", self.block)] {
            label.argument(key, format_args!("[{x},{y},{z}]"));
        }
        label.argument("shared_memory", self.shared_memory);
    }
}

impl Work<'_> {
    /// Call once the work is over. `describe` adds its arguments, and is given the shape that its launch named.
    pub fn record(&self, describe: impl FnOnce(&mut Label, Option<Shape>)) {
        let Some(recorder) = crate::recorder() else { return };
        let details = streams::lock().work_has_come(self.correlation);
        let launches = launches::lock();
        let launch = launches.find(self.correlation);
        // Under the lock, so that a sync which is not yet noted ends later than this.
        let mut observed = (recorder.now)();
        if let Some((mut launch, queues)) = launch.zip(details.and_then(|details| details.queues)) {
            // A copy within the device may outlast even a call that blocks.
            launch.is_blocking &= self.name == TO_HOST;
            observed = launches.observed(&launch, queues, observed);
        }
        drop(launches);

        if !launch.map_or_else(|| (recorder.records)(Channel::Gpu), |launch| launch.is_wanted) {
            return;
        }
        let [start, end] = self.times;
        if start == 0 || end < start {
            return spool::notice(Trouble::GpuRecordsLost, 1, "The runtime could not time some work");
        }
        let suspended_ns = suspended_ns();
        let [start, end] = [start, end].map(|time| MonotonicNs(time.saturating_sub(suspended_ns)));
        let (tid, launched) = launch.map_or((0, Ticks(0)), |launch| (launch.tid, launch.began));
        let &Self { kind, device, queue: stream, correlation, bytes, .. } = self;
        // HIP reports none for a copy that it makes with a kernel.
        let named = details.and_then(|details| details.bytes).map_or(UNKNOWN, |bytes| bytes as i64);
        let bytes = if bytes == 0 { named } else { bytes };
        let correlation = if correlation == 0 { UNKNOWN } else { correlation };
        let work = Gpu { kind, tid, start, end, device, stream, correlation, bytes, launched, observed };
        let mut text = Vec::with_capacity(256);
        // The symbol of a kernel's descriptor has this suffix.
        let mut label = Label::new(&mut text, self.name.strip_suffix(b".kd").unwrap_or(self.name));
        describe(&mut label, details.and_then(|details| details.shape));
        recorder.append(&work, label.finish(), Loss::Event);
    }
}

/// HSA's clock is the one that goes on while the host is suspended.
pub fn suspended_ns() -> u64 {
    // In this order, a host that was never suspended gives zero.
    let since_boot = os::clock_ns(libc::CLOCK_BOOTTIME);
    since_boot.saturating_sub(os::monotonic_ns())
}
