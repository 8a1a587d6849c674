//! Recording a call: on entry, with its site and file if the chunk lacks them, and again on return.

use super::Object;
use super::definitions::{Defined, FILE_WORDS, Subject, define, define_subject, file_slot, key_of};
use super::lane::Lane;
use crate::counters;
use crate::hash::{mix, slot_of};
use crate::thread::Thread;
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::plugin::{Function, Loss, OpenCall};
use wakeline_spool::record::{self, Call, CodeBegin, Envelope, Fixed, Return, UNKNOWN};
use wakeline_spool::{FILE_KEYS, NO_SLOT, SITE_KEYS, SITE_SLOTS, Source, Ticks};

/// Publishes a call that is about to be made. For a path, also gives its text in the chunk.
#[inline(always)]
pub fn begin<'a>(
    thread: &Thread,
    function: &'static Function,
    caller: usize,
    subject: Subject,
    position: i64,
) -> (OpenCall, &'a [u8]) {
    begin_from(thread, function, &[caller], subject, position, None)
}

/// The same for a call that has any number of callers, and may have an envelope, whose start is set here.
#[inline(always)]
pub fn begin_from<'a>(
    thread: &Thread,
    function: &'static Function,
    callers: &[usize],
    subject: Subject,
    position: i64,
    envelope: Option<Envelope>,
) -> (OpenCall, &'a [u8]) {
    let link = |chain: usize, caller: &usize| mix(chain as u64).rotate_left(29) as usize ^ caller;
    let site_key = key_of(callers.iter().fold(0, link), function as *const Function as usize);
    let site = slot_of(site_key, SITE_SLOTS);
    let mut call = Call {
        site: site as u8,
        file: NO_SLOT,
        errno: 0,
        start: Ticks(0),
        position,
        bytes: UNKNOWN,
        end: Ticks(0),
    };
    let mut path: &[u8] = &[];
    let place = thread.with_lane(
        #[inline(always)]
        |lane| {
            let is_defined = lane.with_room(Call::WORDS).is_some_and(
                #[inline(always)]
                |writer| {
                    writer.key(SITE_KEYS + site).load(Relaxed) == site_key
                        && match subject {
                            Subject::Nothing => true,
                            Subject::Descriptor { serial, .. } => {
                                call.file = file_slot(serial) as u8;
                                serial != 0
                                    && writer.key(FILE_KEYS + file_slot(serial)).load(Relaxed) == serial
                            }
                            Subject::Path { .. } | Subject::Object(_) => false,
                        }
                },
            );
            if !is_defined || envelope.is_some() {
                Defined { site: call.site, file: call.file, path } =
                    define(thread, lane, function, callers, site_key, &{ subject })?;
            }
            call.start = thread.now();
            if let Some(envelope) = envelope {
                lane.with_room(0)?.append(&Envelope { start: call.start, ..envelope }.words(), 0);
            }
            lane.with_room(0)?.open_call(&call);
            Some(lane.place())
        },
    );
    if place.is_none() {
        thread.spool().count_loss(Loss::Event);
    }
    (OpenCall { call, place: place.unwrap_or(0) }, path)
}

/// Opens a nested region that is named after `kind` and the code just before `address`.
#[inline(always)]
pub fn begin_code(
    thread: &Thread,
    source: Source,
    kind: &'static Function,
    address: usize,
    depth: u16,
) -> bool {
    let site_key = key_of(address, kind as *const Function as usize);
    let site = slot_of(site_key, SITE_SLOTS);
    let stored = thread.with_lane(
        #[inline(always)]
        |lane| {
            let key =
                lane.with_room(CodeBegin::WORDS).map(|writer| writer.key(SITE_KEYS + site).load(Relaxed));
            let site = match key == Some(site_key) {
                true => site as u8,
                false => define(thread, lane, kind, &[address], site_key, &Subject::Nothing)?.site,
            };
            let record = CodeBegin { source, site, depth, at: thread.now() };
            lane.with_room(CodeBegin::WORDS)?.append(&record.words(), 0);
            Some(record.at)
        },
    );
    match stored {
        Some(at) => counters::region_has_begun(thread, &record::RegionBegin { source, domain: 0, depth, at }),
        None => thread.spool().count_loss(Loss::Event),
    }
    stored.is_some()
}

