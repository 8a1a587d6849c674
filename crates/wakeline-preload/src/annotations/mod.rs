//! The annotations that programs make for other tools.
//!
//! Their regions may overlap, so each is a range, and the collector works out which of them nest.

pub mod dftracer;
pub mod named;
pub mod omnitrace;
pub mod papi;

use crate::foreign::Call;
use crate::markers::bytes_of;
use crate::open_ranges::Started;
use crate::thread::Thread;
use crate::{counters, environment};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::{
    AnnotationBaseline, AnnotationBegin, AnnotationEnd, AnnotationMark, AnnotationValues, Fixed,
    MAX_TEXT_BYTES,
};
use wakeline_spool::{Channel, STAND_IN_VARIABLE, Source, Value};

type Put<'a> = &'a mut dyn FnMut(&[u8], Value);
/// Gives each key and value, as often as it is asked.
type Values<'a> = &'a dyn Fn(Put);

const NO_VALUES: Values = &|_| {};

/// Whether `wakeline as` has taken this tool's place, so that its library must do nothing.
fn stands_in_for(source: Source) -> bool {
    const IS_KNOWN: u32 = 1 << 31;
    static SOURCES: AtomicU32 = AtomicU32::new(0);
    if SOURCES.load(Relaxed) == 0 {
        let list = environment::initial(STAND_IN_VARIABLE.as_bytes()).unwrap_or_default().to_bytes();
        let is_listed =
            |source: &&Source| list.split(|byte| *byte == b',').any(|name| name == source.name().as_bytes());
        let listed: u32 = Source::ALL.iter().filter(is_listed).map(|source| 1 << *source as u8).sum();
        SOURCES.store(listed | IS_KNOWN, Relaxed);
    }
    SOURCES.load(Relaxed) & 1 << source as u8 != 0
}

/// # Safety
/// That argument is null or a C string.
unsafe fn text<'a>(call: &Call, index: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { bytes_of(call.argument(index) as _) }
}

/// Appends a record whose text is a name, a zero and packed values.
fn append(thread: &Thread, fixed: &[u64], name: &[u8], values: Values, loss: Loss) -> bool {
    let write = |push: &mut dyn FnMut(&[u8])| {
        push(crate::markers::name_in(name));
        push(b"\0");
        values(&mut |key, value| value.pack(key, push));
    };
    let mut bytes = 0;
    write(&mut |part| bytes += part.len());
    thread.append_built(fixed, bytes.min(MAX_TEXT_BYTES), loss, |text| write(&mut |part| text.push(part)))
}

fn begin(thread: &Thread, source: Source, name: &[u8], values: Values) -> Started {
    Started::new(thread, source, name, |id| {
        let record = AnnotationBegin { source, id, at: thread.now() };
        let is_stored = append(thread, &record.words(), name, values, Loss::Event);
        if is_stored {
            counters::append_with_counts(thread, &AnnotationBaseline { id });
        }
        is_stored
    })
}

fn update(thread: &Thread, region: Started, values: Values) {
    if let Some(id) = region.recorded() {
        append(thread, &AnnotationValues { id }.words(), &[], values, Loss::Detail);
    }
}

fn end(thread: &Thread, region: Started) {
    region.finish(thread, |id| {
        let record = AnnotationEnd { id, at: thread.now() };
        if !counters::append_with_counts(thread, &record) {
            thread.append_detail(&record, &[]);
        }
    });
}

fn mark(thread: &Thread, source: Source, name: &[u8], values: Values) {
    if thread.spool().records(Channel::Regions) {
        append(thread, &AnnotationMark { source, at: thread.now() }.words(), name, values, Loss::Event);
    }
}
