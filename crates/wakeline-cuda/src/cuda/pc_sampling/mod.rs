//! `--gpu-pc-sampling`: where each SM's warps are, and why they are stalled there.
//!
//! ```text
//!  context created ---> context: CUPTI samples it continuously, and serialises no kernel
//!                          | drained by `session`, ten times a second
//!  launches --> gate ---> tally ---> spool: a GpuSample for each kernel, line and reason, twice a second
//!  modules --> cubins ----^
//! ```

mod abi;
mod api;
mod claim;
mod context;
mod cubins;
mod gate;
mod tally;

use super::abi::{CUPTI_API_ENTER, CUPTI_CB_DOMAIN_DRIVER_API, CUpti_CallbackData};
use super::calls;
use super::catalogue::Role;
use super::cupti::{Cupti, Subscriber};
use abi::*;
use api::Api;
use claim::Claims;
use context::Context;
use std::ffi::{CStr, c_void};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{mem, slice};
use tally::Tally;
use wakeline_gpu::{lock, os, spool};
use wakeline_nvidia::devices;
use wakeline_spool::record::UNKNOWN;
use wakeline_spool::{Channel, Trouble};

const WRITE_PERIOD: Duration = Duration::from_millis(500);

struct Sampled {
    ordinal: u32,
    context: Context,
    tally: Tally,
}

struct State {
    sampled: Vec<Sampled>,
    claims: Claims,
    written: Instant,
    is_over: bool,
}

struct Sampler {
    api: Api,
    state: Mutex<State>,
}

static SAMPLER: OnceLock<Sampler> = OnceLock::new();

/// Does nothing unless it was asked for. Tracing goes on whatever happens here.
pub fn enable(cupti: &'static Cupti, subscriber: Subscriber) {
    let enable = || {
        let api = Api::new(&cupti.base)?;
        let state =
            State { sampled: vec![], claims: Claims::default(), written: Instant::now(), is_over: false };
        SAMPLER.get_or_init(|| Sampler { api, state: Mutex::new(state) });
        [
            CUPTI_CBID_RESOURCE_MODULE_LOADED,
            CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
            CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
            CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
        ]
        .into_iter()
        .try_for_each(|id| {
            // SAFETY: the subscriber is current.
            let result = unsafe { (cupti.enable_callback)(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id) };
            cupti.base.check("enable a callback", result)
        })
    };
    if spool::request().samples_pcs {
        enable().unwrap_or_else(|cause| report_unavailable(&cause));
    }
}

/// For every callback of CUPTI's, with its arguments.
#[inline]
pub unsafe fn on_callback(domain: u32, id: u32, details: *const c_void) {
    let Some(sampler) = SAMPLER.get() else { return };
    // SAFETY: these are the details that CUPTI passes in each domain.
    unsafe {
        match domain {
            CUPTI_CB_DOMAIN_RESOURCE => sampler.on_resource(id, &*details.cast()),
            // The runtime launches through the driver too.
            CUPTI_CB_DOMAIN_DRIVER_API => on_driver_call(id, &*details.cast()),
            _ => {}
        }
    }
}

/// Brings in the samples that are ready.
pub fn collect() {
    let Some(Sampler { api, state }) = SAMPLER.get() else { return };
    let mut state = lock(state);
    for mut sampled in mem::take(&mut state.sampled) {
        match sampled.context.drain(api, &mut sampled.tally) {
            Ok(()) => state.sampled.push(sampled),
            failure => sampled.retire(api, failure),
        }
    }
    if state.sampled.iter_mut().fold(false, |any, sampled| mem::take(&mut sampled.tally.has_heard) | any) {
        gate::end_batch();
    }
    if state.written.elapsed() >= WRITE_PERIOD {
        state.sampled.iter_mut().for_each(|sampled| sampled.tally.write());
        state.written = Instant::now();
    }
}

/// Brings in the last samples, and lets go of the hardware.
pub fn finish() {
    let Some(Sampler { api, state }) = SAMPLER.get() else { return };
    let mut state = lock(state);
    state.is_over = true;
    state.sampled.drain(..).for_each(|sampled| sampled.finish(api));
}

