//! PAPI's high-level API, for C and Fortran.

use super::{NO_VALUES, stands_in_for, text};
use crate::counters;
use crate::elf::Object;
use crate::foreign::{Call, Context, Leave, Library, StandIn, Then};
use crate::markers::name_in;
use crate::record::Complaint;
use crate::thread::Thread;
use wakeline_spool::record::AnnotationRead;
use wakeline_spool::{Channel, Source, Trouble};

const SOURCE: Source = Source::Papi;
const PAPI_OK: i32 = 0;

macro_rules! fortran {
    ($lower:literal, $upper:literal) => {
        &[$lower, concat!($lower, "_"), concat!($lower, "__"), $upper]
    };
}

pub static LIBRARY: Library = Library {
    channel: None,
    probe: "PAPI_hl_region_begin",
    accept,
    hooks_lookups: true,
    find_hook: None,
    hooks: &[
        (&["PAPI_hl_region_begin"], StandIn { enter: begin::<C> }),
        (&["PAPI_hl_read"], StandIn { enter: read::<C> }),
        (&["PAPI_hl_region_end"], StandIn { enter: end::<C> }),
        (&["PAPI_hl_stop"], StandIn { enter: |_, _| outcome(return_ok as _) }),
        (fortran!("papif_hl_region_begin", "PAPIF_HL_REGION_BEGIN"), StandIn { enter: begin::<Fortran> }),
        (fortran!("papif_hl_read", "PAPIF_HL_READ"), StandIn { enter: read::<Fortran> }),
        (fortran!("papif_hl_region_end", "PAPIF_HL_REGION_END"), StandIn { enter: end::<Fortran> }),
        (fortran!("papif_hl_stop", "PAPIF_HL_STOP"), StandIn { enter: |_, _| outcome(succeed as _) }),
    ],
};

/// The Fortran functions call the C ones, from the same library or from one of their own.
fn accept(caller: &Object, _: &Object) -> Option<Context> {
    (!caller.defines(LIBRARY.probe) && !caller.defines("papif_hl_stop_")).then(Context::default)
}

trait Language {
    /// Does no more than report success.
    const SUCCEED: *const ();
    fn name<'a>(call: &Call) -> &'a [u8];
}

struct C;

impl Language for C {
    const SUCCEED: *const () = return_ok as _;

    fn name<'a>(call: &Call) -> &'a [u8] {
        // SAFETY: it is the only argument.
        unsafe { text(call, 0) }
    }
}

struct Fortran;

impl Language for Fortran {
    const SUCCEED: *const () = succeed_with_name as _;

    fn name<'a>(call: &Call) -> &'a [u8] {
        let length = (call.argument(2) as i32).max(0) as usize;
        if length == 0 {
            return &[];
        }
        // SAFETY: the compiler passes the length of the first argument after the last.
        name_in(unsafe { core::slice::from_raw_parts(call.argument(0) as _, length) }).trim_ascii_end()
    }
}

extern "C" fn return_ok() -> i32 {
    PAPI_OK
}

extern "C" fn succeed(check: &mut i32) {
    *check = PAPI_OK;
}

extern "C" fn succeed_with_name(_: usize, check: &mut i32) {
    succeed(check);
}

fn outcome(succeed: *const ()) -> Then {
    if stands_in_for(SOURCE) { Then::Instead(succeed) } else { Then::Jump }
}

/// The region begins after PAPI's own call, the first of which sets the library up.
fn begin<L: Language>(thread: &'static Thread, call: &mut Call) -> Then {
    let begun: Leave = |thread, call| thread.runtimes.named.begin(thread, SOURCE, L::name(call), NO_VALUES);
    if stands_in_for(SOURCE) {
        begun(thread, call);
        return Then::Instead(L::SUCCEED);
    }
    static UNCOUNTED: Complaint = Complaint::new(
        Trouble::PapiUncounted,
        "The program has PAPI regions, and what PAPI counts is not in the trace",
    );
    let (spool, plan) = (thread.spool(), &thread.spool().plan);
    let is_uncounted = plan.counts_regions == 0 || plan.event_count == 0;
    if is_uncounted && spool.is_enabled(Channel::Regions) {
        UNCOUNTED.make(thread);
    }
    Then::Return(begun)
}

fn read<L: Language>(thread: &'static Thread, call: &mut Call) -> Then {
    if let Some(id) =
        thread.runtimes.named.find(thread, SOURCE, L::name(call)).and_then(|open| open.recorded())
    {
        let record = AnnotationRead { id, at: thread.now() };
        if !counters::append_with_counts(thread, &record) {
            thread.append_event(&record, &[]);
        }
    }
    outcome(L::SUCCEED)
}

fn end<L: Language>(thread: &'static Thread, call: &mut Call) -> Then {
    if let Some(region) = thread.runtimes.named.take(thread, SOURCE, L::name(call)) {
        super::end(thread, region);
    }
    outcome(L::SUCCEED)
}
