//! Makes a process beside the job a client of the SDK, with its device counting service for each GPU.

use super::api::{Api, SetConfig};
use super::catalogue::Catalogue;
use super::name::Name;
use super::sampling::Polled;
use super::selection::Selection;
use super::warnings::Warnings;
use crate::sdk::abi::{rocprofiler_client_id_t, rocprofiler_tool_configure_result_t as Client};
use crate::sdk::{Absence, Agent, FORCE_LOAD, NAMED_SDK, Sdk};
use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::path::Path;
use std::sync::OnceLock;
use std::{env, ptr};
use wakeline_gpu::counters::{Device, Entry, Refusal, Sampler};
use wakeline_gpu::loader::Library;

pub const HSA: &str = "libhsa-runtime64.so.1";
const INSTALL_HINT: &str = "install ROCm 7 with rocprofiler-sdk, and set ROCM_PATH if it is not in /opt/rocm";

wakeline_gpu::functions! {
    struct Hsa {
        safe start = hsa_init();
    }
}

/// A GPU has a context of its own, so that one's failure is not another's.
pub struct Service {
    pub api: &'static Api,
    pub gpu: i64,
    pub context: u64,
}

struct Gpu {
    agent: &'static Agent,
    catalogue: Result<Catalogue, Refusal>,
    service: &'static Result<Service, Refusal>,
}

type Configured = Vec<(Agent, Result<Service, Refusal>)>;

static API: OnceLock<Api> = OnceLock::new();
static CONFIGURED: OnceLock<Result<Configured, Refusal>> = OnceLock::new();

thread_local! {
    /// For the callback within a context's start: the set to count, and then how the SDK took it.
    static HANDOVER: Cell<(u64, Option<u32>)> = const { Cell::new((0, None)) };
}

/// Call once, in a process that has no other use for HSA, and no other thread.
pub fn devices(hsa: &Path) -> Result<Vec<Box<dyn Device>>, Refusal> {
    let absent = |cause: &str| Refusal::new(cause, INSTALL_HINT);
    let library = Library::load(hsa);
    let library = library.ok_or_else(|| absent("AMD's HSA runtime is not found"))?;
    let hsa = Hsa::resolve(library).map_err(|_| absent("AMD's HSA runtime lacks hsa_init"))?;
    let beside_hsa = || Sdk::find(&library.folder().unwrap_or_default());
    let sdk = match env::var_os(NAMED_SDK).map_or_else(beside_hsa, |path| Sdk::load(path.as_ref())) {
        Ok(sdk) => &*Box::leak(Box::new(sdk)),
        Err(Absence::Missing) => return Err(absent("rocprofiler-sdk is not found")),
        Err(Absence::Refused(cause)) => return Err(absent(&cause)),
    };
    let api = Api::new(sdk)?;
    let api = API.get_or_init(|| api);
    // SAFETY: the SDK starts its threads only once it has a client.
    unsafe {
        env::set_var(NAMED_SDK, &sdk.path);
        env::set_var(FORCE_LOAD, "1");
    }
    api.check("take a client", (sdk.functions.force_configure)(configure))?;
    let configured = CONFIGURED.get().ok_or_else(|| absent("rocprofiler-sdk did not start its client"))?;
    let configured = configured.as_ref().map_err(Refusal::clone)?;
    let hint = "check `wakeline list devices` and ROCR_VISIBLE_DEVICES, and on a cluster, ask for a GPU";
    match (hsa.start)() {
        0 if configured.is_empty() => return Err(Refusal::new("no AMD GPU is visible", hint)),
        0 => {}
        error => return Err(Refusal::new(format!("hsa_init gave error {error:#x}"), hint)),
    }
    let gpus = configured.iter().filter_map(|(agent, service)| {
        Some(Box::new(Gpu { agent, catalogue: Catalogue::new(api, agent.id, agent.device?), service }) as _)
    });
    Ok(gpus.collect())
}

extern "C" fn configure(
    _: u32,
    _: *const c_char,
    _: u32,
    client: &mut rocprofiler_client_id_t,
) -> &'static Client {
    extern "C" fn initialize(_: usize, _: usize) -> i32 {
        API.get().inspect(|api| _ = CONFIGURED.get_or_init(|| configure_gpus(api)));
        0
    }
    extern "C" fn finalize(_: usize) {}
    static CLIENT: Client = Client { size: size_of::<Client>(), initialize, finalize, tool_data: 0 };
    client.name = c"Wakeline's counters".as_ptr();
    &CLIENT
}

fn configure_gpus(api: &'static Api) -> Result<Configured, Refusal> {
    let agents = api.sdk.agents().map_err(|cause| Refusal::new(cause, INSTALL_HINT))?;
    let gpus = agents.into_iter().filter(|agent| agent.is_visible).filter_map(|agent| {
        let (gpu, id) = (agent.device?, agent.id);
        Some((agent, Warnings::during(|| Service::new(api, id, gpu))))
    });
    Ok(gpus.collect())
}

impl Service {
    fn new(api: &'static Api, agent: u64, gpu: i64) -> Result<Self, Refusal> {
        extern "C" fn on_start(context: u64, _: u64, set_config: SetConfig, _: *mut c_void) {
            let (config, _) = HANDOVER.get();
            HANDOVER.set((config, Some(set_config(context, config))));
        }
        let mut context = 0;
        api.check("make a context", (api.sdk.functions.create_context)(&mut context))?;
        // SAFETY: the callback uses no data. With no buffer, values come only to the caller.
        let status = unsafe { (api.functions.count_device)(context, 0, agent, on_start, ptr::null_mut()) };
        api.check("count on a whole GPU", status).map(|()| Self { api, gpu, context })
    }

    /// The counters begin at zero.
    pub fn start(&self, config: u64) -> Result<(), Refusal> {
        HANDOVER.set((config, None));
        self.api.check("start counting", (self.api.sdk.functions.start_context)(self.context))?;
        let unasked = || Refusal::new("rocprofiler-sdk did not ask what to count", super::api::FAULT_HINT);
        self.api.check("take the set of counters", HANDOVER.get().1.ok_or_else(unasked)?)
    }

    pub fn stop(&self) -> Result<(), Refusal> {
        self.api.check("stop counting", (self.api.sdk.functions.stop_context)(self.context))
    }
}

impl Device for Gpu {
    fn number(&self) -> i64 {
        self.agent.device.unwrap_or_default()
    }

    fn architecture(&self) -> Option<String> {
        Some(self.agent.name.clone())
    }

    fn catalogue(&self, with_every_name: bool) -> Result<Vec<Entry>, Refusal> {
        Ok(self.catalogue.as_ref().map_err(Refusal::clone)?.entries(with_every_name))
    }

    fn find_mistake(&self, name: &str) -> Option<Refusal> {
        self.catalogue.as_ref().ok()?.find_mistake(name)
    }

    fn is_meant_by(&self, name: &str) -> bool {
        Name::parse(name).is_ok_and(|name| name.is_for(self.number()))
    }

    fn sampler(
        &self,
        names: &[String],
        _period_ns: u64,
        leave_out: &mut dyn FnMut(&str, Refusal),
    ) -> Result<Box<dyn Sampler>, Refusal> {
        let service = self.service.as_ref().map_err(Refusal::clone)?;
        let selection = Selection::new(self.catalogue.as_ref().map_err(Refusal::clone)?, names, leave_out);
        let none = || Refusal::new("this GPU has none of them", "see `wakeline list counters --gpu`");
        Ok(Box::new(Polled::new(service, selection.ok_or_else(none)?)?))
    }
}
