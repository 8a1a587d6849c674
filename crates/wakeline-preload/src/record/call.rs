//! Recording a call: on entry, with its site and file if the chunk lacks them, and again on return.

use super::lane::Lane;
use super::{Object, Path, modules};
use crate::hash::{mix, slot_of};
use crate::memory::TextBuffer;
use crate::thread::Thread;
use crate::{counters, descriptors, elf};
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::plugin::{Function, Loss, OpenCall};
use wakeline_spool::record::{self, Call, CodeBegin, Envelope, Fixed, Return, UNKNOWN};
use wakeline_spool::{
    FILE_KEYS, FILE_SLOTS, MODULE_KEYS, MODULE_SLOTS, NO_SLOT, SITE_KEYS, SITE_SLOTS, Source, Ticks,
};

const MAX_BUILD_ID_BYTES: usize = 64;
const MAX_NAME_BYTES: usize = 128;
const MODULE_TEXT_BYTES: usize = MAX_BUILD_ID_BYTES + Path::MAX_BYTES;
const MODULE_WORDS: usize = record::Module::WORDS + MODULE_TEXT_BYTES / 8;
/// An object in a module takes more than any path.
const FILE_WORDS: usize = record::Object::WORDS + MODULE_WORDS;
const SITE_WORDS: usize = record::Site::WORDS + MAX_NAME_BYTES / 8 + MODULE_WORDS;
/// The most that one call adds to a chunk, apart from its further callers.
const CALL_WORDS: usize = SITE_WORDS + FILE_WORDS + Envelope::WORDS + Call::WORDS;

/// What a call acts on. A `serial` stands for one opening of one file; zero is not known yet.
#[derive(Clone, Copy)]
pub enum Subject {
    Nothing,
    Descriptor { fd: i32, serial: u64 },
    Path { path: Path, serial: u64 },
    Object(Object),
}

/// Files without a serial share the first slot.
#[inline(always)]
fn file_slot(serial: u64) -> usize {
    if serial == 0 { 0 } else { 1 + serial as usize % (FILE_SLOTS - 1) }
}

/// Mixed so that its top bits choose a slot.
#[inline(always)]
pub(super) fn key_of(address: usize, qualifier: usize) -> u64 {
    mix(address as u64 ^ mix((qualifier ^ modules::generation() << 48) as u64)) | 1
}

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
                (call.file, path) = define(thread, lane, function, callers, site_key, &{ subject })?;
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
            if key != Some(site_key) {
                define(thread, lane, kind, &[address], site_key, &Subject::Nothing)?;
            }
            let record = CodeBegin { source, site: site as u8, depth, at: thread.now() };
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
    let site = slot_of(site_key, SITE_SLOTS) as u8;
    let define = |lane: &mut Lane| Some(define(thread, lane, function, &[caller], site_key, subject)?.0);
    append_defined(thread, loss, define, |file| make(site, file)).then_some(site)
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
            let file = if is_defined {
                file
            } else {
                let subject = object.map_or(Subject::Nothing, Subject::Object);
                define(thread, lane, function, &[caller], site_key, &subject)?.0
            };
            lane.with_room(R::WORDS)?.append(make(site as u8, file).words().as_ref(), 0);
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

fn append_defined<R: Fixed>(
    thread: &Thread,
    loss: Loss,
    define: impl FnOnce(&mut Lane) -> Option<u8>,
    make: impl FnOnce(u8) -> R,
) -> bool {
    let stored = thread.with_lane(|lane| {
        let record = make(define(lane)?);
        lane.with_room(R::WORDS)?.append(record.words().as_ref(), 0);
        Some(())
    });
    if stored.is_none() {
        thread.spool().count_loss(loss);
    }
    stored.is_some()
}

/// Defines what the chunk lacks, leaves room for the call, and gives its file's slot and path.
#[inline(never)]
fn define<'a>(
    thread: &Thread,
    lane: &mut Lane,
    function: &'static Function,
    callers: &[usize],
    site_key: u64,
    subject: &Subject,
) -> Option<(u8, &'a [u8])> {
    let site = slot_of(site_key, SITE_SLOTS);
    // Reserving for every caller's module at once would leave much of each chunk empty. So the
    // chunk may end halfway, and then the site is defined again in the next, which has room for all.
    for _ in 0..2 {
        if lane.reserve(thread, CALL_WORDS)?.key(SITE_KEYS + site).swap(site_key, Relaxed) == site_key
            || define_site(thread, lane, function, callers, site as u8).is_some()
        {
            return define_subject(thread, lane, subject);
        }
    }
    None
}

