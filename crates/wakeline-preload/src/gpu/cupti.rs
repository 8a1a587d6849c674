//! Tells our CUDA library that the program is about to become a client of CUPTI, which serves only one.

use crate::foreign::{Call, Library, StandIn, Then, from_outside};
use crate::record::object_at;
use crate::thread::Thread;
use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};
use wakeline_spool::Channel;

pub static LIBRARY: Library = Library {
    channel: Some(Channel::Gpu),
    probe: "cuptiSubscribe",
    accept: from_outside,
    hooks_lookups: true,
    find_hook: None,
    hooks: &[(
        &["cuptiSubscribe", "cuptiSubscribe_v2", "cuptiActivityRegisterCallbacks"],
        StandIn { enter: make_way },
    )],
};

static STEP_ASIDE: AtomicUsize = AtomicUsize::new(0);

pub extern "C" fn yield_cupti(step_aside: extern "C" fn()) {
    STEP_ASIDE.store(step_aside as usize, Release);
}

fn make_way(_: &Thread, call: &mut Call) -> Then {
    let owner = |address| object_at(address).map(|object| object.handle());
    let step_aside = STEP_ASIDE.load(Acquire);
    if step_aside != 0 && owner(step_aside) != owner(call.caller) {
        // SAFETY: it was stored from a function of this type, in a library that is never unloaded.
        unsafe { transmute::<usize, extern "C" fn()>(step_aside)() };
    }
    Then::Jump
}
