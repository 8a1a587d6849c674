//! The kernels of the code objects that the program loads. A dispatch names its kernel only by id.

use super::lines;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use wakeline_amd::sdk::abi::*;
use wakeline_amd::sdk::{Sdk, payload, text};
use wakeline_gpu::{errno, spool};

/// They stay after an unload, since records come later.
static NAMES: Mutex<BTreeMap<u64, Arc<[u8]>>> = Mutex::new(BTreeMap::new());

pub fn follow(sdk: &Sdk, context: u64) -> Result<(), String> {
    let operations = [ROCPROFILER_CODE_OBJECT_LOAD, ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER];
    sdk.trace_by_callback(
        context,
        ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT,
        &operations,
        on_event,
        "code objects",
    )
}

/// Still mangled.
pub fn kernel_name(id: u64) -> Option<Arc<[u8]>> {
    crate::lock(&NAMES).get(&id).cloned()
}

unsafe extern "C" fn on_event(event: rocprofiler_callback_tracing_record_t, _: *mut u64, _: usize) {
    type Symbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;
    let _errno = errno::Preserved::new();
    if event.phase != ROCPROFILER_CALLBACK_PHASE_ENTER || crate::recorder().is_none() {
        return;
    }
    // SAFETY: each operation has a payload of its own type.
    unsafe {
        if event.operation == ROCPROFILER_CODE_OBJECT_LOAD {
            payload(event.payload)
                .filter(|_| spool::request().samples_pcs)
                .inspect(|code| lines::learn(code));
        } else if let Some(symbol) = payload::<Symbol>(event.payload)
            && let Some(name) = text(symbol.kernel_name).map(|name| name.to_bytes())
        {
            crate::lock(&NAMES).insert(symbol.kernel_id, name.strip_suffix(b".kd").unwrap_or(name).into());
        }
    }
}