/// `None` if the chunk has ended meanwhile.
fn define_site(
    thread: &Thread,
    lane: &mut Lane,
    function: &Function,
    callers: &[usize],
    slot: u8,
) -> Option<()> {
    let (&first, further) = callers.split_first().unwrap_or((&0, &[]));
    // Callers mostly go back and forth between two objects.
    let mut recent = [None; 2];
    let mut locate = |lane: &mut Lane, caller: usize| {
        let object = (caller != 0).then(|| modules::object_among(caller, &recent)).flatten()?;
        if recent[0].is_none_or(|last| last.handle() != object.handle()) {
            recent = [Some(object), recent[0]];
        }
        define_module(thread, lane, object, caller)
    };
    let (module, address) = locate(lane, first).unwrap_or((NO_SLOT, 0));
    let record = record::Site { slot, module, family: function.family, op: function.op, address };
    lane.append(&record.words(), MAX_NAME_BYTES, |text| text.push(function.name.as_bytes()));
    let chunk = lane.place() >> 32;
    for &caller in further {
        lane.reserve(thread, CALL_WORDS)?;
        (lane.place() >> 32 == chunk).then_some(())?;
        let (module, address) = locate(lane, caller).unwrap_or((NO_SLOT, 0));
        lane.with_room(0)?.append(&record::Caller { site: slot, module, address }.words(), 0);
    }
    Some(())
}

fn define_subject<'a>(thread: &Thread, lane: &mut Lane, subject: &Subject) -> Option<(u8, &'a [u8])> {
    if matches!(subject, Subject::Nothing) {
        return Some((NO_SLOT, &[]));
    }
    let writer = lane.with_room(FILE_WORDS)?;
    // SAFETY: there is room, as just checked.
    let mut text = unsafe { TextBuffer::new(writer.text_area(record::File::WORDS), Path::MAX_BYTES) };
    let serial = match *subject {
        Subject::Nothing => return None,
        Subject::Object(object) => return Some((define_object(thread, lane, object)?, &[])),
        Subject::Descriptor { serial, .. }
            if serial != 0 && writer.key(FILE_KEYS + file_slot(serial)).load(Relaxed) == serial =>
        {
            return Some((file_slot(serial) as u8, &[]));
        }
        Subject::Descriptor { fd, .. } => descriptors::write_path(thread, fd, &mut text).unwrap_or(0),
        Subject::Path { path, serial } => {
            path.write(thread, &mut text);
            serial
        }
    };
    let slot = file_slot(serial);
    writer.key(FILE_KEYS + slot).store(serial, Relaxed);
    writer.append(&record::File { slot: slot as u8 }.words(), text.length());
    Some((slot as u8, text.bytes()))
}

fn define_object(thread: &Thread, lane: &mut Lane, object: Object) -> Option<u8> {
    let (serial, mut record) = (object.serial(), object.record());
    record.slot = file_slot(serial) as u8;
    if lane.with_room(0)?.key(FILE_KEYS + file_slot(serial)).swap(serial, Relaxed) != serial {
        if let Some((kind, address)) = object.global()
            && let Some(holder) = modules::object_at(address)
            && let Some((module, number)) = define_module(thread, lane, holder, address)
        {
            (record.kind, record.module, record.number) = (kind, module, number);
        }
        lane.with_room(record::Object::WORDS)?.append(&record.words(), 0);
    }
    Some(record.slot)
}

/// Gives the module's slot, and the address of `caller` as its file has it.
fn define_module(thread: &Thread, lane: &mut Lane, object: elf::Object, caller: usize) -> Option<(u8, u64)> {
    let key = key_of(object.handle(), 0);
    let slot = slot_of(key, MODULE_SLOTS);
    if lane.with_room(0)?.key(MODULE_KEYS + slot).swap(key, Relaxed) != key {
        let build_id = object.build_id().filter(|id| id.len() <= MAX_BUILD_ID_BYTES).unwrap_or_default();
        let record = record::Module { slot: slot as u8, build_id_bytes: build_id.len() as u8 };
        lane.append(&record.words(), MODULE_TEXT_BYTES, |text| {
            text.push(build_id);
            object.name().map_or(Path::Executable, Path::named).write(thread, text);
        });
    }
    Some((slot as u8, caller.wrapping_sub(object.bias()) as u64))
}
