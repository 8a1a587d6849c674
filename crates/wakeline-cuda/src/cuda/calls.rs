//! Records the program's calls to the runtime and the driver, from CUPTI's callbacks.

use super::abi::*;
use super::catalogue::Api;
use super::cupti::{Cupti, Subscriber};
use super::effects::{self, Outcome};
use super::{buffers, report_loss, session};
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::OnceLock;
use wakeline_gpu::callers;
use wakeline_gpu::launches::{self, Launch};
use wakeline_gpu::{errno, memory, spool};
use wakeline_nvidia::devices;
use wakeline_spool::Op;
use wakeline_spool::plugin::{OpenCall, Recorder};
use wakeline_spool::record::UNKNOWN;
use wakeline_spool::tool::{GpuCall, LAYOUT_CUPTI};

/// CUPTI cannot be asked for its highest callback id. That of 13.0 is 806.
const ID_LIMIT: u32 = 2048;
/// The runtime calls the driver, and rarely itself. Deeper calls are left out.
const MAX_DEPTH: usize = 4;

/// The enabled functions of each domain, indexed by callback id.
static DRIVER: OnceLock<Vec<Option<Box<Api>>>> = OnceLock::new();
static RUNTIME: OnceLock<Vec<Option<Box<Api>>>> = OnceLock::new();

#[derive(Clone, Copy)]
struct Open {
    api: &'static Api,
    /// Whether it does the work of a call further out, whose correlation id it has.
    is_part: bool,
    correlation: i64,
    call: OpenCall,
    outcome: Outcome,
}

/// The calls that a thread is in, outermost first.
struct Stack {
    depth: Cell<usize>,
    calls: [Cell<Option<Open>>; MAX_DEPTH],
    /// Whether the innermost went into a graph, and not to the device.
    was_captured: Cell<bool>,
}

thread_local! {
    static STACK: Stack = const {
        Stack { depth: Cell::new(0), calls: [const { Cell::new(None) }; _], was_captured: Cell::new(false) }
    };
}

pub fn enable(cupti: &Cupti, subscriber: Subscriber) -> Result<(), String> {
    // SAFETY: the subscriber is current.
    let enable = |domain, id| unsafe { (cupti.enable_callback)(1, subscriber, domain, id) };
    let is_wanted = |api: &Api| api.is_always_needed() || spool::request().records_every_call;
    for (domain, apis) in [(CUPTI_CB_DOMAIN_DRIVER_API, &DRIVER), (CUPTI_CB_DOMAIN_RUNTIME_API, &RUNTIME)] {
        let choose =
            |id| cupti.callback_name(domain, id).and_then(Api::named).filter(is_wanted).map(Box::new);
        let apis = apis.get_or_init(|| (0..ID_LIMIT).map(choose).collect());
        for (id, api) in (0..).zip(apis).filter_map(|(id, api)| Some((id, api.as_ref()?))) {
            let result = enable(domain, id);
            if api.is_always_needed() {
                cupti.base.check("enable a callback", result)?;
            }
        }
    }
    for id in [CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING] {
        cupti.base.check("enable a callback", enable(CUPTI_CB_DOMAIN_RESOURCE, id))?;
    }
    // Early versions of CUPTI 12 refuse this.
    enable(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
    Ok(())
}

pub fn driver_api(id: u32) -> Option<&'static Api> {
    DRIVER.get()?.get(id as usize)?.as_deref()
}

pub unsafe extern "C" fn on_callback(_: usize, domain: u32, id: u32, details: *const c_void) {
    let _errno = errno::Preserved::new();
    let is_the_programs = !session::is_inherited() && !devices::is_asking();
    let Some(recorder) = spool::recorder().filter(|_| is_the_programs) else { return };
    // SAFETY: the arguments are CUPTI's.
    unsafe {
        super::pc_sampling::on_callback(domain, id, details);
        // A kernel is counted within the call that launches it.
        let is_entry = domain == CUPTI_CB_DOMAIN_DRIVER_API
            && (*details.cast::<CUpti_CallbackData>()).callbackSite == CUPTI_API_ENTER;
        if is_entry {
            trace(recorder, domain, id, details);
        }
        super::counting::on_callback(domain, id, details);
        if !is_entry {
            trace(recorder, domain, id, details);
        }
    }
}

unsafe fn trace(recorder: &Recorder, domain: u32, id: u32, details: *const c_void) {
    let apis = match domain {
        CUPTI_CB_DOMAIN_DRIVER_API => &DRIVER,
        CUPTI_CB_DOMAIN_RUNTIME_API => &RUNTIME,
        // SAFETY: this is what CUPTI passes in that domain.
        CUPTI_CB_DOMAIN_RESOURCE => return on_resource(id, unsafe { &*details.cast() }),
        CUPTI_CB_DOMAIN_STATE => return report_loss(UNKNOWN, "CUPTI stopped after a fatal error of its own"),
        _ => return,
    };
    let Some(api) = apis.get().and_then(|apis| apis.get(id as usize)?.as_deref()) else { return };
    // SAFETY: this is what CUPTI passes in those two domains.
    let details = unsafe { &*details.cast::<CUpti_CallbackData>() };

    if let Some(on) = api.switches {
        // Also on return: the entry of a program's first call comes before CUDA has loaded us.
        return (recorder.switch)(on);
    }
    // SAFETY: `details` is that of `api`.
    STACK.with(|stack| unsafe {
        match details.callbackSite {
            CUPTI_API_ENTER => {
                tell_tools(recorder, api, details);
                stack.enter(recorder, api, details);
            }
            _ => {
                stack.leave(recorder, api, details);
                tell_tools(recorder, api, details);
            }
        }
    });
}

