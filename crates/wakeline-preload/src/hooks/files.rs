//! Calls on descriptors and paths.

use super::{Argument, Frame, Then, error_if, numbers};
use crate::descriptors::{self, ASK, Descriptor};
use crate::memory::Reader;
use crate::record::{self, Path, Subject};
use crate::sys;
use crate::thread::Thread;
use wakeline_spool::plugin::{Function, OpenCall};
use wakeline_spool::record::{Call, UNKNOWN};
use wakeline_spool::{Channel, Ticks};

/// Where a call's file is among its arguments.
#[derive(Clone, Copy)]
pub enum Target {
    Fd(Argument),
    Named(Argument),
    /// A directory's descriptor, and the name after it.
    At(Argument),
    /// A `DIR`.
    Listing(Argument),
    /// Not among them.
    Unnamed,
}

/// What a call does, and so what its result means.
#[derive(Clone, Copy)]
pub enum Effect {
    /// Returns -1 on failure.
    Status,
    /// Returns an error number.
    ErrorNumber,
    /// Returns null on failure, and also at the end of a listing.
    Entry,
    /// Returns the bytes moved.
    Transfer(Offset),
    /// `dprintf`: a transfer that returns an `int`.
    Printed,
    /// `sendmsg` and `recvmsg`, which can pass descriptors.
    Message,
    /// `sendmmsg` and `recvmmsg`.
    Messages,
    Seek,
    Map,
    Opens(Handle, Flags),
    /// Chooses its own name, so it is recorded when it returns.
    OpensTemporary(Handle),
    /// `freopen`
    Reopens,
    Closes,
}

#[derive(Clone, Copy)]
pub enum Offset {
    /// The descriptor's own, which moves.
    Current,
    Given(Argument),
    /// Given, unless it is -1.
    GivenOrCurrent(Argument),
    /// Behind a pointer, unless that is null.
    PointedOrCurrent(Argument),
    Socket,
}

#[derive(Clone, Copy)]
pub enum Handle {
    Number,
    Stream,
    Directory,
}

/// Where to see whether a file is opened for appending.
#[derive(Clone, Copy)]
pub enum Flags {
    Bits(Argument),
    Mode(Argument),
    Plain,
}

/// A copy inside the kernel, which is a read and a write.
#[derive(Clone, Copy)]
pub struct KernelCopy {
    pub from: (Argument, Offset),
    pub to: (Argument, Offset),
    /// The hook's own function is the read.
    pub write: &'static Function,
}

#[derive(Clone, Copy)]
pub struct Notes {
    open: OpenCall,
    fd: i32,
    moves_offset: bool,
    /// Of the file at entry. For an open, the one that the file will get.
    serial: u64,
    /// Of an open: the path, in the chunk.
    path: &'static [u8],
    /// Of `readdir`, which tells failure from the end only by changing it.
    errno_before: i32,
}

#[inline(always)]
pub fn enter(thread: &Thread, frame: &mut Frame, target: Target, effect: Effect) -> Then {
    // The calls that a job makes by the million get a path of their own.
    if let (Target::Fd(fd), Effect::Transfer(offset)) = (target, effect) {
        let function = &frame.hook.function;
        let Some(notes) = begin_transfer(thread, frame, function, (fd, offset)) else { return Then::Jump };
        frame.notes.file = notes;
        return Then::Return;
    }
    enter_other(thread, frame, target, effect)
}

/// `None` while the gate is shut.
#[inline(always)]
fn begin_transfer(
    thread: &Thread,
    frame: &Frame,
    function: &'static Function,
    (fd, offset): (Argument, Offset),
) -> Option<Notes> {
    let fd = frame.int(fd);
    let given = match offset {
        Offset::Current => None,
        Offset::Given(index) => Some((frame.argument(index) as i64).max(UNKNOWN)),
        Offset::GivenOrCurrent(index) => Some(frame.argument(index) as i64).filter(|offset| *offset >= 0),
        Offset::PointedOrCurrent(index) => Reader::default().value(frame.argument(index)),
        Offset::Socket => Some(UNKNOWN),
    };
    if !thread.spool().records(Channel::Io) {
        if given.is_none() {
            descriptors::find(thread, fd)?.lose_offset();
        }
        return None;
    }
    let descriptor = descriptors::find(thread, fd);
    let serial = descriptor.map_or(0, Descriptor::serial);
    let position = given.unwrap_or_else(|| descriptor.map_or(UNKNOWN, |known| known.offset().max(UNKNOWN)));
    let (open, _) =
        record::begin(thread, function, frame.caller, Subject::Descriptor { fd, serial }, position);
    Some(Notes { open, fd, moves_offset: given.is_none(), serial, path: &[], errno_before: 0 })
}

