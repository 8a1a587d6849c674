//! `hipRegisterTracerCallback`, the hook that HIP has for roctracer. It tells of each call, and of finished work.

use super::abi::*;
use super::{agents, prompter};
use crate::hip::{self, Api, Arguments, Layout, streams};
use crate::work::{TO_HOST, Work};
use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::sync::OnceLock;
use wakeline_gpu::loader::{self, Library};
use wakeline_gpu::memory::{self, Block};
use wakeline_gpu::{errno, spool};
use wakeline_spool::plugin::HIP_HOOK_TAKEN;
use wakeline_spool::record::UNKNOWN;
use wakeline_spool::{GpuKind, Op};

/// The hook is internal, so a later version may lay its data out otherwise.
const KNOWN_VERSIONS: [&str; 2] = ["libamdhip64.so.7", "libamdhip64.so.6"];
/// HIP cannot be asked for its highest id. That of 7.1 is 444.
const ID_LIMIT: u32 = 2048;
const OP_ID_DISPATCH: u32 = 0;
const OP_ID_COPY: u32 = 1;
const TRACED: i32 = 0;
const IGNORED: i32 = -1;

/// What HIP keeps on its stack during a call.
#[repr(C)]
struct Call {
    data: hip_api_data_t,
    for_the_tool: [u64; 2],
    on_entry: Option<unsafe extern "C" fn(u32, *mut Call)>,
    on_exit: Option<unsafe extern "C" fn(u32, *mut Call)>,
}

/// The functions that we follow, by id.
static APIS: OnceLock<Vec<Option<Box<Api>>>> = OnceLock::new();

wakeline_gpu::functions! {
    struct Devices {
        safe current = hipGetDevice(&mut u32);
    }
}

static GET_DEVICE: OnceLock<Option<Devices>> = OnceLock::new();

/// Does nothing in a program without HIP.
pub fn attach() -> Result<(), String> {
    if APIS.get().is_some() {
        return Ok(());
    }
    let Some(library) = KNOWN_VERSIONS.iter().find_map(|name| Library::already_loaded(Path::new(name)))
    else {
        return loader::find_object("libamdhip64").map_or(Ok(()), |path| {
            Err(format!("{} is not HIP 6 or 7", path.file_name().unwrap_or_default().display()))
        });
    };
    type NameOf = extern "C" fn(u32) -> *const c_char;
    type Register = extern "C" fn(unsafe extern "C" fn(u32, u32, *mut c_void) -> i32);
    // SAFETY: these are the functions' types in HIP's source.
    let (name_of, register) = unsafe {
        (
            library.function::<NameOf>("hipApiName").ok_or("HIP lacks hipApiName")?,
            library
                .function::<Register>("hipRegisterTracerCallback")
                .ok_or("HIP lacks hipRegisterTracerCallback")?,
        )
    };
    // SAFETY: the names are constants of a library that stays loaded.
    let name_of = |id| unsafe { CStr::from_ptr(name_of(id)) }.to_str().ok();
    let choose = |id| Api::named(name_of(id)?, spool::request().records_every_call).map(Box::new);
    APIS.get_or_init(|| (0..ID_LIMIT).map(choose).collect());
    GET_DEVICE.get_or_init(|| Devices::resolve(library).ok());
    register(on_event);
    prompter::start(library)
}

fn api(id: u32) -> Option<&'static Api> {
    APIS.get()?.get(id as usize)?.as_deref()
}

/// Without `data`, HIP is only asking whether we want such events.
unsafe extern "C" fn on_event(domain: u32, id: u32, data: *mut c_void) -> i32 {
    match domain {
        ACTIVITY_DOMAIN_HIP_API if api(id).is_some() && !hip::is_inside() && crate::recorder().is_some() => {
            let call = data.cast::<Call>();
            if !call.is_null() {
                // SAFETY: HIP leaves these for us to fill in.
                unsafe {
                    (&raw mut (*call).data.correlation_id).write(super::next_correlation() as u64);
                    (&raw mut (*call).on_entry).write(Some(on_entry));
                    (&raw mut (*call).on_exit).write(Some(on_exit));
                }
            }
            TRACED
        }
        ACTIVITY_DOMAIN_HIP_OPS if matches!(id, OP_ID_DISPATCH | OP_ID_COPY) => {
            // SAFETY: this is what HIP passes in that domain.
            unsafe { data.cast::<activity_record_t>().as_ref().inspect(|record| on_work(id, record)) };
            TRACED
        }
        HIP_HOOK_TAKEN => {
            crate::recorder().inspect(|_| streams::change().forget());
            IGNORED
        }
        _ => IGNORED,
    }
}

