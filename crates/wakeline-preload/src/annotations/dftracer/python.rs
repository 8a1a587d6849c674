//! pydftracer, which times a region with `get_time` and tells its native module once that is over.
//!
//! The module keeps an event's values in C++ containers, and only under `DFTRACER_INC_METADATA`. So its
//! functions are hooked as it defines them, and their arguments are read through CPython's stable ABI.
//! That may allocate, which is safe here: no signal handler or allocator calls a function of Python's.

use super::{SOURCE, metadata, note_files};
use crate::annotations::{Put, append, stands_in_for};
use crate::elf::Object;
use crate::foreign::{Binding, Call, StandIn, Then};
use crate::markers::bytes_of;
use crate::python::{METH_FASTCALL, Method};
use crate::runtimes::notice_unseen;
use crate::thread::Thread;
use crate::{counters, spool};
use core::ffi::{CStr, c_char, c_int};
use core::mem::transmute;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI64, AtomicUsize};
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::{AnnotationLogged, AnnotationMoment, Fixed, PydftracerLoaded};
use wakeline_spool::{Channel, Value};

const METH_KEYWORDS: c_int = 2;

/// The nanoseconds in one unit of DFTracer's times.
static UNIT_NS: AtomicI64 = AtomicI64::new(1000);

pub fn is_module(object: &Object) -> bool {
    ["PyInit_dftracer", "PyInit_dftracer_dbg"].iter().any(|name| object.defines(name))
}

/// A library that is stood down reads `DFTRACER_TIME_METRIC`, and will tell the program of that unit.
pub fn choose_unit(metric: &[u8]) {
    let unit_ns = match metric {
        b"NS" => 1,
        b"MS" => 1_000_000,
        b"SEC" => 1_000_000_000,
        _ => 1000,
    };
    UNIT_NS.store(unit_ns, Relaxed);
}

/// A `PyObject *`
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Python(usize);

/// Declares the interpreter's functions, which [`find_interpreter`] must have found before any is called.
macro_rules! interpreter {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_camel_case_types)]
        enum Function { $($name),* }
        const NAMES: &[&str] = &[$(stringify!($name)),*];
        $(#[allow(non_snake_case)]
        unsafe fn $name($($argument: $type),*) $(-> $result)? {
            let address = ADDRESSES[Function::$name as usize].load(Relaxed);
            // SAFETY: that is its type.
            unsafe { transmute::<usize, unsafe extern "C" fn($($type),*) $(-> $result)?>(address)($($argument),*) }
        })*
    };
}

interpreter! {
    PyDict_GetItemString(dict: Python, key: *const c_char) -> Python;
    PyDict_Next(dict: Python, place: &mut isize, key: &mut Python, value: &mut Python) -> c_int;
    PyErr_Clear();
    PyErr_Occurred() -> Python;
    PyFloat_AsDouble(number: Python) -> f64;
    PyLong_AsLongLong(number: Python) -> i64;
    PyTuple_GetItem(tuple: Python, index: usize) -> Python;
    PyTuple_Size(tuple: Python) -> isize;
    PyUnicode_AsUTF8AndSize(text: Python, bytes: &mut usize) -> *const u8;
}

static ADDRESSES: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

fn find_interpreter(one_function: usize) -> Option<()> {
    let (interpreter, _) = Object::containing(one_function)?;
    NAMES.iter().zip(&ADDRESSES).try_for_each(|(name, address)| {
        interpreter.function(name.as_bytes(), false).map(|found| address.store(found, Relaxed))
    })
}

/// One comes only from the arguments of a hooked call that has succeeded, and is used within its hook. So it
/// is alive, the interpreter's lock is held, and no exception is pending.
impl Python {
    fn some(self) -> Option<Self> {
        (self.0 != 0).then_some(self)
    }

    /// `None`, and no exception, if it is of another type.
    fn checked<T>(result: T) -> Option<T> {
        // SAFETY: see above.
        unsafe { PyErr_Occurred().some().inspect(|_| PyErr_Clear()).is_none().then_some(result) }
    }

    fn bytes<'a>(self) -> Option<&'a [u8]> {
        let mut length = 0;
        // SAFETY: see above. The bytes last as long as the object.
        unsafe {
            let start = Self::checked(PyUnicode_AsUTF8AndSize(self, &mut length))?;
            Some(core::slice::from_raw_parts(start, length))
        }
    }

    fn integer(self) -> Option<i64> {
        // SAFETY: see above.
        Self::checked(unsafe { PyLong_AsLongLong(self) })
    }

    fn as_text<'a>(self) -> Option<Value<'a>> {
        self.bytes().map(Value::Text)
    }

    fn as_signed<'a>(self) -> Option<Value<'a>> {
        self.integer().map(Value::Signed)
    }

    fn as_float<'a>(self) -> Option<Value<'a>> {
        // SAFETY: see above.
        Self::checked(unsafe { PyFloat_AsDouble(self) }).map(Value::Float)
    }

    /// None unless it is a tuple.
    fn members(self) -> impl Iterator<Item = Self> {
        // SAFETY: see above.
        let count = self.some().and_then(|tuple| Self::checked(unsafe { PyTuple_Size(tuple) }));
        // SAFETY: the index is within the tuple.
        (0..count.unwrap_or(0) as usize).map(move |index| unsafe { PyTuple_GetItem(self, index) })
    }

    /// None unless it is a dict.
    fn items(self) -> impl Iterator<Item = (Self, Self)> {
        let (mut place, mut key, mut value) = (0, Self(0), Self(0));
        // SAFETY: see above.
        core::iter::from_fn(move || unsafe {
            (PyDict_Next(self, &mut place, &mut key, &mut value) != 0).then_some((key, value))
        })
    }
}