unsafe fn on_driver_call(id: u32, call: &CUpti_CallbackData) {
    let Some(api) = calls::driver_api(id).filter(|_| call.callbackSite == CUPTI_API_ENTER) else { return };
    let is_kernel = api.role == Some(Role::Launch);
    if is_kernel || api.role == Some(Role::GraphLaunch) {
        let is_named = is_kernel && call.context != 0 && !call.symbolName.is_null();
        // SAFETY: at the launch of a kernel, this is its name.
        let kernel = is_named.then(|| unsafe { CStr::from_ptr(call.symbolName) }.to_bytes());
        gate::note_launch(kernel, spool::recording(Channel::Gpu).is_some());
    }
}

impl Sampler {
    unsafe fn on_resource(&'static self, id: u32, resource: &CUpti_ResourceData) {
        match id {
            CUPTI_CBID_RESOURCE_CONTEXT_CREATED => {
                // SAFETY: the context is new, and we hear of its end.
                unsafe { self.start(resource.context) }.unwrap_or_else(|cause| report_unavailable(&cause))
            }
            CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => {
                let is_ending = |sampled: &mut Sampled| sampled.context.handle == resource.context;
                lock(&self.state)
                    .sampled
                    .extract_if(.., is_ending)
                    .for_each(|ending| ending.finish(&self.api));
            }
            CUPTI_CBID_RESOURCE_MODULE_LOADED | CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING => {
                // SAFETY: this is a module's descriptor, whose cubin lasts as long as the callback.
                unsafe {
                    let module = resource.resourceDescriptor.cast::<CUpti_ModuleResourceData>().as_ref();
                    let Some(module) = module.filter(|module| !module.pCubin.is_null()) else { return };
                    let cubin = slice::from_raw_parts(module.pCubin, module.cubinSize);
                    cubins::note(&self.api, cubin, id == CUPTI_CBID_RESOURCE_MODULE_LOADED);
                }
            }
            _ => {}
        }
    }

    /// `handle` must be a live context.
    unsafe fn start(&'static self, handle: usize) -> Result<(), String> {
        let mut ordinal = 0;
        // SAFETY: the caller's promise.
        self.api.check("tell a context's device", unsafe { (self.api.device_of)(handle, &mut ordinal) })?;
        let device = devices::host_number(ordinal);
        let refuse = |cause: &str| format!("Cannot sample device {device}: {cause}");
        let card = devices::describe(ordinal).ok_or_else(|| refuse("the driver does not describe it"))?;

        let mut state = lock(&self.state);
        if state.is_over {
            return Ok(());
        } else if state.sampled.iter().any(|sampled| sampled.ordinal == ordinal) {
            return Err(refuse("the program made a second context there, and only one can be sampled"));
        } else if !state.claims.take(card.uuid) {
            return Err(refuse("another process is sampling it, and only one can. Give each its own GPU"));
        }
        let _signals = os::block_signals();
        // SAFETY: the caller's promise.
        let context = unsafe { Context::start(&self.api, handle) }.map_err(|cause| refuse(&cause))?;
        let tally = Tally::new(&self.api, device, context.reasons.clone(), card.cycles_per_second);
        state.sampled.push(Sampled { ordinal, context, tally });
        Ok(())
    }
}

impl Sampled {
    fn finish(mut self, api: &Api) {
        let drained = self.context.drain(api, &mut self.tally);
        self.retire(api, drained);
    }

    fn retire(self, api: &Api, so_far: Result<(), String>) {
        let Self { context, mut tally, .. } = self;
        // First too, in case CUPTI waits for a kernel that never ends.
        tally.write();
        let finished = context.finish(api, &mut tally);
        tally.write();
        if let Err(cause) = so_far.and(finished) {
            report_unavailable(&format!("The sampling of device {} broke off: {cause}", tally.device));
        }
    }
}

fn report_unavailable(cause: &str) {
    spool::notice(Trouble::PcSamplingUnavailable, UNKNOWN, cause);
}
