//! Keeping Wakeline's own markers working while DFTracer wraps the C library through GOTCHA.
//!
//! The markers are asked for with an `fcntl`, and DFTracer's wrapper drops the last argument of a command
//! that it does not know. So that call is answered before it gets there.

use crate::foreign::{Binding, Call, Context, StandIn, Then};
use crate::markers::{FIND_MARKERS, MARKERS, Markers, bytes_of};
use crate::thread::Thread;
use core::ffi::c_char;

/// `gotcha_binding_t`
#[repr(C)]
struct Wrapping {
    name: *const c_char,
    wrapper: usize,
    handle: usize,
}

static FCNTL: StandIn = StandIn {
    enter: |_, call| match [0, 1].map(|index| call.argument(index) as i32) {
        [-1, FIND_MARKERS] => Then::Instead(answer as _),
        _ => Then::Jump,
    },
};

extern "C" fn answer(_: i32, _: i32, found: &mut *const Markers) -> i32 {
    *found = &MARKERS;
    -1
}

/// `gotcha_wrap`
pub fn wrap(_: &Thread, call: &mut Call) -> Then {
    for index in 0..(call.argument(1) as i32).max(0) as usize {
        // SAFETY: it takes that many, which DFTracer has built at run time.
        let (wrapping, name) = unsafe {
            let wrapping = &mut *(call.argument(0) as *mut Wrapping).add(index);
            let name = bytes_of(wrapping.name);
            (wrapping, name)
        };
        if matches!(name, b"fcntl" | b"fcntl64") && wrapping.wrapper != 0 {
            let binding = Binding { stand_in: &FCNTL, real: wrapping.wrapper, context: Context::default() };
            wrapping.wrapper = binding.stub().unwrap_or(wrapping.wrapper);
        }
    }
    Then::Jump
}