#[inline(never)]
fn enter_other(thread: &Thread, frame: &mut Frame, target: Target, effect: Effect) -> Then {
    let mut notes = Notes {
        open: OpenCall::UNRECORDED,
        fd: -1,
        moves_offset: false,
        serial: 0,
        path: &[],
        errno_before: 0,
    };
    let mut position = UNKNOWN;
    match effect {
        Effect::Map if frame.int(3) & libc::MAP_ANONYMOUS != 0 => {
            frame.notes.file = notes;
            return if frame.int(3) & libc::MAP_SHARED != 0 { Then::Return } else { Then::Jump };
        }
        Effect::Map => position = frame.argument(5) as i64,
        Effect::Opens(..) | Effect::Reopens => notes.serial = descriptors::next_serial(),
        Effect::OpensTemporary(_) => notes.open.call.start = thread.now(),
        _ => {}
    }
    let stream_fd = if matches!(effect, Effect::Reopens) {
        super::streams::descriptor_of(frame.argument(2))
    } else {
        None
    };
    if stream_fd.is_some() {
        super::streams::settle(thread, frame.argument(2));
    }
    let subject = match target {
        Target::Named(name) if frame.argument(name) == 0 && stream_fd.is_some() => {
            on_descriptor(thread, stream_fd.unwrap_or(-1), &mut notes)
        }
        Target::Fd(fd) => on_descriptor(thread, frame.int(fd), &mut notes),
        Target::Listing(listing) => on_descriptor(
            thread,
            descriptor_of(Handle::Directory, frame.argument(listing) as isize),
            &mut notes,
        ),
        Target::Named(name) => {
            Subject::Path { path: Path::named(frame.argument(name)), serial: notes.serial }
        }
        Target::At(directory) => {
            let path = Path::At { directory: frame.int(directory), name: frame.argument(directory + 1) };
            Subject::Path { path, serial: notes.serial }
        }
        Target::Unnamed => Subject::Nothing,
    };
    if thread.spool().records(Channel::Io) && !matches!(effect, Effect::OpensTemporary(_)) {
        (notes.open, notes.path) =
            record::begin(thread, &frame.hook.function, frame.caller, subject, position);
    }
    match effect {
        // Before the call: once it is made, another thread may be given the number.
        Effect::Closes => {
            descriptors::forget(thread, notes.fd);
            if !thread.is_guest() && notes.fd >= 0 {
                crate::counters::closing(notes.fd as usize, notes.fd as usize);
            }
        }
        Effect::Reopens => descriptors::forget(thread, stream_fd.unwrap_or(-1)),
        Effect::Entry => notes.errno_before = *sys::errno(),
        _ => {}
    }
    frame.notes.file = notes;
    Then::Return
}

fn on_descriptor(thread: &Thread, fd: i32, notes: &mut Notes) -> Subject {
    (notes.fd, notes.serial) = (fd, descriptors::find(thread, fd).map_or(0, Descriptor::serial));
    Subject::Descriptor { fd, serial: notes.serial }
}

/// Negative if there is none.
fn descriptor_of(handle: Handle, value: isize) -> i32 {
    match handle {
        Handle::Number => value as i32,
        Handle::Stream => super::streams::descriptor_of(value as usize).unwrap_or(-1),
        // SAFETY: the C library is about to use it, or has just made it.
        Handle::Directory if value != 0 => unsafe { libc::dirfd(value as _) },
        Handle::Directory => -1,
    }
}

#[inline(always)]
pub fn finish_transfer(thread: &Thread, frame: &Frame, notes: &Notes, end: Ticks, result: isize) {
    let (bytes, errno) = (result.max(0) as i64, error_if(result < 0));
    let position = if notes.moves_offset {
        offset_before(thread, notes.fd, notes.serial, bytes)
    } else {
        notes.open.call.position
    };
    let call = Call { errno, position, bytes, end, ..notes.open.call };
    record::finish(thread, &frame.own(thread, OpenCall { call, ..notes.open }), || ());
}

/// Where a transfer of `bytes` began that has just moved the offset.
#[inline(always)]
fn offset_before(thread: &Thread, fd: i32, serial: u64, bytes: i64) -> i64 {
    // Another thread may have closed it meanwhile, and been given the number again.
    let descriptor = descriptors::find(thread, fd).filter(|known| serial == 0 || known.serial() == serial);
    match descriptor.map_or(ASK, Descriptor::offset) {
        UNKNOWN => return UNKNOWN,
        ASK => {}
        _ => {
            if let Some(offset) = descriptor.and_then(|known| known.advance(bytes)) {
                return offset;
            }
        }
    }
    // Pipes and sockets have no offset, and that of a device such as /dev/zero never moves.
    match sys::file_position(fd).map(|after| after - bytes) {
        Some(offset @ 0..) => offset,
        found => {
            descriptor
                .filter(|_| found.is_none_or(|offset| offset == -bytes))
                .inspect(|known| known.has_no_offset());
            UNKNOWN
        }
    }
}

