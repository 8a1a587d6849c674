//! The events of Kokkos, as regions. Each has the program's label as its name, and its kind in `args`.

use crate::arch::PASSES_LARGE_VALUES_BY_ADDRESS;
use crate::foreign::{Call, StandIn, Then, stand_in_among};
use crate::gate;
use crate::markers::bytes_of;
use crate::memory::TextBuffer;
use crate::thread::Thread;
use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::{Fixed, Mark, RangeBegin, RangeEnd};
use wakeline_spool::{Channel, MAX_REGION_NAME_BYTES, Source};

/// Kokkos names an unlabelled kernel after its C++ type, which has no bound.
const MAX_NAME_BYTES: usize = 4096;
const MAX_SECTIONS: usize = 256;

static EVENTS: &[(&[&str], StandIn)] = &[
    (&["push_profile_region"], StandIn { enter: |thread, call| begin(thread, call, "region") }),
    (&["begin_parallel_for"], StandIn { enter: |thread, call| begin(thread, call, "parallel_for") }),
    (&["begin_parallel_reduce"], StandIn { enter: |thread, call| begin(thread, call, "parallel_reduce") }),
    (&["begin_parallel_scan"], StandIn { enter: |thread, call| begin(thread, call, "parallel_scan") }),
    (&["begin_fence"], StandIn { enter: |thread, call| begin(thread, call, "fence") }),
    (&["begin_deep_copy"], StandIn { enter: begin_deep_copy }),
    (
        &[
            "pop_profile_region",
            "end_parallel_for",
            "end_parallel_reduce",
            "end_parallel_scan",
            "end_fence",
            "end_deep_copy",
        ],
        StandIn { enter: end },
    ),
    (&["profile_event"], StandIn { enter: mark }),
    (&["create_profile_section"], StandIn { enter: |_, _| Then::Return(section_created) }),
    (
        &["start_profile_section"],
        StandIn { enter: |thread, call| with_section(thread, call, Section::start) },
    ),
    (&["stop_profile_section"], StandIn { enter: |thread, call| with_section(thread, call, Section::stop) }),
    (
        &["destroy_profile_section"],
        StandIn { enter: |thread, call| with_section(thread, call, Section::free) },
    ),
];

pub fn stand_in(function: &[u8]) -> Option<&'static StandIn> {
    stand_in_among(EVENTS, function.strip_prefix(b"kokkosp_")?)
}

/// Takes the place of a function that the user's tool lacks.
pub extern "C" fn ignore() {}

fn label<'a>(call: &Call) -> &'a [u8] {
    label_in(call, 0)
}

fn label_in<'a>(call: &Call, register: usize) -> &'a [u8] {
    // SAFETY: callers name the register in which their event has its label.
    let label = unsafe { bytes_of(call.in_registers[register] as _) };
    &label[..label.len().min(MAX_NAME_BYTES)]
}

fn append(thread: &Thread, record: &impl Fixed, name: &[u8], kind: &str, bytes: Option<usize>) -> bool {
    thread.append_built(record.words().as_ref(), name.len() + kind.len() + 48, Loss::Event, |text| {
        [name, b"\0{\"kind\":\"", kind.as_bytes(), b"\""].iter().for_each(|part| text.push(part));
        if let Some(bytes) = bytes {
            text.push(b",\"bytes\":");
            text.push_number(bytes);
        }
        text.push(b"}");
    })
}

fn begin_region(thread: &Thread, name: &[u8], kind: &str, bytes: Option<usize>) -> Then {
    thread.runtimes.kokkos.begin(
        thread,
        Source::Kokkos,
        || name,
        |record| append(thread, record, name, kind, bytes),
    );
    Then::Jump
}

fn begin(thread: &Thread, call: &Call, kind: &str) -> Then {
    begin_region(thread, label(call), kind, None)
}

