//! AMD's libraries offer their tables of functions to rocprofiler-register as they start. That is the last
//! moment at which our ROCm library can become a client of rocprofiler-sdk.

use crate::elf::Object;
use crate::environment;
use crate::foreign::lookups::dlsym;
use crate::foreign::{Call, Library, StandIn, Then, from_outside};
use crate::thread::Thread;
use core::mem::transmute;
use wakeline_spool::Channel;

pub static LIBRARY: Library = Library {
    channel: Some(Channel::Gpu),
    probe: "rocprofiler_register_library_api_table",
    accept: from_outside,
    hooks_lookups: true,
    find_hook: None,
    hooks: &[(&["rocprofiler_register_library_api_table"], StandIn { enter: offer_begins })],
};

fn offer_begins(_: &Thread, call: &mut Call) -> Then {
    let table = call.argument(0);
    let register = Object::containing(call.binding.real).and_then(|(object, _)| object.name());
    let Some(((begins, ends), register)) = our_functions().zip(register).filter(|_| table != 0) else {
        return Then::Jump;
    };
    call.note(ends);
    // SAFETY: that is its type, and both are C strings.
    unsafe { transmute::<usize, extern "C" fn(usize, usize)>(begins)(table, register) };
    // SAFETY: it was noted above, and that is its type.
    Then::Return(|_, call| unsafe { call.noted::<extern "C" fn()>()() })
}

fn our_functions() -> Option<(usize, usize)> {
    let path = environment::our_value(b"HSA_TOOLS_LIB")?;
    // SAFETY: the path is a C string.
    let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) } as usize;
    let find = |name| (library != 0).then(|| dlsym(library, name)).filter(|address| *address != 0);
    find(c"wakeline_internal_offer_begins").zip(find(c"wakeline_internal_offer_ends"))
}