/// # Safety
/// `details` is that of `api`.
unsafe fn tell_tools(recorder: &Recorder, api: &'static Api, details: &CUpti_CallbackData) {
    let Some(tell) = recorder.tell_tools.filter(|_| api.is_main || spool::request().records_every_call)
    else {
        return;
    };
    let is_entry = details.callbackSite == CUPTI_API_ENTER;
    let status = Some(details.functionReturnValue).filter(|_| !is_entry && api.is_always_needed());
    // SAFETY: each of these functions returns a 32-bit status.
    let result = status.and_then(|status| unsafe { status.as_ref() }).map(|status| *status as isize);
    let arguments = details.functionParams.cast();
    tell(&GpuCall { function: &api.function, is_entry, layout: LAYOUT_CUPTI, arguments, result });
}

fn on_resource(id: u32, details: &CUpti_ResourceData) {
    match id {
        CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED => STACK.with(|stack| stack.was_captured.set(true)),
        CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => memory::lock().context_ends(details.context as u64),
        _ => {}
    }
}

impl Stack {
    fn open_calls(&self) -> impl DoubleEndedIterator<Item = (usize, Open)> {
        self.calls[..self.depth.get()]
            .iter()
            .enumerate()
            .filter_map(|(depth, open)| Some((depth, open.get()?)))
    }

    unsafe fn enter(&self, recorder: &Recorder, api: &'static Api, details: &CUpti_CallbackData) {
        let Some(place) = self.calls.get(self.depth.get()) else { return };
        // An allocation may well launch or wait, and that is a call of its own.
        let covers =
            |outer: &Api| outer.function.op != Op::Other || outer.is_main && api.function.op == Op::Other;
        let is_part = self.open_calls().any(|(_, outer)| covers(outer.api));
        let function = if is_part { &api.as_part } else { &api.function };
        let correlation = match function.op {
            Op::Other => UNKNOWN,
            _ => launches::lock().correlation(details.correlationId),
        };
        let call = match api.is_main && !is_part || spool::request().records_every_call {
            true => callers::enter(recorder, function, correlation),
            false => OpenCall::UNRECORDED,
        };
        if function.op == Op::Launch {
            let launch = Launch::of(recorder, &call, correlation);
            launches::lock().remember(launch);
            if api.launches_kernel() && call.place != 0 {
                buffers::expect_kernel();
            }
        }
        if !is_part {
            self.was_captured.set(false);
        }
        // SAFETY: the caller's promise.
        let outcome = unsafe { effects::before(recorder, api, details) };
        place.set(Some(Open { api, is_part, correlation, call, outcome }));
        self.depth.update(|depth| depth + 1);
    }

    unsafe fn leave(&self, recorder: &Recorder, api: &Api, details: &CUpti_CallbackData) {
        let Some((depth, mut open)) = self.open_calls().rfind(|(_, open)| std::ptr::eq(open.api, api)) else {
            return;
        };
        self.depth.set(depth);
        // SAFETY: each of these functions returns a 32-bit status, in which zero is success.
        let has_succeeded =
            api.is_always_needed() && unsafe { details.functionReturnValue.as_ref() } == Some(&0);
        if has_succeeded {
            // SAFETY: the caller's promise.
            unsafe { effects::after(api, details, self.was_captured.get(), &mut open.outcome) };
        }
        let Outcome { bytes, waited_for, is_blocking, .. } =
            if has_succeeded { open.outcome } else { Outcome::default() };

        if let Some((depth, mut outer)) = self.open_calls().next_back().filter(|_| open.is_part) {
            // A copy may be made of several, but an allocation is one.
            outer.outcome.bytes = bytes.filter(|_| api.function.op == Op::Other).or(outer.outcome.bytes);
            outer.outcome.waited_for = waited_for.or(outer.outcome.waited_for);
            outer.outcome.is_blocking = is_blocking;
            self.calls[depth].set(Some(outer));
        } else if api.function.op != Op::Other {
            let mut launches = launches::lock();
            let now = (recorder.now)();
            if api.function.op == Op::Launch {
                launches.has_returned(open.correlation, now, is_blocking);
            }
            if let Some(backlog) = waited_for {
                launches.syncs.has_finished(backlog, now);
            }
        }

        if api.function.op == Op::Launch && !open.is_part && (!has_succeeded || self.was_captured.get()) {
            // It tells the collector to expect no work.
            open.call.call.errno = libc::ECANCELED as u16;
            if api.launches_kernel() && open.call.place != 0 {
                buffers::expect_one_kernel_less();
            }
        }
        (recorder.leave)(&open.call, bytes.map_or(UNKNOWN, |bytes| bytes as i64));
    }
}
