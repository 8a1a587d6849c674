//! Calls on stdio streams. A row counts the bytes between the program and the stream's buffer.
//!
//! `getc_unlocked` and its kin are inlined, and reach the C library only when the buffer runs out.
//! What they moved shows in the buffer's pointers, and becomes one row at the next hooked call.

use super::{Argument, Frame, Then, error_if, processes};
use crate::descriptors::{self, ASK, Descriptor};
use crate::memory::Reader;
use crate::record::{self, Subject};
use crate::sys;
use crate::thread::Thread;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use wakeline_spool::plugin::{Function, OpenCall};
use wakeline_spool::record::UNKNOWN;
use wakeline_spool::{Channel, Family, Op};

const FILE_MAGIC: u32 = 0xfbad;
const ERROR_SEEN: i32 = 0x20;
const CURRENTLY_PUTTING: i32 = 0x800;
const IS_APPENDING: i32 = 0x1000;
const IS_FILE: i32 = 0x2000;
const SEVERAL_USERS: usize = usize::MAX;

static INLINE_READ: Function = Function { name: "getc_unlocked", family: Family::Stdio, op: Op::Read };
static INLINE_WRITE: Function = Function { name: "putc_unlocked", family: Family::Stdio, op: Op::Write };

/// The start of glibc's `FILE`. Inlined functions have made it part of the ABI.
#[derive(Clone, Copy)]
#[repr(C)]
struct File {
    flags: i32,
    read_next: usize,
    read_end: usize,
    read_start: usize,
    write_start: usize,
    write_next: usize,
    write_end: usize,
    buffer_start: usize,
    buffer_end: usize,
    backup_and_markers: [usize; 4],
    next_open: usize,
    fd: i32,
}

unsafe extern "C" {
    static stdin: usize;
    static stdout: usize;
    static _IO_list_all: usize;
    fn ftrylockfile(stream: usize) -> i32;
    fn funlockfile(stream: usize);
    fn _IO_list_lock();
    fn _IO_list_unlock();
}

#[derive(Clone, Copy)]
pub enum Target {
    Stream(Argument),
    StandardInput,
    StandardOutput,
}

#[derive(Clone, Copy)]
pub enum Effect {
    /// Returns a count of items, each of the size in this argument. The next is the count wanted.
    Items(Argument),
    /// Returns the character, or EOF.
    Character,
    /// Returns the string that it read, or null.
    Line,
    /// Returns the bytes moved as an `int`, as `printf` does.
    Count,
    /// Returns the bytes moved as an `ssize_t`, as `getline` does.
    LongCount,
    /// Writes the first argument, and so many bytes more.
    Text(u8),
    /// Reads as much as its format asks for.
    Scan,
    /// `ungetc`, which makes no row.
    GiveBack,
    Reposition,
    /// `rewind`, which returns nothing.
    Rewind,
    Flush,
    Close,
    /// `pclose`, which also waits for the command.
    ClosePipe,
}

#[derive(Clone, Copy)]
pub struct Notes {
    open: OpenCall,
    stream: usize,
    fd: i32,
    /// The unread part of the buffer at entry.
    unread: (usize, usize),
    /// Of `pclose`.
    shell: Option<i32>,
}

impl File {
    /// `None` for a stream on memory or on functions of the program's own.
    fn of(stream: usize) -> Option<Self> {
        // SAFETY: the C library is about to use it, or has just made it.
        let file = (stream != 0).then(|| unsafe { (stream as *const Self).read_volatile() })?;
        (file.flags & IS_FILE != 0 && file.fd >= 0).then_some(file)
    }

    fn is_writing(&self) -> bool {
        self.flags & CURRENTLY_PUTTING != 0
    }

    /// Where the next byte comes from or goes, with the direction in the lowest bit.
    fn mark(&self) -> usize {
        if self.is_writing() { self.write_next << 1 | 1 } else { self.read_next << 1 }
    }

    fn moved_since(&self, mark: usize) -> usize {
        let (then, now) = (mark >> 1, self.mark() >> 1);
        let buffer = self.buffer_start..=self.buffer_end;
        if mark == 0 || mark & 1 != self.mark() & 1 || !buffer.contains(&then) || !buffer.contains(&now) {
            return 0;
        }
        // Behind the mark, it has been flushed by something that we do not hook.
        now.checked_sub(then).unwrap_or(if self.is_writing() {
            now.saturating_sub(self.write_start)
        } else {
            0
        })
    }
}

pub fn descriptor_of(stream: usize) -> Option<i32> {
    File::of(stream).map(|file| file.fd)
}

