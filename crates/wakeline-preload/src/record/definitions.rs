//! The sites, files, objects and modules that a chunk defines for its records.

use super::lane::Lane;
use super::{Object, Path, modules};
use crate::hash::{mix, slot_of};
use crate::memory::TextBuffer;
use crate::thread::Thread;
use crate::{descriptors, elf};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::plugin::Function;
use wakeline_spool::record::{self, Call, Envelope, Fixed};
use wakeline_spool::{FILE_KEYS, FILE_SLOTS, MODULE_KEYS, MODULE_SLOTS, NO_SLOT, SITE_KEYS, SITE_SLOTS};

const MAX_BUILD_ID_BYTES: usize = 64;
const MAX_NAME_BYTES: usize = 128;
const MODULE_TEXT_BYTES: usize = MAX_BUILD_ID_BYTES + Path::MAX_BYTES;
const MODULE_WORDS: usize = record::Module::WORDS + MODULE_TEXT_BYTES / 8;
/// An object in a module takes more than any path.
pub(super) const FILE_WORDS: usize = record::Object::WORDS + MODULE_WORDS;
const SITE_WORDS: usize = record::Site::WORDS + MAX_NAME_BYTES / 8 + MODULE_WORDS;
/// The most that one call adds to a chunk, apart from its further callers.
const CALL_WORDS: usize = SITE_WORDS + FILE_WORDS + Envelope::WORDS + Call::WORDS;

/// How many slots a site may try, from the one that its key chooses.
const SITE_PROBES: usize = 8;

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
pub(super) fn file_slot(serial: u64) -> usize {
    if serial == 0 { 0 } else { 1 + serial as usize % (FILE_SLOTS - 1) }
}

/// Mixed so that its top bits choose a slot.
#[inline(always)]
pub(super) fn key_of(address: usize, qualifier: usize) -> u64 {
    mix(address as u64 ^ mix((qualifier ^ modules::generation() << 48) as u64)) | 1
}

/// A call's slots in the current chunk, and its path's text there.
#[derive(Clone, Copy)]
pub(super) struct Defined<'a> {
    pub site: u8,
    pub file: u8,
    pub path: &'a [u8],
}

/// Defines what the chunk lacks, and leaves room for the call.
#[inline(never)]
pub(super) fn define<'a>(
    thread: &Thread,
    lane: &mut Lane,
    function: &'static Function,
    callers: &[usize],
    site_key: u64,
    subject: &Subject,
) -> Option<Defined<'a>> {
    let first = slot_of(site_key, SITE_SLOTS);
    // Reserving for every caller's module at once would leave much of each chunk empty. So the
    // chunk may end halfway, and then the site is defined again in the next, which has room for all.
    for _ in 0..2 {
        let writer = lane.reserve(thread, CALL_WORDS)?;
        // Two sites of one loop that shared a slot would each be defined again at every call.
        let mut slots = (first..first + SITE_PROBES).map(|slot| slot % SITE_SLOTS);
        let site = slots.find(|slot| [site_key, 0].contains(&writer.key(SITE_KEYS + slot).load(Relaxed)));
        let site = site.unwrap_or(first);
        if !changes(writer.key(SITE_KEYS + site), site_key)
            || define_site(thread, lane, function, callers, site as u8).is_some()
        {
            let (file, path) = define_subject(thread, lane, subject)?;
            return Some(Defined { site: site as u8, file, path });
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

pub(super) fn define_subject<'a>(
    thread: &Thread,
    lane: &mut Lane,
    subject: &Subject,
) -> Option<(u8, &'a [u8])> {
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
    if changes(lane.with_room(0)?.key(FILE_KEYS + file_slot(serial)), serial) {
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
    if changes(lane.with_room(0)?.key(MODULE_KEYS + slot), key) {
        let build_id = object.build_id().filter(|id| id.len() <= MAX_BUILD_ID_BYTES).unwrap_or_default();
        let record = record::Module { slot: slot as u8, build_id_bytes: build_id.len() as u8 };
        lane.append(&record.words(), MODULE_TEXT_BYTES, |text| {
            text.push(build_id);
            object.name().map_or(Path::Executable, Path::named).write(thread, text);
        });
    }
    Some((slot as u8, caller.wrapping_sub(object.bias()) as u64))
}

/// Sets a slot's key, and says if it had another. Only this thread writes it, and `swap` is a locked instruction.
fn changes(key: &AtomicU64, to: u64) -> bool {
    let is_new = key.load(Relaxed) != to;
    key.store(to, Relaxed);
    is_new
}