/// An argument of one of the module's functions, given by its position or by its name.
fn argument(call: &Call, position: usize, name: &CStr) -> Option<Python> {
    let [flags, ..] = call.binding.context;
    if flags as c_int & METH_FASTCALL == 0 {
        // SAFETY: such a function gets a tuple, and a dict or null.
        let named =
            || unsafe { PyDict_GetItemString(Python(call.argument(2)).some()?, name.as_ptr()).some() };
        return Python(call.argument(1)).members().nth(position).or_else(named);
    }
    let (count, mut names) = (call.argument(2), Python(call.argument(3)).members());
    let index = match position < count {
        true => position,
        false => count + names.position(|given| given.bytes() == Some(name.to_bytes()))?,
    };
    // SAFETY: such a function gets an array of `count` arguments and then those that are named.
    Some(unsafe { *(call.argument(1) as *const Python).add(index) })
}

macro_rules! functions {
    ($($name:literal $body:expr;)*) => {
        [$(($name, StandIn {
            enter: |_, _| Then::Return(|thread, call| {
                let body: fn(&Thread, &Call) -> Option<()> = $body;
                if call.result != 0 {
                    body(thread, call);
                }
            }),
        })),*]
    };
}

static FUNCTIONS: [(&str, StandIn); 5] = functions! {
    "initialize" |thread, call| {
        let path = |position, name| argument(call, position, name).and_then(Python::bytes).unwrap_or_default();
        note_files(thread, path(0, c"log_file"), path(1, c"data_dirs"));
        None
    };
    "log_event" logged;
    "log_metadata_event" |thread, call| set(thread, call, Python::as_text);
    "set_app_metadata_string" |thread, call| set(thread, call, Python::as_text);
    "set_app_metadata_int" |thread, call| set(thread, call, Python::as_signed);
};

/// The module makes a Python function out of a `PyMethodDef` that it has allocated.
pub fn define(thread: &Thread, call: &mut Call) -> Then {
    // SAFETY: that is the first argument, and nobody else has it yet.
    let (method, name) = unsafe {
        let method = &mut *(call.argument(0) as *mut Method);
        let name = bytes_of(method.name);
        (method, name)
    };
    let Some((_, stand_in)) = FUNCTIONS.iter().find(|(known, _)| known.as_bytes() == name) else {
        return Then::Jump;
    };
    let binding =
        Binding { stand_in, real: method.function as usize, context: [method.flags as usize, 0, 0] };
    let is_readable = method.flags & METH_KEYWORDS != 0 && find_interpreter(call.binding.real).is_some();
    match is_readable.then(|| binding.stub()).flatten() {
        // SAFETY: a stub takes what its function takes.
        Some(stub) => method.function = unsafe { transmute::<usize, crate::python::Function>(stub) },
        None => notice_unseen(thread, name),
    }
    thread.append_detail(&PydftracerLoaded {}, &[]);
    Then::Jump
}

type Read = fn(Python) -> Option<Value<'static>>;

fn set(thread: &Thread, call: &Call, read: Read) -> Option<()> {
    metadata(thread, argument(call, 0, c"key")?.bytes()?, read(argument(call, 1, c"value")?)?);
    Some(())
}

fn logged(thread: &Thread, call: &Call) -> Option<()> {
    const DICTS: [(&CStr, Read); 3] = [
        (c"int_args", Python::as_signed),
        (c"string_args", Python::as_text),
        (c"float_args", Python::as_float),
    ];
    thread.spool().records(Channel::Regions).then_some(())?;
    // A library that is switched off or finalized gives times that are out of range, and drops the event too.
    let ns = |position, name| argument(call, position, name)?.integer()?.checked_mul(UNIT_NS.load(Relaxed));
    let record =
        AnnotationLogged { source: SOURCE, start_ns: ns(2, c"start_time")?, dur_ns: ns(3, c"duration")? };
    let (name, category) = (argument(call, 0, c"name")?.bytes()?, argument(call, 1, c"cat")?.as_text()?);
    let dicts: [_; 3] = core::array::from_fn(|index| argument(call, 4 + index, DICTS[index].0));
    let values = |put: Put| {
        put(b"cat", category);
        for (dict, (_, read)) in dicts.iter().zip(DICTS) {
            for (key, tagged) in dict.iter().flat_map(|dict| dict.items()) {
                // The value follows a tag that says how DFTracer would aggregate it.
                if let Some((key, value)) = key.bytes().zip(read(tagged.members().last().unwrap_or(tagged))) {
                    put(key, value);
                }
            }
        }
    };
    append(thread, &record.words(), name, &values, Loss::Event).then_some(())
}

/// Any time that the program is told may turn out to be an end of a region, so the counters are read.
pub fn got_time(thread: &Thread, call: &mut Call) {
    if stands_in_for(SOURCE) {
        // A library that is stood down has no clock.
        call.result = (spool::read_clock(libc::CLOCK_REALTIME) as i64 / UNIT_NS.load(Relaxed)) as usize;
    }
    // The unit may come from a YAML file, but the size of a time since 1970 gives it away.
    let time = call.result as i64;
    let is_unit = |unit_ns: &i64| time.checked_mul(*unit_ns).is_some_and(|ns| ns > 100_000_000_000_000_000);
    let Some(unit_ns) = [1, 1000, 1_000_000, 1_000_000_000].into_iter().find(is_unit) else { return };
    UNIT_NS.store(unit_ns, Relaxed);
    if thread.spool().records(Channel::Regions) {
        counters::append_with_counts(thread, &AnnotationMoment { time_ns: time * unit_ns });
    }
}