/// For all but a plain transfer.
pub fn leave(thread: &Thread, frame: &Frame, mut notes: Notes, effect: Effect, result: isize) {
    let notes = &mut notes;
    notes.open.call.end = thread.now();
    let call = &mut notes.open.call;
    match effect {
        Effect::Status | Effect::Closes | Effect::Transfer(_) => call.errno = error_if(result as i32 == -1),
        Effect::ErrorNumber => call.errno = result as u16,
        Effect::Entry => call.errno = error_if(result == 0 && *sys::errno() != notes.errno_before),
        Effect::Printed => {
            notes.moves_offset = true;
            return finish_transfer(thread, frame, notes, notes.open.call.end, result as i32 as isize);
        }
        Effect::Map => {
            call.errno = error_if(result == -1);
            record::forget_mappings(result as usize, frame.argument(1));
        }
        Effect::Seek => {
            (call.position, call.errno) = (result as i64, error_if(result == -1));
            descriptors::find(thread, notes.fd)
                .filter(|_| result >= 0)
                .inspect(|known| known.move_to(result as i64));
        }
        Effect::Message => {
            (call.bytes, call.errno) = (result.max(0) as i64, error_if(result < 0));
            if result >= 0 {
                // SAFETY: the kernel has just used it.
                numbers::passed_in(thread, unsafe { &*(frame.argument(1) as *const libc::msghdr) });
            }
        }
        Effect::Messages => {
            (call.bytes, call.errno) = (0, error_if((result as i32) < 0));
            for index in 0..result as i32 {
                // SAFETY: the kernel has just used that many.
                let message = unsafe { &*(frame.argument(1) as *const libc::mmsghdr).add(index as usize) };
                call.bytes += i64::from(message.msg_len);
                numbers::passed_in(thread, &message.msg_hdr);
            }
        }
        Effect::Opens(handle, flags) => {
            return finish_open(thread, frame, notes, descriptor_of(handle, result), flags);
        }
        Effect::Reopens => {
            return finish_open(thread, frame, notes, descriptor_of(Handle::Stream, result), Flags::Mode(1));
        }
        Effect::OpensTemporary(handle) => {
            return finish_temporary(thread, frame, notes, descriptor_of(handle, result));
        }
    }
    record::finish(thread, &frame.own(thread, notes.open), || ());
}

fn finish_open(thread: &Thread, frame: &Frame, notes: &mut Notes, fd: i32, flags: Flags) {
    notes.open.call.errno = error_if(fd < 0);
    descriptors::forget(thread, fd);
    record::finish(thread, &frame.own(thread, notes.open), || {
        if fd < 0 || !names_its_file(notes.path) {
            return;
        }
        let bits = match flags {
            Flags::Bits(index) => frame.int(index),
            // SAFETY: the C library has just read it.
            Flags::Mode(index) if unsafe { *(frame.argument(index) as *const u8) } == b'a' => libc::O_APPEND,
            Flags::Mode(_) | Flags::Plain => 0,
        };
        if bits & libc::O_TMPFILE != libc::O_TMPFILE {
            descriptors::opened(thread, fd, notes.serial, notes.path, bits & libc::O_APPEND != 0);
        }
    });
}

/// False where `/proc` knows better: for other names of a descriptor, and for a way up the tree.
fn names_its_file(path: &[u8]) -> bool {
    !(path.ends_with(b"/..")
        || path.starts_with(b"/dev/std")
        || path.starts_with(b"/dev/fd/")
        || path.starts_with(b"/proc/self/fd/"))
}

fn finish_temporary(thread: &Thread, frame: &Frame, notes: &Notes, fd: i32) {
    let errno = error_if(fd < 0);
    descriptors::forget(thread, fd);
    if thread.spool().records(Channel::Io) {
        let subject = match frame.hook.shape {
            super::Shape::File(Target::Named(name), _) => {
                Subject::Path { path: Path::named(frame.argument(name)), serial: descriptors::next_serial() }
            }
            _ => Subject::Descriptor { fd, serial: 0 },
        };
        let (mut open, path) = record::begin(thread, &frame.hook.function, frame.caller, subject, UNKNOWN);
        (open.call.start, open.call.end, open.call.errno) =
            (notes.open.call.start, notes.open.call.end, errno);
        record::finish(thread, &open, || {
            if let Subject::Path { serial, .. } = subject {
                // `mkostemp` may append.
                descriptors::opened(thread, fd, serial, path, true);
            }
        });
    }
}

#[inline(never)]
pub fn enter_copy(thread: &Thread, frame: &mut Frame, copy: KernelCopy) -> Then {
    let read = begin_transfer(thread, frame, &frame.hook.function, copy.from);
    let write = begin_transfer(thread, frame, copy.write, copy.to);
    // The gate may have moved between the two.
    let Some(either) = read.or(write) else { return Then::Jump };
    let absent = Notes { open: OpenCall::UNRECORDED, moves_offset: false, ..either };
    frame.notes.copy = [read.unwrap_or(absent), write.unwrap_or(absent)];
    Then::Return
}

#[inline(never)]
pub fn leave_copy(thread: &Thread, frame: &Frame, both: &[Notes; 2], result: isize) {
    let end = thread.now();
    // The later record first, while it can still be completed in place.
    for notes in both.iter().rev() {
        finish_transfer(thread, frame, notes, end, result);
    }
}
