//! HIP has room for one tracer. The program's own comes first, and ours has the room whenever that leaves it.

use crate::foreign::{Call, Library, StandIn, Then, from_outside};
use crate::hooks::is_tool_code;
use crate::thread::Thread;
use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::plugin::HIP_HOOK_TAKEN;
use wakeline_spool::{Channel, Trouble};

pub static LIBRARY: Library = Library {
    channel: Some(Channel::Gpu),
    probe: "hipRegisterTracerCallback",
    accept: from_outside,
    hooks_lookups: true,
    find_hook: None,
    hooks: &[(&["hipRegisterTracerCallback"], StandIn { enter: choose_tracer })],
};

fn choose_tracer(thread: &Thread, call: &mut Call) -> Then {
    static OURS: AtomicUsize = AtomicUsize::new(0);
    static THEIRS: AtomicUsize = AtomicUsize::new(0);
    let callback = call.argument(0);
    let before =
        if callback != 0 && is_tool_code(callback) { &OURS } else { &THEIRS }.swap(callback, Relaxed);
    let (ours, theirs) = (OURS.load(Relaxed), THEIRS.load(Relaxed));
    if before == 0 && ours != 0 && theirs != 0 {
        // SAFETY: that is the type of HIP's callback, and our library is never unloaded.
        unsafe { transmute::<usize, extern "C" fn(u32, u32, usize) -> i32>(ours)(HIP_HOOK_TAKEN, 0, 0) };
        thread.notice(
            Trouble::GpuRecordsLost,
            b"The program's own profiler has taken HIP's one hook for tracers",
        );
    }
    call.in_registers[0] = if theirs == 0 { ours } else { theirs };
    Then::Jump
}
