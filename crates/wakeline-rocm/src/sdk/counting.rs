//! `--gpu-counter-mode kernel`, through the SDK's dispatch counting. The kernel's row comes from tracing, as usual.

use super::{calls, code, device_of};
use crate::work::suspended_ns;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex, OnceLock};
use wakeline_amd::counters::abi::{
    rocprofiler_counter_record_t, rocprofiler_dispatch_counting_service_data_t as Dispatch,
};
use wakeline_amd::counters::name::Name;
use wakeline_amd::counters::{Api, Catalogue, FAULT_HINT, Selection};
use wakeline_amd::sdk::{Sdk, list};
use wakeline_gpu::counters::{Choice, Refusal, complain, record_readings};
use wakeline_gpu::{errno, os, spool};
use wakeline_spool::record::GpuCounts;
use wakeline_spool::{Channel, MonotonicNs, Trouble};

struct Counting {
    api: Api,
    choice: Mutex<Choice>,
    /// By agent, from its first chosen launch. `None` where nothing can be counted.
    selections: Mutex<BTreeMap<u64, Option<Arc<Selection>>>>,
    /// By dispatch: those whose values are yet to come.
    awaited: Mutex<BTreeMap<u64, Launch>>,
}

struct Launch {
    tid: u32,
    correlation: i64,
    device: i64,
    selection: Arc<Selection>,
}

static COUNTING: OnceLock<Counting> = OnceLock::new();

/// If it fails, tracing goes on.
pub fn follow(sdk: &'static Sdk, context: u64) {
    let configure = |api| {
        let choice = Mutex::new(Choice::new(spool::request()));
        let Counting { api, .. } = COUNTING.get_or_init(|| Counting {
            api,
            choice,
            selections: Mutex::default(),
            awaited: Mutex::default(),
        });
        let none = ptr::null_mut();
        // SAFETY: the callbacks use no data.
        let status =
            unsafe { (api.functions.count_dispatches)(context, on_dispatch, none, on_records, none) };
        api.check("count dispatches", status)
    };
    if !spool::request().kernel_counters.is_empty() {
        Api::new(sdk).and_then(configure).unwrap_or_else(complain_of_all);
    }
}

/// For when the SDK has handed over all that it will.
pub fn finish() {
    let Some(counting) = COUNTING.get().filter(|_| crate::recorder().is_some()) else { return };
    crate::lock(&counting.choice).why_none_was_taken().into_iter().for_each(complain_of_all);
    let missing = crate::lock(&counting.awaited).len();
    if missing > 0 {
        let cause = "rocprofiler-sdk gave no values for some counted launches by the program's end";
        spool::notice(Trouble::GpuCountersUnavailable, missing as i64, cause);
    }
}

fn complain_of_all(refusal: Refusal) {
    complain(&spool::request().kernel_counters.join(", "), refusal);
}

impl Counting {
    fn takes(&self, kernel: u64) -> bool {
        let symbol = code::kernel_name(kernel).unwrap_or_default();
        let symbol = String::from_utf8_lossy(&symbol);
        let mut choice = crate::lock(&self.choice);
        // HIP's own kernels are recorded as the copies and fills that they do.
        !symbol.starts_with("__amd_rocclr_") && choice.matches(&symbol) && choice.takes_next()
    }

    fn select(&'static self, agent: u64, device: i64) -> Option<Arc<Selection>> {
        let is_ours = |name: &&String| Name::parse(name).is_ok_and(|name| name.is_for(device));
        let names: Vec<String> = spool::request().kernel_counters.iter().filter(is_ours).cloned().collect();
        let catalogue = Catalogue::new(&self.api, agent, device).map_err(complain_of_all).ok()?;
        let mut leave_out = |name: &str, refusal| complain(&format!("{name} on GPU {device}"), refusal);
        Selection::new(&catalogue, &names, &mut leave_out).map(Arc::new)
    }
}

/// On the thread that queues the kernel. A `config` that stays zero leaves it uncounted.
unsafe extern "C" fn on_dispatch(dispatch: Dispatch, config: *mut u64, _: *mut u64, _: *mut c_void) {
    let (_errno, info) = (errno::Preserved::new(), &dispatch.dispatch_info);
    let is_open = crate::recorder().is_some_and(|recorder| (recorder.records)(Channel::Gpu));
    let Some(counting) = COUNTING.get().filter(|counting| is_open && counting.takes(info.kernel_id)) else {
        return;
    };
    let Some(device) = device_of(info.agent_id) else { return };
    let mut selections = crate::lock(&counting.selections);
    if let Some(selection) =
        selections.entry(info.agent_id).or_insert_with(|| counting.select(info.agent_id, device))
    {
        let correlation = calls::correlation(dispatch.correlation_id[0]) as i64;
        let launch = Launch { tid: os::tid(), correlation, device, selection: selection.clone() };
        crate::lock(&counting.awaited).insert(info.dispatch_id, launch);
        // SAFETY: the SDK passes a place for it.
        unsafe { *config = selection.config };
    }
}

unsafe extern "C" fn on_records(
    dispatch: Dispatch,
    records: *const rocprofiler_counter_record_t,
    count: usize,
    _: u64,
    _: *mut c_void,
) {
    let _errno = errno::Preserved::new();
    let Some((recorder, counting)) = crate::recorder().zip(COUNTING.get()) else { return };
    let launch = crate::lock(&counting.awaited).remove(&dispatch.dispatch_info.dispatch_id);
    let Some(Launch { tid, correlation, device, selection }) = launch else { return };
    let (start, end) = (dispatch.start_timestamp, dispatch.end_timestamp);
    if start == 0 || end < start {
        return complain_of_all(Refusal::new("rocprofiler-sdk could not time a counted launch", FAULT_HINT));
    }
    let counts = GpuCounts {
        tid,
        device,
        correlation,
        start: MonotonicNs(start.saturating_sub(suspended_ns())),
        dur_ns: (end - start) as i64,
    };
    // SAFETY: the SDK passes that many records.
    match selection.readings(unsafe { list(records, count) }) {
        Ok(readings) => record_readings(recorder, &counts, &readings),
        Err(refusal) => complain_of_all(refusal),
    }
}
