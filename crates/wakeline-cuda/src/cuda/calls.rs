//! Records the program's calls to the runtime and the driver, from CUPTI's callbacks.

use super::abi::*;
use super::catalogue::Api;
use super::cupti::{Cupti, Subscriber};
use super::{buffers, report_loss, session};
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::OnceLock;
use wakeline_gpu::launches::{self, Launch};
use wakeline_gpu::{errno, spool};
use wakeline_spool::plugin::{OpenCall, Recorder};
use wakeline_spool::record::UNKNOWN;
use wakeline_spool::{Channel, Op};

/// CUPTI cannot be asked for its highest callback id. That of 13.0 is 806.
const ID_LIMIT: u32 = 2048;

/// The recorded functions of each domain, indexed by callback id.
static DRIVER: OnceLock<Vec<Option<Box<Api>>>> = OnceLock::new();
static RUNTIME: OnceLock<Vec<Option<Box<Api>>>> = OnceLock::new();

#[derive(Clone, Copy)]
struct Outermost {
    domain: u32,
    call: OpenCall,
}

thread_local! {
    static OUTERMOST: Cell<Option<Outermost>> = const { Cell::new(None) };
    // SAFETY: the system call has no arguments.
    static TID: u32 = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
}

pub fn enable(cupti: &Cupti, subscriber: Subscriber) -> Result<(), String> {
    // SAFETY: the subscriber is current.
    let enable = |domain, id| unsafe { (cupti.enable_callback)(1, subscriber, domain, id) };
    for (domain, apis) in [(CUPTI_CB_DOMAIN_DRIVER_API, &DRIVER), (CUPTI_CB_DOMAIN_RUNTIME_API, &RUNTIME)] {
        let choose = |id| cupti.callback_name(domain, id).and_then(Api::named).map(Box::new);
        let apis = apis.get_or_init(|| (0..ID_LIMIT).map(choose).collect());
        for (id, _) in (0..).zip(apis).filter(|(_, api)| api.is_some()) {
            cupti.base.check("enable a callback", enable(domain, id))?;
        }
    }
    // Early versions of CUPTI 12 refuse this.
    enable(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
    Ok(())
}

pub unsafe extern "C" fn on_callback(_: usize, domain: u32, id: u32, details: *const c_void) {
    let _errno = errno::Preserved::new();
    let Some(recorder) = spool::recorder().filter(|_| !session::is_inherited()) else { return };
    // SAFETY: these are CUPTI's arguments.
    unsafe { super::pc_sampling::on_callback(domain, id, details) };
    let apis = match domain {
        CUPTI_CB_DOMAIN_DRIVER_API => &DRIVER,
        CUPTI_CB_DOMAIN_RUNTIME_API => &RUNTIME,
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

    // The runtime works through the driver, whose calls then have the runtime call's correlation id.
    let outermost = OUTERMOST.get();
    if domain == CUPTI_CB_DOMAIN_DRIVER_API && outermost.is_some_and(|open| open.domain != domain) {
        return;
    }
    if details.callbackSite == CUPTI_API_ENTER {
        OUTERMOST.set(Some(Outermost { domain, call: enter(recorder, api, details.correlationId) }));
    } else if let Some(open) = OUTERMOST.take() {
        // SAFETY: `details` is that of a return from `api`.
        unsafe { leave(recorder, api, &open.call, details) };
    }
}

fn enter(recorder: &Recorder, api: &'static Api, id: u32) -> OpenCall {
    let correlation = launches::lock().correlation(id);
    // CUPTI does not say where the call came from.
    let call = (recorder.enter)(&api.function, 0, correlation);
    if api.function.op == Op::Launch {
        // If the call found no room, its work must still be recorded or counted as lost.
        let is_wanted = call.place != 0 || (recorder.records)(Channel::Gpu);
        launches::lock().remember(correlation, Launch { tid: TID.with(|&tid| tid), is_wanted });
    }
    if api.launches_kernel && call.place != 0 {
        buffers::expect_kernel();
    }
    call
}

unsafe fn leave(recorder: &Recorder, api: &Api, call: &OpenCall, details: &CUpti_CallbackData) {
    // SAFETY: every recorded function returns a 32-bit status, in which zero is success.
    let has_succeeded = unsafe { details.functionReturnValue.as_ref() } == Some(&0);
    let bytes = match api.size {
        Some((word, unit)) if has_succeeded && !details.functionParams.is_null() => {
            // SAFETY: that word of this function's parameters is its size.
            unsafe { details.functionParams.add(word).read() }.wrapping_mul(unit) as i64
        }
        _ => UNKNOWN,
    };
    (recorder.leave)(call, bytes);
    if api.launches_kernel && call.place != 0 && !has_succeeded {
        buffers::expect_one_kernel_less();
    }
}