#[inline(never)]
pub fn enter(thread: &Thread, frame: &mut Frame, target: Target, effect: Effect) -> Then {
    // SAFETY: the last two copy the C library's own variables.
    let stream = unsafe {
        match target {
            Target::Stream(index) => frame.argument(index),
            Target::StandardInput => stdin,
            Target::StandardOutput => stdout,
        }
    };
    if stream == 0 && matches!(effect, Effect::Flush) {
        settle_open_streams(thread);
        frame.notes.stream =
            Notes { open: OpenCall::UNRECORDED, stream, fd: -1, unread: (0, 0), shell: None };
        return Then::Return;
    }
    // Another library's function of this name may take no stream at all.
    let is_stream = || Reader::default().value::<u32>(stream).is_some_and(|flags| flags >> 16 == FILE_MAGIC);
    if frame.hook.interposer().is_some() && !is_stream() {
        return Then::Jump;
    }
    let Some(file) = File::of(stream) else { return Then::Jump };
    let (fd, mut open) = (file.fd, OpenCall::UNRECORDED);
    let descriptor = descriptors::find(thread, fd);
    descriptor.inspect(|known| known.lose_offset());
    let closes = matches!(effect, Effect::Close | Effect::ClosePipe);
    if thread.spool().records(Channel::Io) {
        let serial = descriptor.map_or(0, Descriptor::serial);
        let known = descriptor.filter(|_| serial != 0);
        known.inspect(|known| record_inline_bytes(thread, &file, known, frame.caller));
        if !matches!(effect, Effect::GiveBack) {
            let moves_bytes = matches!(frame.hook.function.op, Op::Read | Op::Write);
            let position = known
                .filter(|_| moves_bytes)
                .map_or(UNKNOWN, |known| known.stream.position.load(Relaxed).max(UNKNOWN));
            (open, _) = record::begin(
                thread,
                &frame.hook.function,
                frame.caller,
                Subject::Descriptor { fd, serial },
                position,
            );
        }
    } else if !closes {
        descriptor.inspect(|known| known.stream.reset());
        return Then::Jump;
    }
    if closes {
        descriptors::forget(thread, fd);
    }
    let shell = matches!(effect, Effect::ClosePipe).then(|| processes::shell_of(stream)).flatten();
    frame.notes.stream = Notes { open, stream, fd, unread: (file.read_next, file.read_end), shell };
    Then::Return
}

/// `file` was read before this is called. If no other thread has come by since, the bytes past
/// the mark cannot be those of a hooked call that is still in flight.
fn record_inline_bytes(thread: &Thread, file: &File, descriptor: &Descriptor, caller: usize) {
    let state = &descriptor.stream;
    let mark = state.mark.swap(0, Relaxed);
    let bytes = file.moved_since(mark) as i64;
    // What a forked child finds past the mark, its parent may have moved.
    if !is_only_user(thread, descriptor)
        || bytes == 0
        || state.marked_in.load(Relaxed) != thread.owner.get().image
    {
        return;
    }
    let function = if file.is_writing() { &INLINE_WRITE } else { &INLINE_READ };
    let subject = Subject::Descriptor { fd: file.fd, serial: descriptor.serial() };
    let (mut open, _) =
        record::begin(thread, function, caller, subject, advance(descriptor, bytes).unwrap_or(UNKNOWN));
    (open.call.bytes, open.call.end) = (bytes, open.call.start);
    record::finish(thread, &open, || ());
}

fn is_only_user(thread: &Thread, descriptor: &Descriptor) -> bool {
    let (user, us) = (&descriptor.stream.user, thread as *const Thread as usize);
    match user.load(Relaxed) {
        SEVERAL_USERS => false,
        known if known == us || user.compare_exchange(0, us, SeqCst, Relaxed).is_ok() => true,
        _ => {
            user.store(SEVERAL_USERS, SeqCst);
            false
        }
    }
}

/// Gives the position before the move, if it is being followed.
fn advance(descriptor: &Descriptor, bytes: i64) -> Option<i64> {
    descriptor
        .stream
        .position
        .fetch_update(Relaxed, Relaxed, |at| (at >= 0).then(|| at.wrapping_add(bytes)))
        .ok()
}

/// For `fflush(NULL)` and `exit`, which take the same lock themselves.
fn for_each_open_stream(mut work: impl FnMut(&File)) {
    // SAFETY: a stream is freed only after it has left the list, under that lock.
    unsafe {
        _IO_list_lock();
        let mut next = _IO_list_all;
        while next != 0 {
            File::of(next).inspect(&mut work);
            next = (*(next as *const File)).next_open;
        }
        _IO_list_unlock();
    }
}

/// Records inlined transfers that no further hooked call on their stream would show.
fn settle_file(thread: &Thread, file: &File) {
    if let Some(known) = descriptors::find(thread, file.fd).filter(|known| known.serial() != 0) {
        known.lose_offset();
        if thread.spool().records(Channel::Io) && known.stream.mark.load(Relaxed) != 0 {
            record_inline_bytes(thread, file, known, 0);
        }
    }
}

pub fn settle(thread: &Thread, stream: usize) {
    File::of(stream).inspect(|file| settle_file(thread, file));
}

pub fn settle_open_streams(thread: &Thread) {
    for_each_open_stream(|file| settle_file(thread, file));
}

