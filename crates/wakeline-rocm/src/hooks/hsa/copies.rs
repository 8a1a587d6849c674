//! Asynchronous copies. Each gets a signal of ours, and HSA's thread for handlers then fires the program's.

use super::calls::Launching;
use super::table::{Arguments, hsa, is_success};
use super::{flight, inventory};
use crate::hooks::abi::*;
use crate::work::{TO_HOST, Work};
use std::sync::atomic::{AtomicBool, Ordering};
use wakeline_gpu::errno;
use wakeline_spool::GpuKind;
use wakeline_spool::plugin::{Function, Recorder};
use wakeline_spool::record::UNKNOWN;

/// Whether we have told HSA to time copies, which holds for the whole process.
static ARE_TIMED: AtomicBool = AtomicBool::new(false);

pub fn are_timed() -> bool {
    ARE_TIMED.load(Ordering::Acquire)
}

pub fn forget_timing() {
    ARE_TIMED.store(false, Ordering::Release);
}

#[derive(Clone, Copy)]
pub struct Transfer {
    /// Whether its source and its destination are on a device.
    ends: [bool; 2],
    device: Option<i64>,
    bytes: u64,
    /// Which argument is the program's signal.
    signal_place: usize,
}

pub struct Running {
    copy: Transfer,
    theirs: u64,
    correlation: i64,
}

impl Transfer {
    /// For `hsa_amd_memory_async_copy` and its like.
    pub fn of_line(&[_, to, _, from, bytes, ..]: &Arguments) -> Self {
        let [from, to] = [from, to].map(inventory::device_of);
        Self { ends: [from.is_some(), to.is_some()], device: from.or(to), bytes, signal_place: 7 }
    }

    /// They must be those of `hsa_amd_memory_async_copy_rect`.
    pub unsafe fn of_box(&[_, _, _, _, range, agent, direction, ..]: &Arguments) -> Self {
        // SAFETY: it is null, or a width in bytes, a height and a depth.
        let range = unsafe { (range as *const [u32; 3]).as_ref() }.unwrap_or(&[0; 3]);
        let bytes = range.iter().fold(1_u64, |bytes, side| bytes.saturating_mul((*side).into()));
        let ends = [hsaDeviceToHost, hsaHostToDevice]
            .map(|one| [one, hsaDeviceToDevice].contains(&(direction as u32)));
        Self { ends, device: inventory::device_of(agent), bytes, signal_place: 9 }
    }

    pub fn submit(
        self,
        recorder: &Recorder,
        function: &'static Function,
        mut arguments: Arguments,
        pass_on: impl Fn(&Arguments) -> u64,
    ) -> u64 {
        let theirs = arguments[self.signal_place];
        flight::lock().forget_times(theirs);
        let Some(launching) = Launching::begin(recorder, function) else { return pass_on(&arguments) };
        // HSA never fires the signal of an empty copy, and refuses a copy without one.
        let ours = (self.bytes != 0 && theirs != 0).then(|| flight::new_signal(0)).flatten();
        if let Some(ours) = ours {
            if !are_timed() {
                // SAFETY: it takes a flag.
                unsafe { hsa!(hsa_amd_profiling_async_copy_enable(true)) };
                ARE_TIMED.store(true, Ordering::Release);
                flight::watch();
            }
            arguments[self.signal_place] = ours;
        }
        let result = pass_on(&arguments);
        match ours {
            Some(ours) if is_success(result) => {
                Running { copy: self, theirs, correlation: launching.correlation }.finish_after(ours)
            }
            // SAFETY: it is ours, and unused.
            Some(ours) => _ = unsafe { hsa!(hsa_signal_destroy(ours)) },
            None => {}
        }
        let bytes = if is_success(result) { self.bytes as i64 } else { UNKNOWN };
        launching.end(recorder, ours.is_some() && is_success(result), bytes);
        result
    }
}

impl Running {
    fn finish_after(self, ours: u64) {
        flight::lock().copies.insert(ours, self);
        // SAFETY: the signal is ours, and the handler has the type that HSA expects.
        unsafe {
            let handler = on_end as *const ();
            if !is_success(hsa!(hsa_amd_signal_async_handler(
                ours,
                HSA_SIGNAL_CONDITION_LT,
                1,
                handler,
                ours
            ))) {
                // The program's signal must fire, even if that makes this call wait.
                let mut value = 1;
                while value > 0 {
                    value =
                        hsa!(hsa_signal_wait_scacquire(ours, HSA_SIGNAL_CONDITION_LT, 1, u64::MAX, 0)) as i64;
                }
                on_end(value, ours);
            }
        }
    }
}

/// Gives false, to be called no more.
extern "C" fn on_end(value: i64, ours: u64) -> bool {
    let _errno = errno::Preserved::new();
    let mut flight = flight::lock();
    let Some(Running { copy, theirs, correlation }) = flight.copies.remove(&ours) else { return false };
    let mut times = [0_u64; 2];
    // SAFETY: the signal is ours, and the answer is a start and an end.
    unsafe { hsa!(hsa_amd_profiling_get_async_copy_time(ours, &raw mut times)) };
    let name: &[u8] = match copy.ends {
        [false, false] => b"host to host",
        [false, true] => b"host to device",
        [true, false] => TO_HOST,
        [true, true] => b"device to device",
    };
    let (device, bytes) = (copy.device.unwrap_or(UNKNOWN), copy.bytes as i64);
    Work { kind: GpuKind::Copy, name, times, device, queue: UNKNOWN, correlation, bytes }.record(|_, _| {});
    flight.keep_times(theirs, times);
    // SAFETY: the program must keep its signal until it has fired. A value below zero tells of an error.
    unsafe {
        hsa!(hsa_signal_subtract_screlease(theirs, 1_i64.wrapping_sub(value)));
        hsa!(hsa_signal_destroy(ours));
    }
    false
}
