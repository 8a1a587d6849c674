//! The calls that the program itself makes to HSA.

use super::calls::OPEN;
use crate::hip;
use crate::hsa::catalogue;
use crate::hsa::origin::{self, Origin};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::OnceLock;
use wakeline_amd::sdk::Sdk;
use wakeline_amd::sdk::abi::*;
use wakeline_gpu::launches::{self, Launch};
use wakeline_gpu::{callers, errno, spool};
use wakeline_spool::plugin::{Function, OpenCall};
use wakeline_spool::record::UNKNOWN;
use wakeline_spool::{Family, Op};

const KINDS: [u32; 2] =
    [ROCPROFILER_CALLBACK_TRACING_HSA_CORE_API, ROCPROFILER_CALLBACK_TRACING_HSA_AMD_EXT_API];

/// By kind and operation.
static FUNCTIONS: OnceLock<BTreeMap<(u32, u32), Function>> = OnceLock::new();

thread_local!(static CALL: Cell<OpenCall> = const { Cell::new(OpenCall::UNRECORDED) });

pub fn follow(sdk: &Sdk, context: u64) -> Result<(), String> {
    let (mut functions, other) = (BTreeMap::new(), spool::request().records_every_call.then_some(Op::Other));
    for kind in KINDS {
        let mut ids = Vec::new();
        for (id, name) in sdk.operations(kind)? {
            if let Some(op) = catalogue::default_op(name).or(other) {
                functions.insert((kind, id), Function { name, family: Family::Hsa, op });
                ids.push(id);
            }
        }
        sdk.trace_by_callback(context, kind, &ids, on_call, "HSA")?;
    }
    FUNCTIONS.get_or_init(|| functions);
    Ok(())
}

/// HIP also calls HSA from its own threads, and from functions that we do not follow.
fn is_the_programs() -> bool {
    // An address of ours makes it look further up the stack.
    origin::of(on_call as *const () as usize) == Origin::Program
}

unsafe extern "C" fn on_call(event: rocprofiler_callback_tracing_record_t, _: *mut u64, _: usize) {
    let _errno = errno::Preserved::new();
    let function = FUNCTIONS.get().and_then(|functions| functions.get(&(event.kind, event.operation)));
    let Some((recorder, function)) = crate::recorder().zip(function) else { return };
    let id = event.correlation_id[0];
    let correlation = id as i64;
    if event.phase == ROCPROFILER_CALLBACK_PHASE_EXIT {
        if OPEN.get() == Some(id) {
            OPEN.set(None);
            if function.op == Op::Launch {
                launches::lock().has_returned(correlation, (recorder.now)(), false);
            }
            (recorder.leave)(&CALL.get(), UNKNOWN);
        }
    } else if OPEN.get().is_none() && !hip::is_inside() && is_the_programs() {
        let call =
            callers::enter(recorder, function, if function.op == Op::Other { UNKNOWN } else { correlation });
        if function.op == Op::Launch {
            let launch = Launch::of(recorder, &call, correlation);
            launches::lock().remember(launch);
        }
        CALL.set(call);
        OPEN.set(Some(id));
    }
}
