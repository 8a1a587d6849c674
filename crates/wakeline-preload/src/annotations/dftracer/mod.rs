//! DFTracer's C and C++ APIs, whose regions are known by a handle that any thread may use.
//!
//! Its library is always called. To stand it down, it is kept from seeing the variables that enable it.

mod gotcha;
mod python;

use super::{Put, Values, stands_in_for, text};
use crate::arch::Caller;
use crate::elf::Object;
use crate::foreign::{Call, Context, Library, StandIn, Then};
use crate::thread::Thread;
use crate::{getenv, open_ranges};
use core::ffi::CStr;
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::{AnnotationMark, Fixed};
use wakeline_spool::{Channel, Source, Value};

const SOURCE: Source = Source::Dftracer;
const GET_TIME: &str = "_ZN8dftracer12DFTracerCore8get_timeEv";
const METADATA_EVENT: i32 = 1;

pub static LIBRARY: Library = Library {
    channel: None,
    probe: GET_TIME,
    accept,
    // Its C names have no prefix, so another library's `initialize_region` could be taken for it.
    hooks_lookups: false,
    find_hook: None,
    hooks: &[
        (&["initialize_main", "initialize_no_bind"], StandIn { enter: initialize }),
        (
            &["initialize_region"],
            StandIn { enter: |_, _| Then::Return(|thread, call| begun(thread, call, call.result, 0)) },
        ),
        (
            // The second is that of DFTracer 1, as below.
            &["_ZN8DFTracerC1EPKcS1_i14TraceEventType", "_ZN8DFTracerC1EPKcS1_i"],
            StandIn { enter: |_, _| Then::Return(|thread, call| begun(thread, call, call.argument(0), 1)) },
        ),
        (
            &[
                "update_metadata_int",
                "update_metadata_int_type",
                "_ZN8DFTracer6updateEPKci12MetadataType",
                "_ZN8DFTracer6updateEPKci",
            ],
            StandIn { enter: |thread, call| update(thread, call, integer(call, 2)) },
        ),
        (
            &[
                "update_metadata_string",
                "update_metadata_string_type",
                "_ZN8DFTracer6updateEPKcS1_12MetadataType",
                "_ZN8DFTracer6updateEPKcS1_",
            ],
            StandIn { enter: |thread, call| update(thread, call, Value::Text(string(call, 2))) },
        ),
        (
            &["finalize_region", "_ZN8DFTracer8finalizeEv", "_ZN8DFTracerD1Ev"],
            StandIn { enter: |thread, call| end(thread, call, call.argument(0)) },
        ),
        (&["finalize_region_cleanup"], StandIn { enter: clean_up }),
        (&["set_app_metadata_int"], StandIn { enter: |thread, call| set(thread, call, integer(call, 1)) }),
        (
            &["set_app_metadata_string"],
            StandIn { enter: |thread, call| set(thread, call, Value::Text(string(call, 1))) },
        ),
        // The library's own import.
        (&["gotcha_wrap"], StandIn { enter: gotcha::wrap }),
        // Those of its Python module.
        (&["PyCMethod_New", "PyCFunction_NewEx"], StandIn { enter: python::define }),
        (&[GET_TIME], StandIn { enter: |_, _| Then::Return(python::got_time) }),
    ],
};

/// A process may hold two copies of the library, of which one gets the other's calls to itself.
fn accept(caller: &Object, provider: &Object) -> Option<Context> {
    let is_hooked = match caller.defines(GET_TIME) {
        true => provider.defines("gotcha_wrap"),
        false => provider.defines(GET_TIME) || python::is_module(caller),
    };
    is_hooked.then(Context::default)
}

pub fn holds(address: usize) -> bool {
    Object::containing(address).is_some_and(|(object, _)| object.defines(GET_TIME))
}

/// Whether `getenv` is to say that this variable is not set. pydftracer and the program still see it.
#[cold]
pub fn must_not_see(variable: &CStr, caller: Caller) -> bool {
    let Some(name) = variable.to_bytes().strip_prefix(b"DFTRACER_").filter(|_| stands_in_for(SOURCE)) else {
        return false;
    };
    if name == b"TIME_METRIC" {
        python::choose_unit(getenv::value(variable).unwrap_or_default().to_bytes());
    }
    matches!(name, b"ENABLE" | b"CONFIGURATION" | b"BIND_SIGNALS") && holds(caller.return_address)
}

fn string<'a>(call: &Call, index: usize) -> &'a [u8] {
    // SAFETY: each hook asks for one of its function's C strings.
    unsafe { text(call, index) }
}

fn integer(call: &Call, index: usize) -> Value<'static> {
    Value::Signed((call.argument(index) as i32).into())
}

fn initialize(thread: &Thread, call: &mut Call) -> Then {
    note_files(thread, string(call, 0), string(call, 1));
    Then::Jump
}

/// For `wakeline as`, which writes the file in the library's place. It does not ask the gate, or a job
/// that starts with that shut would lose its file's name and its folders.
fn note_files(thread: &Thread, log_file: &[u8], data_dirs: &[u8]) {
    let all = [("log_file", log_file), ("data_dirs", data_dirs)];
    let given = || all.iter().filter(|(_, path)| !path.is_empty());
    if stands_in_for(SOURCE) && thread.spool().is_enabled(Channel::Regions) && given().next().is_some() {
        let values = |put: Put| given().for_each(|(key, path)| put(key.as_bytes(), Value::Text(path)));
        let record = AnnotationMark { source: SOURCE, at: thread.now() };
        super::append(thread, &record.words(), b"initialize", &values, Loss::Event);
    }
}

fn metadata(thread: &Thread, key: &[u8], value: Value) {
    super::mark(thread, SOURCE, b"metadata", &|put| put(key, value));
}

fn set(thread: &Thread, call: &Call, value: Value) -> Then {
    metadata(thread, string(call, 0), value);
    Then::Jump
}

/// The arguments from `first` on are a name, a category and the type of the event.
fn begun(thread: &Thread, call: &Call, handle: usize, first: usize) {
    let (name, category) = (string(call, first), Value::Text(string(call, first + 1)));
    if call.argument(first + 2) as i32 == METADATA_EVENT {
        return metadata(thread, name, category);
    }
    let values: Values = &|put| put(b"cat", category);
    open_ranges::keep(thread, call.binding.real, handle as u64, || {
        super::begin(thread, SOURCE, name, values)
    });
}

fn update(thread: &Thread, call: &Call, value: Value) -> Then {
    if let Some(region) = open_ranges::find(thread, SOURCE, call.binding.real, call.argument(0) as u64) {
        super::update(thread, region, &|put| put(string(call, 1), value));
    }
    Then::Jump
}

fn end(thread: &Thread, call: &Call, handle: usize) -> Then {
    if let Some(region) = open_ranges::take(thread, SOURCE, call.binding.real, handle as u64) {
        super::end(thread, region);
    }
    Then::Jump
}

fn clean_up(thread: &Thread, call: &mut Call) -> Then {
    // SAFETY: the compiler passes the address of the variable that holds the handle.
    match unsafe { (call.argument(0) as *const usize).as_ref() } {
        Some(&handle @ 1..) => end(thread, call, handle),
        _ => Then::Jump,
    }
}