/// Each side has a memory space, a label and a pointer, and then comes the size. A space that is on the
/// stack takes no register.
fn begin_deep_copy(thread: &Thread, call: &mut Call) -> Then {
    let (label, size) = if PASSES_LARGE_VALUES_BY_ADDRESS { (1, 6) } else { (0, 4) };
    begin_region(thread, label_in(call, label), "deep_copy", Some(call.argument(size)))
}

fn end(thread: &Thread, _: &mut Call) -> Then {
    thread.runtimes.kokkos.end(thread, Source::Kokkos);
    Then::Jump
}

fn mark(thread: &Thread, call: &mut Call) -> Then {
    if thread.spool().records(Channel::Regions) {
        append(thread, &Mark { source: Source::Kokkos, at: thread.now() }, label(call), "event", None);
    }
    Then::Jump
}

/// A range that is named once, and then started and stopped by its id.
struct Section {
    is_taken: AtomicBool,
    /// One more than its id, once it has its name.
    key: AtomicU64,
    name: UnsafeCell<([u8; MAX_REGION_NAME_BYTES], usize)>,
    /// The range that is being recorded, or zero.
    range: AtomicU64,
    holds_gate: AtomicBool,
}
// SAFETY: the name is written by the one thread that takes it, and read only once it has a key.
unsafe impl Sync for Section {}

// SAFETY: zeros are a free section.
static SECTIONS: [Section; MAX_SECTIONS] = unsafe { core::mem::zeroed() };

fn section_created(_: &Thread, call: &mut Call) {
    static IDS: AtomicU32 = AtomicU32::new(0);
    let free = SECTIONS.iter().find(|section| !section.is_taken.swap(true, Acquire));
    // SAFETY: the second argument is where the tool puts the id; and see `Section`.
    unsafe {
        let id = call.in_registers[1] as *mut u32;
        if call.binding.real == ignore as *const () as usize {
            *id = IDS.fetch_add(1, Relaxed);
        }
        if let Some(section) = free {
            let (room, length) = &mut *section.name.get();
            let mut name = TextBuffer::new(room.as_mut_ptr(), room.len());
            name.push(label(call));
            *length = name.length();
            section.key.store(u64::from(*id) + 1, Release);
        }
    }
}

fn with_section(thread: &Thread, call: &Call, work: fn(&Section, &Thread)) -> Then {
    let key = u64::from(call.in_registers[0] as u32) + 1;
    match SECTIONS.iter().find(|section| section.key.load(Acquire) == key) {
        Some(section) => work(section, thread),
        None if thread.spool().records(Channel::Regions) => thread.spool().count_loss(Loss::Event),
        None => {}
    }
    Then::Jump
}

impl Section {
    fn start(&self, thread: &Thread) {
        /// Far from the ids of other sources.
        static RANGES: AtomicU64 = AtomicU64::new((Source::Kokkos as u64) << 56);
        self.stop(thread);
        // SAFETY: see `Section`.
        let (room, length) = unsafe { &*self.name.get() };
        let name = room.get(..*length).unwrap_or_default();
        self.holds_gate.store(gate::region_begins(thread, name), Relaxed);
        let record =
            RangeBegin { source: Source::Kokkos, id: RANGES.fetch_add(1, Relaxed), at: thread.now() };
        if thread.spool().records(Channel::Regions) && append(thread, &record, name, "section", None) {
            self.range.store(record.id, Relaxed);
        }
    }

    fn stop(&self, thread: &Thread) {
        if let id @ 1.. = self.range.swap(0, Relaxed) {
            thread.append_detail(&RangeEnd { source: Source::Kokkos, id, at: thread.now() }, &[]);
        }
        if self.holds_gate.swap(false, Relaxed) {
            gate::region_ends(thread);
        }
    }

    fn free(&self, thread: &Thread) {
        self.stop(thread);
        self.key.store(0, Relaxed);
        self.is_taken.store(false, Release);
    }
}
