//! Chooses the path for this process, and becomes the SDK's client.
//!
//! Each of AMD's libraries offers its table of functions to rocprofiler-register as it starts. That hands it to the
//! SDK if there is a tool, and aborts if there is then no SDK. So we never look like a tool. The preloaded library
//! calls us around each offer, and we load and check the SDK ourselves before we ask for the tables.

use super::flusher;
use super::variables::{self, Saved};
use crate::hsa::origin;
use std::cell::RefCell;
use std::env;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use wakeline_amd::sdk::abi::*;
use wakeline_amd::sdk::{Absence, FORCE_LOAD, NAMED_SDK, Sdk};
use wakeline_gpu::{errno, os, spool};
use wakeline_spool::Trouble;
use wakeline_spool::record::UNKNOWN;

/// Without it, HSA loads no tool of the older kind once the SDK has its table.
const OLDER_TOOLS: &str = "HSA_TOOLS_ROCPROFILER_V1_TOOLS";

static SDK: OnceLock<Sdk> = OnceLock::new();
/// How our `initialize` went, if the SDK has called it.
static OUTCOME: OnceLock<Result<(), String>> = OnceLock::new();
/// Whether the SDK is the path.
static CHOICE: OnceLock<bool> = OnceLock::new();
static HAS_HSA: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// One for each offer that this thread is in.
    static OFFERS: RefCell<Vec<Option<Saved>>> = const { RefCell::new(Vec::new()) };
}

/// For when HSA loads us as a tool of the older kind. If the path is still open, that settles it.
pub fn takes_the_place_of_hooks() -> bool {
    let is_client = *CHOICE.get_or_init(|| false);
    if is_client && !HAS_HSA.load(SeqCst) {
        let cause =
            "HSA was built without rocprofiler-register, so rocprofiler-sdk sees no kernels or copies";
        crate::report_unavailable(cause);
    }
    is_client
}

/// `table` names the library that makes the offer, and `register` is the path of rocprofiler-register.
#[unsafe(no_mangle)]
unsafe extern "C" fn wakeline_internal_offer_begins(table: *const c_char, register: *const c_char) {
    let _errno = errno::Preserved::new();
    // SAFETY: the preloaded library passes two C strings.
    let [table, register] = [table, register].map(|text| unsafe { CStr::from_ptr(text) }.to_bytes());
    let is_outermost = OFFERS.try_with(|offers| {
        offers.borrow_mut().push(None);
        offers.borrow().len() == 1
    });
    let is_runtime = matches!(table, b"hip" | b"hsa");
    // Other offers come as a library loads, when the program may yet fork, or never use a GPU. But another
    // tool has the SDK start at the first, and it then takes no more clients.
    if is_outermost == Ok(true) && (is_runtime || has_other_tool()) && spool::connect() {
        if table == b"hsa" && env::var_os(OLDER_TOOLS).is_none() {
            variables::set(OLDER_TOOLS, "1");
        }
        let saved = Saved::now();
        let folder = Path::new(OsStr::from_bytes(register)).parent().unwrap_or(Path::new("/"));
        if *CHOICE.get_or_init(|| choose(folder))
            && let Some(sdk) = SDK.get()
        {
            variables::set(FORCE_LOAD, "1");
            variables::set(NAMED_SDK, &sdk.path);
            if is_runtime && crate::connect() {
                HAS_HSA.fetch_or(table == b"hsa", SeqCst);
                origin::find_runtimes();
                flusher::start(sdk);
            }
        }
        OFFERS.with_borrow_mut(|offers| offers[0] = Some(saved));
    }
}

#[unsafe(no_mangle)]
extern "C" fn wakeline_internal_offer_ends() {
    let _errno = errno::Preserved::new();
    if let Ok(Some(Some(saved))) = OFFERS.try_with(|offers| offers.borrow_mut().pop()) {
        saved.restore();
    }
}

fn has_other_tool() -> bool {
    // SAFETY: the name is a C string.
    let is_exported = unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"rocprofiler_configure".as_ptr());
        libc::dlerror();
        !symbol.is_null()
    };
    is_exported || ["ROCP_TOOL_LIBRARIES", NAMED_SDK].into_iter().any(|name| variables::get(name).is_some())
}

fn choose(folder: &Path) -> bool {
    let outcome = join(folder);
    match &outcome {
        Ok(sdk) => note_path(&format!("AMD's runtimes are recorded through rocprofiler-sdk {}", sdk.version)),
        Err(Absence::Refused(cause)) => note_path(cause),
        Err(Absence::Missing) => {}
    }
    outcome.is_ok()
}

fn note_path(sentence: &str) {
    spool::notice(Trouble::RocmPath, UNKNOWN, sentence);
}

fn join(folder: &Path) -> Result<&'static Sdk, Absence> {
    if variables::get("HSA_TOOLS_DISABLE_REGISTER").is_some_and(|value| value == "1") {
        return Err(Absence::Refused("HSA_TOOLS_DISABLE_REGISTER keeps rocprofiler-sdk out".into()));
    }
    // The SDK's threads must take none of the program's signals.
    let _signals = os::block_signals();
    let sdk = variables::get(NAMED_SDK).map_or_else(|| Sdk::find(folder), |path| Sdk::load(path.as_ref()))?;
    let sdk = SDK.get_or_init(|| sdk);
    if has_other_tool()
        && let Ok(path) = CString::new(sdk.path.as_os_str().as_bytes())
    {
        // As rocprofiler-register would have loaded it: a tool need not be linked to it.
        // SAFETY: the path is a C string.
        unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_GLOBAL) };
    }
    if spool::request().samples_pcs {
        variables::set("ROCPROFILER_PC_SAMPLING_BETA_ENABLED", "1");
    }
    // Later versions ask rocprofiler-register for the tables that it has been offered so far.
    variables::set(NAMED_SDK, &sdk.path);
    let status = (sdk.functions.force_configure)(configure);
    let outcome = OUTCOME.get().cloned().unwrap_or_else(|| match status {
        ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED => {
            Err("Another tool has started rocprofiler-sdk, which takes no more clients".into())
        }
        _ => sdk.check(status, "take a client").and(Err("rocprofiler-sdk did not start its client".into())),
    });
    outcome.map(|()| sdk).map_err(Absence::Refused)
}

extern "C" fn configure(
    _: u32,
    _: *const c_char,
    _: u32,
    client: &mut rocprofiler_client_id_t,
) -> &'static rocprofiler_tool_configure_result_t {
    extern "C" fn initialize(_: usize, _: usize) -> i32 {
        let outcome = SDK.get().map(|sdk| OUTCOME.get_or_init(|| super::initialize(sdk)));
        if matches!(outcome, Some(Ok(()))) { 0 } else { -1 }
    }
    extern "C" fn finalize(_: usize) {
        SDK.get().inspect(|sdk| flusher::finish(sdk));
        super::counting::finish();
    }
    static CLIENT: rocprofiler_tool_configure_result_t = rocprofiler_tool_configure_result_t {
        size: size_of::<rocprofiler_tool_configure_result_t>(),
        initialize,
        finalize,
        tool_data: 0,
    };
    client.name = c"Wakeline".as_ptr();
    &CLIENT
}
