//! AMD's markers: roctx, in its old and its new library, and roctracer's start and stop.
//!
//! They work the gate, so they are hooked whatever is disabled.

use crate::foreign::{Call, Library, StandIn, Then, from_outside};
use crate::markers::bytes_of;
use crate::thread::Thread;
use crate::{gate, open_ranges};
use wakeline_spool::record::{Mark, ThreadName};
use wakeline_spool::{Channel, Source};

pub static LIBRARY: Library = Library {
    channel: None,
    probe: "roctxRangePushA",
    accept: from_outside,
    hooks_lookups: true,
    find_hook: None,
    hooks: &[
        (&["roctxMarkA"], StandIn { enter: mark }),
        (&["roctxRangePushA"], StandIn { enter: push }),
        (&["roctxRangePop"], StandIn { enter: pop }),
        (&["roctxRangeStartA"], StandIn { enter: |_, _| Then::Return(started) }),
        (&["roctxRangeStop"], StandIn { enter: stop }),
        (&["roctxNameOsThread"], StandIn { enter: name_thread }),
        // Their argument may name one thread, but the gate is the whole job's.
        (&["roctxProfilerResume"], switch::<true>()),
        (&["roctxProfilerPause"], switch::<false>()),
    ],
};

pub static ROCTRACER: Library = Library {
    channel: None,
    probe: "roctracer_start",
    accept: from_outside,
    hooks_lookups: true,
    find_hook: None,
    hooks: &[(&["roctracer_start"], switch::<true>()), (&["roctracer_stop"], switch::<false>())],
};

const fn switch<const ON: bool>() -> StandIn {
    StandIn {
        enter: |thread, _| {
            gate::switch(thread, ON);
            Then::Jump
        },
    }
}

fn message<'a>(call: &Call) -> &'a [u8] {
    // SAFETY: it is the only argument of each function that has one.
    unsafe { bytes_of(call.argument(0) as _) }
}

fn mark(thread: &Thread, call: &mut Call) -> Then {
    if thread.spool().records(Channel::Regions) {
        thread.append_event(&Mark { source: Source::Roctx, at: thread.now() }, message(call));
    }
    Then::Jump
}

fn push(thread: &Thread, call: &mut Call) -> Then {
    let name = || message(call);
    thread.runtimes.roctx.begin(thread, Source::Roctx, name, |record| thread.append_event(record, name()));
    Then::Jump
}

fn pop(thread: &Thread, _: &mut Call) -> Then {
    thread.runtimes.roctx.end(thread, Source::Roctx);
    Then::Jump
}

fn started(thread: &Thread, call: &mut Call) {
    open_ranges::start(thread, Source::Roctx, call.binding.real, call.result as u64, message(call));
}

fn stop(thread: &Thread, call: &mut Call) -> Then {
    open_ranges::stop(thread, Source::Roctx, call.binding.real, call.argument(0) as u64);
    Then::Jump
}

fn name_thread(thread: &Thread, call: &mut Call) -> Then {
    thread.append_detail(&ThreadName { tid: thread.owner.get().tid, at: thread.now() }, message(call));
    Then::Jump
}
