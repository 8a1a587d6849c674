//! Adds samples up by device, kernel, line and stall reason, and writes them to the spool.

use crate::sdk::lines::{self, Line};
use crate::sdk::{calls, code, device_of};
use std::collections::BTreeMap;
use std::mem;
use std::sync::Mutex;
use wakeline_amd::sdk::abi::*;
use wakeline_amd::sdk::services_abi::*;
use wakeline_amd::sdk::{list, payload};
use wakeline_gpu::{errno, launches, spool};
use wakeline_spool::record::{GpuSample, UNKNOWN};
use wakeline_spool::{Channel, Trouble};

const MAX_DISPATCHES: usize = 1 << 17;
/// In the order of `rocprofiler_pc_sampling_instruction_not_issued_reason_t`.
const STALLS: [&str; 10] = [
    "",
    "no_instruction_available",
    "alu_dependency",
    "waitcnt",
    "internal_instruction",
    "barrier_wait",
    "arbiter_not_win",
    "arbiter_win_ex_stall",
    "other_wait",
    "sleep_wait",
];

#[derive(Clone, Copy)]
struct Dispatch {
    agent: u64,
    kernel: u64,
    is_wanted: bool,
}

/// An agent, a kernel, a line and a stall reason.
type Place = (u64, u64, Option<Line>, &'static str);

struct Tally {
    /// In nanoseconds, by agent.
    weights: BTreeMap<u64, f64>,
    dispatches: BTreeMap<u64, Dispatch>,
    counts: BTreeMap<Place, u64>,
    /// By cause.
    losses: BTreeMap<&'static str, u64>,
}

static TALLY: Mutex<Tally> = Mutex::new(Tally {
    weights: BTreeMap::new(),
    dispatches: BTreeMap::new(),
    counts: BTreeMap::new(),
    losses: BTreeMap::new(),
});

pub fn set_weight(agent: u64, ns: f64) {
    crate::lock(&TALLY).weights.insert(agent, ns);
}

/// A kernel's samples go by the gate at its launch, as its row does.
pub unsafe extern "C" fn on_dispatch(event: rocprofiler_callback_tracing_record_t, _: *mut u64, _: usize) {
    let _errno = errno::Preserved::new();
    // SAFETY: that is this kind's payload.
    let data = unsafe { payload::<rocprofiler_callback_tracing_kernel_dispatch_data_t>(event.payload) };
    let Some((recorder, data)) = crate::recorder().zip(data) else { return };
    if event.phase == ROCPROFILER_CALLBACK_PHASE_ENTER {
        let launch = launches::lock().find(calls::correlation(event.correlation_id[0]) as i64);
        let is_wanted = launch.map_or_else(|| (recorder.records)(Channel::Gpu), |launch| launch.is_wanted);
        let (info, dispatches) = (&data.dispatch_info, &mut crate::lock(&TALLY).dispatches);
        dispatches
            .insert(info.dispatch_id, Dispatch { agent: info.agent_id, kernel: info.kernel_id, is_wanted });
        if dispatches.len() > MAX_DISPATCHES {
            dispatches.pop_first();
        }
    }
}

pub unsafe extern "C" fn on_samples(
    _: u64,
    _: u64,
    headers: *const &rocprofiler_record_header_t,
    count: usize,
    agent: usize,
    dropped: u64,
) {
    let _errno = errno::Preserved::new();
    let Some(recorder) = crate::recorder() else { return };
    let (agent, is_open) = (agent as u64, (recorder.records)(Channel::Gpu));
    let Tally { dispatches, counts, losses, .. } = &mut *crate::lock(&TALLY);
    let mut lose = |cause, samples| *losses.entry(cause).or_default() += if is_open { samples } else { 0 };
    lose("rocprofiler-sdk dropped PC samples", dropped);
    // SAFETY: the SDK passes its records.
    for sample in unsafe { list(headers, count).iter().map(|header| read(header)) } {
        let Some((dispatch, pc, stall)) = sample else {
            lose("rocprofiler-sdk gave PC samples that are not valid", 1);
            continue;
        };
        match dispatches.get(&dispatch) {
            Some(dispatch) if !dispatch.is_wanted => {}
            Some(dispatch) if dispatch.agent == agent => {
                *counts.entry((agent, dispatch.kernel, lines::locate(pc), stall)).or_default() += 1
            }
            Some(_) => lose("rocprofiler-sdk gave PC samples for another agent than their kernel's", 1),
            None => lose("rocprofiler-sdk gave PC samples of no known launch", 1),
        }
    }
}

/// Gives the dispatch, the PC and the stall reason. `header` must be the SDK's.
unsafe fn read(header: &rocprofiler_record_header_t) -> Option<(u64, [u64; 2], &'static str)> {
    match (header.category == ROCPROFILER_BUFFER_CATEGORY_PC_SAMPLING).then_some(header.kind)? {
        ROCPROFILER_PC_SAMPLING_RECORD_HOST_TRAP_V0_SAMPLE => {
            // SAFETY: the header gives the type.
            let sample: &rocprofiler_pc_sampling_record_host_trap_v0_t = unsafe { payload(header.payload) }?;
            Some((sample.dispatch_id, sample.pc, ""))
        }
        ROCPROFILER_PC_SAMPLING_RECORD_STOCHASTIC_V0_SAMPLE => {
            // SAFETY: as above.
            let sample: &rocprofiler_pc_sampling_record_stochastic_v0_t = unsafe { payload(header.payload) }?;
            let stall = STALLS.get(sample.reason_not_issued() as usize).unwrap_or(&"");
            Some((sample.dispatch_id, sample.pc, if sample.wave_issued() { "issued" } else { stall }))
        }
        _ => None,
    }
}

pub fn write() {
    let Some(recorder) = crate::recorder() else { return };
    let mut tally = crate::lock(&TALLY);
    let at = (recorder.now)();
    for ((agent, kernel, line, stall), samples) in mem::take(&mut tally.counts) {
        let (name, (file, line)) = (code::kernel_name(kernel).unwrap_or_default(), line.unwrap_or_default());
        let weight_ns = tally.weights.get(&agent).map_or(0, |ns| (ns * samples as f64).round() as u64);
        let device = device_of(agent).unwrap_or(UNKNOWN);
        let sample = GpuSample { line, device, correlation: UNKNOWN, at, weight_ns, samples };
        spool::append_sample(recorder, &sample, &name, file.as_bytes(), stall.as_bytes());
    }
    for (cause, samples) in mem::take(&mut tally.losses).into_iter().filter(|(_, samples)| *samples > 0) {
        spool::notice(Trouble::PcSamplesLost, samples as i64, cause);
    }
}
