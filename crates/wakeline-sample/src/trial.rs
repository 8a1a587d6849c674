//! Trying each of the sampler's means, for `wakeline doctor`.

use crate::perf::Perf;
use crate::polling::try_stopping;
use crate::unwind::Memory;
use std::io;
use wakeline_proc::Task;

pub struct Trial {
    /// Whether the kernel can be sampled too, and the size of a CPU's ring.
    pub perf: io::Result<(bool, usize)>,
    pub reads_registers: bool,
    pub reads_memory: bool,
    pub stops_threads: bool,
}

/// Must be called with one thread. It tries them on a child, as a job is one.
pub fn trial(rate_hz: u32) -> io::Result<Trial> {
    static KNOWN: u64 = u64::from_le_bytes(*b"wakeline");
    // SAFETY: the child only waits to be killed.
    let child = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => loop {
            std::thread::park();
        },
        child => child,
    };
    let pid = child as u32;
    let perf = Perf::open(
        1_000_000_000 / u64::from(rate_hz.max(1)),
        None,
        crate::Room { may_move: true, samplers: 1 },
    );
    let trial = Trial {
        perf: perf.map(|perf| (perf.samples_kernel, perf.ring_bytes)),
        reads_registers: Task::process(pid).read_line("syscall").is_ok(),
        reads_memory: Memory::new(pid, 0, &[]).word(&raw const KNOWN as u64) == Some(KNOWN),
        stops_threads: try_stopping(pid).is_ok(),
    };
    // SAFETY: it is our child, and has not been reaped.
    unsafe {
        libc::kill(child, libc::SIGKILL);
        let mut status = 0;
        while libc::waitpid(child, &mut status, 0) == child && libc::WIFSTOPPED(status) {}
    }
    Ok(trial)
}