#[inline(never)]
pub fn leave(thread: &Thread, frame: &Frame, mut notes: Notes, effect: Effect, result: isize) {
    let call = &mut notes.open.call;
    call.end = thread.now();
    let status = result as i32;
    if notes.stream == 0 {
        return for_each_open_stream(|file| set_mark(thread, file));
    }
    if matches!(effect, Effect::Close | Effect::ClosePipe) {
        call.errno = error_if(status == -1);
        if let Some(pid) = notes.shell {
            processes::reaped(thread, pid, status, call.start);
        }
        return record::finish(thread, &frame.own(thread, notes.open), || ());
    }
    let Some(file) = File::of(notes.stream) else { return };
    // SAFETY: the C library has just read or written each of these strings.
    let length = |string: usize| unsafe { libc::strlen(string as _) } as i64;
    let (bytes, fell_short) = match effect {
        Effect::Items(size) => (
            (result as i64).wrapping_mul(frame.argument(size) as i64),
            (result as usize) < frame.argument(size + 1),
        ),
        Effect::Character => (i64::from(status != -1), status == -1),
        Effect::Line if result == 0 => (0, true),
        Effect::Line => (length(result as usize), false),
        Effect::Count => (status.max(0).into(), status < 0),
        Effect::LongCount => (result.max(0) as i64, result < 0),
        Effect::Text(_) if status < 0 => (0, true),
        Effect::Text(extra) => (length(frame.argument(0)) + i64::from(extra), false),
        Effect::Scan => (scanned(thread, &notes, &file), status < 0),
        _ => (UNKNOWN, false),
    };
    let call = &mut notes.open.call;
    // Falling short at the end of a file is no error.
    (call.bytes, call.errno) = (bytes, error_if(fell_short && file.flags & ERROR_SEEN != 0));
    let descriptor = descriptors::find(thread, notes.fd).filter(|known| known.serial() != 0);
    match effect {
        Effect::GiveBack => descriptor.into_iter().for_each(|known| give_back(known, &notes, &file)),
        Effect::Flush => {
            call.errno = error_if(status == -1);
            descriptor.inspect(|known| known.stream.lose_position());
        }
        Effect::Reposition | Effect::Rewind => {
            call.errno = error_if(matches!(effect, Effect::Reposition) && status == -1);
            call.position = ask_position(notes.stream, descriptor.filter(|_| file.flags & IS_APPENDING == 0));
            descriptor
                .filter(|_| file.flags & IS_APPENDING != 0)
                .inspect(|known| known.stream.lose_position());
        }
        _ => {
            // With nothing left in the buffer, the bytes are in the file, wherever others had left it.
            if frame.hook.function.op == Op::Write && file.write_next == file.write_start {
                descriptor.inspect(|known| known.stream.lose_position());
            }
            call.position = match descriptor.map_or(ASK, |known| known.stream.position.load(Relaxed)) {
                UNKNOWN => UNKNOWN,
                ASK => (ask_position(notes.stream, descriptor) - bytes).max(UNKNOWN),
                _ => descriptor.and_then(|known| advance(known, bytes)).unwrap_or(UNKNOWN),
            };
        }
    }
    set_mark(thread, &file);
    record::finish(thread, &frame.own(thread, notes.open), || ());
}

/// After `ungetc`, the position is one less.
fn give_back(descriptor: &Descriptor, notes: &Notes, file: &File) {
    if file.read_next + 1 == notes.unread.0 && file.read_end == notes.unread.1 {
        advance(descriptor, -1);
    } else {
        descriptor.stream.lose_position();
    }
}

fn set_mark(thread: &Thread, file: &File) {
    if let Some(known) = descriptors::find(thread, file.fd).filter(|known| is_only_user(thread, known)) {
        known.stream.mark.store(file.mark(), Relaxed);
        known.stream.marked_in.store(thread.owner.get().image, Relaxed);
    }
}

fn ask_position(stream: usize, descriptor: Option<&Descriptor>) -> i64 {
    let errno = *sys::errno();
    // SAFETY: the program has just used the stream. Another thread may be blocked in it, and we
    // must not wait for that.
    let position = unsafe {
        if ftrylockfile(stream) != 0 {
            return UNKNOWN;
        }
        let position = libc::ftello(stream as _);
        funlockfile(stream);
        position
    };
    *sys::errno() = errno;
    descriptor.inspect(|known| known.stream.position.store(position, Relaxed));
    position
}

/// `scanf` counts items, so its bytes come from how far it moved in the buffer.
fn scanned(thread: &Thread, notes: &Notes, file: &File) -> i64 {
    let (next, end) = notes.unread;
    if file.read_end == end && file.read_next >= next && next != end {
        return (file.read_next - next) as i64;
    }
    // It refilled the buffer: once, unless the file's position shows more.
    let once = (end.saturating_sub(next) + file.read_next.saturating_sub(file.read_start)) as i64;
    let before =
        descriptors::find(thread, notes.fd).map_or(UNKNOWN, |known| known.stream.position.load(Relaxed));
    match before {
        0.. => Some(ask_position(notes.stream, None))
            .filter(|after| *after >= before)
            .map_or(once, |after| after - before),
        _ => once,
    }
}
