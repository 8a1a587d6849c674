//! The markers as built-in functions of CPython, for `python/wakeline/_native.py`.
//!
//! A call through ctypes costs several times what recording does. These use only the stable ABI, and
//! so fit every version. The package may be older or newer than this library: functions may be added
//! at the end, and none may change.

use crate::markers::{self, begin_text, counter_text, mark_text};
use crate::{open_ranges, thread};
use core::ffi::{CStr, c_char, c_int};
use core::ptr::{null, null_mut};
use core::slice;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};
use wakeline_spool::Source;

type Object = *mut ();

/// The interpreter's own functions. The package keeps them for ever.
#[repr(C)]
struct Interpreter {
    increment_references: unsafe extern "C" fn(Object),
    bytes_as_string_and_size: unsafe extern "C" fn(Object, &mut *const u8, &mut usize) -> c_int,
    float_as_double: unsafe extern "C" fn(Object) -> f64,
}

static INTERPRETER: AtomicPtr<Interpreter> = AtomicPtr::new(null_mut());

/// `PyMethodDef`
#[repr(C)]
pub struct Method {
    pub name: *const c_char,
    pub function: Function,
    pub flags: c_int,
    documentation: *const c_char,
}
// SAFETY: it points only at constants.
unsafe impl Sync for Method {}

/// `none` is what the package binds each function to, and so what each can return.
pub type Function = unsafe extern "C" fn(none: Object, arguments: *const Object, count: usize) -> Object;
pub const METH_FASTCALL: c_int = 0x80;

const fn method(name: &'static CStr, function: Function) -> Method {
    Method { name: name.as_ptr(), function, flags: METH_FASTCALL, documentation: null() }
}

/// The package passes text as `bytes` and a value as `float`, so no conversion fails.
macro_rules! methods {
    ($($name:literal ($($argument:ident),*) $body:expr;)*) => {
        &[$({
            unsafe extern "C" fn function(none: Object, arguments: *const Object, count: usize) -> Object {
                // SAFETY: that is how Python calls a function of this kind, with its lock held.
                unsafe {
                    let arguments = if count == 0 { &[] } else { slice::from_raw_parts(arguments, count) };
                    if let &[$($argument),*] = arguments {
                        $body;
                    }
                    (interpreter().increment_references)(none);
                }
                none
            }
            method($name, function)
        }),*]
    };
}

static METHODS: &[Method] = methods! {
    c"begin"(text) with_bytes(text, |text| begin_text(text.as_ptr(), text.len()));
    c"end"() markers::end();
    c"mark"(text) with_bytes(text, |text| mark_text(text.as_ptr(), text.len()));
    c"counter"(text, value)
        with_bytes(text, |text| counter_text(text.as_ptr(), text.len(), (interpreter().float_as_double)(value)));
    c"step"() markers::step();
    c"start"() markers::switch(true);
    c"stop"() markers::switch(false);
    // A range is known by the address of an object that outlives it.
    c"begin_range"(key, text) with_bytes(text, |text| {
        thread::current().inspect(|thread| open_ranges::start(thread, Source::Wakeline, 0, key as u64, text));
    });
    c"end_range"(key) thread::current().inspect(|thread| open_ranges::stop(thread, Source::Wakeline, 0, key as u64));
};

/// # Safety
/// A method has been handed out.
unsafe fn interpreter() -> &'static Interpreter {
    // SAFETY: it was stored before that.
    unsafe { &*INTERPRETER.load(Acquire) }
}

/// # Safety
/// Only a method calls it, with one of its arguments.
unsafe fn with_bytes(object: Object, work: impl FnOnce(&[u8])) {
    let (mut start, mut length) = (null(), 0);
    // SAFETY: the caller's promise. The bytes last as long as the object.
    unsafe {
        if (interpreter().bytes_as_string_and_size)(object, &mut start, &mut length) == 0 {
            work(slice::from_raw_parts(start, length));
        }
    }
}

/// Null past the last one, and in a process that is not recorded.
#[unsafe(no_mangle)]
extern "C" fn wakeline_python_method(interpreter: *mut Interpreter, index: usize) -> Option<&'static Method> {
    INTERPRETER.store(interpreter, Release);
    thread::current().and(METHODS.get(index))
}
