//! Calls that make no row, but change what a descriptor's number means or who can move its offset.

use super::{Argument, Frame, Then, files, table};
use crate::annotations::dftracer;
use crate::markers::{FIND_MARKERS, MARKERS, Markers};
use crate::thread::Thread;
use crate::{counters, descriptors};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::Trouble;

#[derive(Clone, Copy)]
pub enum Change {
    /// Returns a new number.
    Creates,
    /// Stores two new numbers through this argument.
    CreatesPair(Argument),
    /// Returns a number for the same file as the first argument.
    Duplicates,
    /// The same, and that number is the second argument.
    Replaces,
    /// `fcntl`
    Controls,
    /// Closes from the first argument, up to the second if it has one.
    ClosesRange { has_end: bool },
    /// Closes or replaces numbers inside the C library.
    ClosesUnknown,
    /// `unshare`
    Unshares,
    /// Hands I/O to the kernel in a way that no hook sees.
    StartsAsyncIo,
}

#[inline(never)]
pub fn enter(thread: &Thread, frame: &mut Frame, change: Change) -> Then {
    let lose_offset =
        || descriptors::find(thread, frame.int(0)).into_iter().for_each(|known| known.lose_offset());
    match change {
        Change::Creates | Change::CreatesPair(_) | Change::ClosesUnknown => return Then::Return,
        Change::Replaces => {
            if !thread.is_guest() && frame.int(1) >= 0 {
                counters::closing(frame.int(1) as usize, frame.int(1) as usize);
            }
            return enter(thread, frame, Change::Duplicates);
        }
        Change::Duplicates => {
            lose_offset();
            return Then::Return;
        }
        Change::Controls => match frame.int(1) {
            libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => return enter(thread, frame, Change::Duplicates),
            // SAFETY: the header passes the address of its pointer, which only DFTracer's wrapper drops.
            FIND_MARKERS if frame.int(0) == -1 && !dftracer::holds(frame.caller) => unsafe {
                *(frame.argument(2) as *mut *const Markers) = &MARKERS
            },
            libc::F_GETLK
            | libc::F_SETLK
            | libc::F_SETLKW
            | libc::F_OFD_GETLK
            | libc::F_OFD_SETLK
            | libc::F_OFD_SETLKW => {
                frame.hook = &table::FILE_LOCK;
                return files::enter(thread, frame, files::Target::Fd(0), files::Effect::Status);
            }
            libc::F_SETFL if frame.int(2) & libc::O_APPEND != 0 => lose_offset(),
            _ => {}
        },
        Change::ClosesRange { has_end } if !thread.is_guest() => {
            let last = if has_end { frame.int(1) as u32 } else { u32::MAX };
            counters::closing(frame.int(0).max(0) as usize, last as usize);
            descriptors::forget_range(frame.int(0).max(0) as usize, last as usize);
        }
        Change::Unshares if frame.int(0) & libc::CLONE_FILES != 0 => descriptors::stop_remembering(),
        Change::StartsAsyncIo => notice_async_io(thread, frame.hook.function.name),
        Change::ClosesRange { .. } | Change::Unshares => {}
    }
    Then::Jump
}

#[inline(never)]
pub fn leave(thread: &Thread, frame: &Frame, change: Change, result: i32) {
    match change {
        Change::CreatesPair(pair) if result == 0 => {
            // SAFETY: the kernel has just stored them.
            let numbers = unsafe { (frame.argument(pair) as *const [i32; 2]).read_unaligned() };
            numbers.into_iter().for_each(|fd| descriptors::forget(thread, fd));
        }
        Change::ClosesUnknown if !thread.is_guest() => descriptors::forget_all(),
        Change::Creates => descriptors::forget(thread, result),
        Change::Duplicates | Change::Replaces | Change::Controls => {
            descriptors::duplicated(thread, frame.int(0), result)
        }
        _ => {}
    }
}

/// Descriptors that were sent now have a second user, and those received have new numbers.
pub fn passed_in(thread: &Thread, message: &libc::msghdr) {
    // SAFETY: the kernel has just checked or written the control messages.
    unsafe {
        let mut control = libc::CMSG_FIRSTHDR(message);
        while let Some(head) = control.as_ref() {
            if (head.cmsg_level, head.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS) {
                let count = head.cmsg_len.saturating_sub(size_of::<libc::cmsghdr>()) / size_of::<i32>();
                let numbers = libc::CMSG_DATA(control).cast::<i32>();
                (0..count).for_each(|index| descriptors::forget(thread, numbers.add(index).read_unaligned()));
            }
            control = libc::CMSG_NXTHDR(message, control);
        }
    }
}

pub fn notice_async_io(thread: &Thread, function: &str) {
    static NOTICED: AtomicBool = AtomicBool::new(false);
    if !NOTICED.swap(true, Relaxed) {
        thread.notice(Trouble::AsyncIo, function.as_bytes());
    }
}
