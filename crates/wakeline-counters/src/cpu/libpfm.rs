//! The vendors' own event names, from libpfm4 where it is installed.

use super::Event;
use perf_event_open_sys::bindings::perf_event_attr;
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::zeroed;
use std::sync::{LazyLock, Mutex, MutexGuard};

// From perfmon/pfmlib.h. A `size` of zero stands for a structure's first layout, which these are.
const OS_PERF_EVENT: c_int = 1;
const KERNEL_AND_USER: c_int = 0x1 | 0x8;
const ERROR_NOT_FOUND: c_int = -4;
const PMU_TYPE_CORE: c_int = 1;
const ATTRIBUTE_UNIT_MASK: c_int = 1;
/// Above `PFM_PMU_MAX`, which grows with each release.
const MOST_PMUS: c_int = 4096;

#[repr(C)]
struct EncodeArgument {
    attributes: *mut perf_event_attr,
    rest: [u64; 4],
}

#[repr(C)]
struct PmuInfo {
    name: *const c_char,
    description: *const c_char,
    size: usize,
    pmu: c_int,
    kind: c_int,
    events: c_int,
    first_event: c_int,
    counts: [c_int; 3],
    /// The lowest bit says that it is present.
    flags: u32,
}

/// `pfm_event_info_t` and `pfm_event_attr_info_t`, which start alike.
#[repr(C)]
struct Info {
    name: *const c_char,
    description: *const c_char,
    alias_of: *const c_char,
    size: usize,
    code: u64,
    attribute_kind: c_int,
    unused: [c_int; 2],
    event_attributes: c_int,
    rest: [u64; 2],
}

struct Library {
    encode: unsafe extern "C" fn(*const c_char, c_int, c_int, &mut EncodeArgument) -> c_int,
    explain: extern "C" fn(c_int) -> *const c_char,
    pmu_info: extern "C" fn(c_int, &mut PmuInfo) -> c_int,
    next_event: extern "C" fn(c_int) -> c_int,
    event_info: extern "C" fn(c_int, c_int, &mut Info) -> c_int,
    attribute_info: extern "C" fn(c_int, c_int, c_int, &mut Info) -> c_int,
}

/// Locked, since the library keeps state of its own.
fn library() -> Option<MutexGuard<'static, Library>> {
    static LIBRARY: LazyLock<Option<Mutex<Library>>> = LazyLock::new(|| load().map(Mutex::new));
    LIBRARY.as_ref()?.lock().ok()
}

fn load() -> Option<Library> {
    let library = wakeline_gpu::loader::Library::load("libpfm.so.4".as_ref())?;
    // SAFETY: these are the functions' types in pfmlib.h.
    unsafe {
        let initialize: extern "C" fn() -> c_int = library.function("pfm_initialize")?;
        (initialize() == 0).then_some(Library {
            encode: library.function("pfm_get_os_event_encoding")?,
            explain: library.function("pfm_strerror")?,
            pmu_info: library.function("pfm_get_pmu_info")?,
            next_event: library.function("pfm_get_event_next")?,
            event_info: library.function("pfm_get_event_info")?,
            attribute_info: library.function("pfm_get_event_attr_info")?,
        })
    }
}

fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the library's strings are static and end in a NUL.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into()
}

/// What `fill` wrote, if it succeeded. Only for the structures above.
fn ask<T>(fill: impl FnOnce(&mut T) -> c_int) -> Option<T> {
    // SAFETY: they hold only integers and raw pointers.
    let mut answer = unsafe { zeroed() };
    (fill(&mut answer) == 0).then_some(answer)
}

/// None if it has no such event. An error is its complaint about the masks or modifiers.
pub fn encode(name: &str) -> Option<Result<Event, String>> {
    // It would take a comma for the end of the name.
    let name = CString::new(name).ok().filter(|_| !name.contains(','))?;
    let library = library()?;
    let mut attributes = perf_event_attr::default();
    let mut argument = EncodeArgument { attributes: &mut attributes, rest: [0; 4] };
    // SAFETY: the name ends in a NUL, and the attributes outlive the call.
    match unsafe { (library.encode)(name.as_ptr(), KERNEL_AND_USER, OS_PERF_EVENT, &mut argument) } {
        0 => Some(Ok(Event {
            kind: attributes.type_,
            // SAFETY: every member of these unions is an integer.
            config: unsafe {
                [attributes.config, attributes.__bindgen_anon_3.config1, attributes.__bindgen_anon_4.config2]
            },
            excludes_user: attributes.exclude_user() != 0,
            excludes_kernel: attributes.exclude_kernel() != 0,
        })),
        ERROR_NOT_FOUND => None,
        error => Some(Err(text((library.explain)(error)))),
    }
}

fn core_pmus(library: &Library) -> impl Iterator<Item = PmuInfo> {
    let all = (0..MOST_PMUS).filter_map(|pmu| ask(|info| (library.pmu_info)(pmu, info)));
    all.filter(|pmu| pmu.flags & 1 != 0 && pmu.kind == PMU_TYPE_CORE)
}

/// Its names for this machine's cores, or None where it cannot be loaded.
pub fn native_pmus() -> Option<Vec<String>> {
    library().map(|library| core_pmus(&library).map(|pmu| text(pmu.name)).collect())
}

/// The name and description of each event of this machine's cores, once for each of its masks.
pub fn events() -> Vec<(String, String)> {
    let Some(library) = library() else { return Vec::new() };
    let mut events = Vec::new();
    for pmu in core_pmus(&library) {
        let indices =
            std::iter::successors(Some(pmu.first_event), |index| Some((library.next_event)(*index)));
        for index in indices.take_while(|index| *index >= 0) {
            let Some(event) = ask(|info| (library.event_info)(index, OS_PERF_EVENT, info)) else { continue };
            let (name, before) = (text(event.name), events.len());
            let masks = (0..event.event_attributes)
                .filter_map(|number| ask(|info| (library.attribute_info)(index, number, OS_PERF_EVENT, info)))
                .filter(|attribute| attribute.attribute_kind == ATTRIBUTE_UNIT_MASK);
            events.extend(masks.map(|mask| (format!("{name}:{}", text(mask.name)), text(mask.description))));
            if events.len() == before {
                events.push((name, text(event.description)));
            }
        }
    }
    events
}