/// Completes `open` with the values that the caller has put in it. Calls `before_release` if the
/// chunk that it began in is still there to be read.
#[inline(always)]
pub fn finish(thread: &Thread, open: &OpenCall, before_release: impl FnOnce()) {
    if open.place == 0 {
        return;
    }
    let stored = thread.with_lane(
        #[inline(always)]
        |lane| {
            let place = lane.place();
            if place >> 32 == open.place >> 32 && lane.with_room(0).is_some() {
                before_release();
            }
            if place == open.place {
                lane.with_room(0)?.complete_call(&open.call);
                return Some(());
            }
            let Call { site, errno, start, position, bytes, end, .. } = open.call;
            lane.reserve(thread, Return::WORDS)?
                .append(&Return { site, errno, start, position, bytes, end }.words(), 0);
            Some(())
        },
    );
    if stored.is_none() {
        thread.spool().count_loss(Loss::Detail);
    }
}

/// Appends a record, no longer than a call, that `make` builds from the slots of a site and of a
/// subject. Gives the site's slot, or `None` if the record was counted as lost.
pub fn append_at_site<R: Fixed>(
    thread: &Thread,
    (function, caller): (&'static Function, usize),
    subject: &Subject,
    loss: Loss,
    make: impl FnOnce(u8, u8) -> R,
) -> Option<u8> {
    let site_key = key_of(caller, function as *const Function as usize);
    let define = |lane: &mut Lane| define(thread, lane, function, &[caller], site_key, subject);
    append_defined(thread, loss, define, |defined| make(defined.site, defined.file))
        .map(|defined| defined.site)
}

/// The same for a row on an object, and quick where the chunk has its site and object already.
#[inline(always)]
pub fn append_often<R: Fixed>(
    thread: &Thread,
    (function, caller): (&'static Function, usize),
    object: Option<Object>,
    make: impl FnOnce(u8, u8) -> R,
) -> bool {
    let site_key = key_of(caller, function as *const Function as usize);
    let (site, serial) = (slot_of(site_key, SITE_SLOTS), object.map(Object::serial));
    let file = serial.map_or(NO_SLOT, |serial| file_slot(serial) as u8);
    let stored = thread.with_lane(
        #[inline(always)]
        |lane| {
            let is_defined = lane.with_room(R::WORDS).is_some_and(|writer| {
                writer.key(SITE_KEYS + site).load(Relaxed) == site_key
                    && serial
                        .is_none_or(|serial| writer.key(FILE_KEYS + file as usize).load(Relaxed) == serial)
            });
            let (site, file) = if is_defined {
                (site as u8, file)
            } else {
                let subject = object.map_or(Subject::Nothing, Subject::Object);
                let defined = define(thread, lane, function, &[caller], site_key, &subject)?;
                (defined.site, defined.file)
            };
            lane.with_room(R::WORDS)?.append(make(site, file).words().as_ref(), 0);
            Some(())
        },
    );
    if stored.is_none() {
        thread.spool().count_loss(Loss::Event);
    }
    stored.is_some()
}

/// The same for a record that has no site of its own, and is no row in itself.
pub fn append_on<R: Fixed>(thread: &Thread, subject: &Subject, make: impl FnOnce(u8) -> R) {
    let define = |lane: &mut Lane| {
        lane.reserve(thread, R::WORDS + if matches!(subject, Subject::Nothing) { 0 } else { FILE_WORDS })?;
        Some(define_subject(thread, lane, subject)?.0)
    };
    append_defined(thread, Loss::Detail, define, make);
}

fn append_defined<R: Fixed, Slots: Copy>(
    thread: &Thread,
    loss: Loss,
    define: impl FnOnce(&mut Lane) -> Option<Slots>,
    make: impl FnOnce(Slots) -> R,
) -> Option<Slots> {
    let stored = thread.with_lane(|lane| {
        let slots = define(lane)?;
        lane.with_room(R::WORDS)?.append(make(slots).words().as_ref(), 0);
        Some(slots)
    });
    if stored.is_none() {
        thread.spool().count_loss(loss);
    }
    stored
}
