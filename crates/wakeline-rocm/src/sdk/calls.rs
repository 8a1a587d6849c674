//! HIP's calls, and the correlation that ties work to the program's own call.

use super::records;
use crate::hip::{self, Api, Arguments, Layout};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::OnceLock;
use wakeline_amd::sdk::Sdk;
use wakeline_amd::sdk::abi::*;
use wakeline_gpu::{errno, spool};
use wakeline_spool::Op;

/// A call's payload is its size, its arguments and its result. Only the arguments grow between versions.
const RESULT_BYTES: usize = 24;
/// These have a `hipMemcpyKind` after three words.
const COPIES_WITH_KIND: [&str; 3] = ["hipMemcpy", "hipMemcpyAsync", "hipMemcpyWithStream"];

static APIS: OnceLock<BTreeMap<u32, Api>> = OnceLock::new();

thread_local! {
    /// The correlation of the program's call that this thread is in.
    pub static OPEN: Cell<Option<u64>> = const { Cell::new(None) };
}

pub fn follow(sdk: &Sdk, context: u64) -> Result<(), String> {
    let kind = ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API;
    let choose = |(id, name)| Some((id, Api::named(name, spool::request().records_every_call)?));
    let apis = sdk.operations(kind)?.into_iter().filter_map(choose).collect();
    let ids: Vec<u32> = APIS.get_or_init(|| apis).keys().copied().collect();
    sdk.trace_by_callback(context, kind, &ids, on_call, "HIP")?;

    extern "C" fn answer(_: u64, _: u64, _: u32, _: u32, internal: u64, external: &mut u64, _: usize) -> i32 {
        *external = correlation(internal);
        0
    }
    let kinds = [
        ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH,
        ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY,
    ];
    // SAFETY: the list comes with its length.
    let status =
        unsafe { (sdk.functions.answer_correlations)(context, kinds.as_ptr(), kinds.len(), answer, 0) };
    sdk.check(status, "tie work to calls")
}

/// That of work which this thread is handing to a device. The SDK's own is that of the innermost call, to HSA.
pub fn correlation(internal: u64) -> u64 {
    OPEN.get().unwrap_or(internal)
}

unsafe extern "C" fn on_call(event: rocprofiler_callback_tracing_record_t, _: *mut u64, _: usize) {
    let _errno = errno::Preserved::new();
    let (correlation, words) = (event.correlation_id[0], event.payload.cast::<usize>());
    let api = || APIS.get()?.get(&event.operation);
    if event.phase == ROCPROFILER_CALLBACK_PHASE_EXIT {
        if OPEN.get() == Some(correlation) {
            OPEN.set(None);
            // SAFETY: see `RESULT_BYTES`. The result matters only for functions that give a `hipError_t`.
            let status = unsafe { words.byte_add(*words - RESULT_BYTES).cast::<u32>().read() };
            hip::leave(status != 0);
            if let Some(api) = crate::recorder().and_then(|recorder| recorder.tell_tools).and_then(|_| api())
            {
                let result = api.is_main.then_some(status as isize);
                hip::tell_tools(api, false, Layout::Plain, words.wrapping_add(1), result);
            }
        }
        return;
    }
    let Some(api) = api() else { return };
    if OPEN.get().is_some() || hip::is_inside() || crate::recorder().is_none() {
        return;
    }
    hip::tell_tools(api, true, Layout::Plain, words.wrapping_add(1), None);
    // SAFETY: the SDK has filled in the arguments of that function.
    let arguments = unsafe { Arguments::read(api, words.add(1).cast(), Layout::Plain) };
    let name = api.function.name;
    if let Some(bytes) = arguments.bytes.filter(|_| api.function.op == Op::Launch) {
        // The SDK numbers the directions as HIP does, plus one.
        let direction = match ["HtoH", "HtoD", "DtoH", "DtoD"].iter().position(|part| name.contains(part)) {
            Some(place) => place as u32 + 1,
            None if COPIES_WITH_KIND.contains(&name) => {
                // SAFETY: see `COPIES_WITH_KIND`.
                unsafe { words.add(4).cast::<u32>().read() }.wrapping_add(1)
            }
            None => 0,
        };
        records::expect_transfer(correlation, direction, bytes);
    }
    OPEN.set(Some(correlation));
    hip::enter(api, correlation as i64, arguments);
}