/// What a reset of the device frees. The low numbers are HSA's.
fn context_of(ordinal: u32) -> u64 {
    1 << 32 | u64::from(ordinal)
}

unsafe fn arguments_of(api: &Api, call: *const Call) -> Arguments {
    // SAFETY: HIP has filled in the arguments of that function.
    unsafe { Arguments::read(api, (&raw const (*call).data.args).cast(), Layout::WithCopies) }
}

fn tell_tools(api: &'static Api, is_entry: bool, call: *const Call) {
    let arguments = call.wrapping_byte_add(std::mem::offset_of!(Call, data.args)).cast();
    hip::tell_tools(api, is_entry, Layout::WithCopies, arguments, None);
}

unsafe extern "C" fn on_entry(id: u32, call: *mut Call) {
    let _errno = errno::Preserved::new();
    let Some(api) = api(id) else { return };
    tell_tools(api, true, call);
    // SAFETY: HIP passes the call that `on_event` has prepared.
    let (arguments, correlation) = unsafe { (arguments_of(api, call), (*call).data.correlation_id) };
    // We hear neither that `hipSetDevice` has failed, nor of calls while another tracer has the hook. The
    // question clears the last error, as each of these calls is about to do.
    if let Some(Some(devices)) =
        GET_DEVICE.get().filter(|_| api.is_main || api.resets() || api.creates_stream())
    {
        let mut ordinal = 0;
        hip::correct_device(|| ((devices.current)(&mut ordinal) == 0).then_some(ordinal));
    }
    if api.frees() {
        // On entry, because another thread can be given the address before this call has returned.
        memory::lock().freed(arguments.handle..arguments.handle.saturating_add(1));
    } else if api.resets() {
        memory::lock().context_ends(context_of(hip::current_device()));
    } else if api.function.op == Op::Launch {
        prompter::note_launch();
    }
    hip::enter(api, correlation as i64, arguments);
}

unsafe extern "C" fn on_exit(id: u32, call: *mut Call) {
    let _errno = errno::Preserved::new();
    // HIP does not give the result here.
    let mut has_failed = false;
    if let Some(api) = api(id).filter(|api| api.allocates()) {
        // SAFETY: as on entry, and an allocation has an answer.
        let (address, Arguments { bytes, stream, .. }) =
            unsafe { (arguments_of(api, call).answer(), arguments_of(api, call)) };
        has_failed = address == 0;
        let ordinal =
            stream.and_then(|stream| streams::lock().ordinal_of(stream)).unwrap_or_else(hip::current_device);
        if let Some((device, bytes)) = agents::number_of_ordinal(ordinal).zip(bytes).filter(|_| !has_failed) {
            memory::lock().allocated(address, Block { device, context: context_of(ordinal), bytes });
        }
    }
    hip::leave(has_failed);
    api(id).inspect(|api| tell_tools(api, false, call));
}

unsafe fn on_work(op: u32, record: &activity_record_t) {
    let _errno = errno::Preserved::new();
    let bytes = record.bytes as i64;
    // Its kind is one of OpenCL's types of command.
    let (kind, name, bytes): (_, &[u8], _) = match record.kind {
        _ if op == OP_ID_DISPATCH && bytes == 0 => (GpuKind::Kernel, b"", UNKNOWN),
        _ if op == OP_ID_DISPATCH => {
            // SAFETY: a kernel has its name in that place.
            (GpuKind::Kernel, unsafe { CStr::from_ptr(bytes as _) }.to_bytes(), UNKNOWN)
        }
        0x11F3 | 0x1201 => (GpuKind::Copy, TO_HOST, bytes),
        0x11F4 | 0x1202 => (GpuKind::Copy, b"host to device", bytes),
        0x11F5 | 0x1203 => (GpuKind::Copy, b"device to device", bytes),
        0x1207 => (GpuKind::Fill, b"fill", bytes),
        0x1208 => (GpuKind::Fill, b"fill", UNKNOWN),
        _ => (GpuKind::Copy, b"copy", UNKNOWN),
    };
    let work = Work {
        kind,
        name,
        times: [record.begin_ns, record.end_ns],
        device: agents::number_of_node(record.device_id.into()),
        queue: record.queue_id as i64,
        correlation: record.correlation_id as i64,
        bytes,
    };
    work.record(|label, shape| shape.iter().for_each(|shape| shape.describe(label)));
}
