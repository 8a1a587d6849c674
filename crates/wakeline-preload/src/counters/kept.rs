//! The counters that a thread keeps, and reading them.

use super::numbers;
use crate::arch::{self, PAGE};
use crate::sys::{self, syscall};
use core::cell::Cell;
use core::mem::MaybeUninit;
use wakeline_spool::counters::{Event, GROUP_HEAD_WORDS, UserPage};

const PERF_TYPE_SOFTWARE: u32 = 1;

#[derive(Clone, Copy)]
struct Member {
    /// Negative if the collector keeps it open for us.
    fd: i32,
    /// Of a leader, the size of its group.
    group: u32,
    /// Null unless the counter may be read from its register.
    page: *const UserPage,
}

/// All zeros is none.
pub struct Kept {
    /// A page of their own, so that a thread without counters pays nothing.
    members: Cell<*mut Member>,
    count: Cell<usize>,
    words: Cell<usize>,
    /// Counts begin at zero again each time that they are opened.
    openings: Cell<u64>,
}

impl Kept {
    #[inline(always)]
    fn members(&self) -> &[Member] {
        match self.count.get() {
            0 => &[],
            // SAFETY: `keep` has filled so many.
            count => unsafe { core::slice::from_raw_parts(self.members.get(), count) },
        }
    }

    /// The size of a reading, or zero if it keeps no counters.
    #[inline(always)]
    pub fn words(&self) -> usize {
        if self.count.get() == 0 { 0 } else { self.words.get() }
    }

    /// Takes copies of `fds`: only of the leaders if the collector `has_them` too.
    pub fn keep(&self, events: &[Event], fds: &[i32], has_them: bool, tid: u32) -> Option<()> {
        if self.members.get().is_null() {
            self.members.set(sys::allocate(PAGE)? as _);
        }
        self.words
            .set(events.len() + GROUP_HEAD_WORDS * events.iter().filter(|event| event.leads != 0).count());
        self.openings.set(self.openings.get() + 1);
        for (number, (event, fd)) in events.iter().zip(fds).enumerate() {
            let followers = events[number + 1..].iter().take_while(|event| event.leads == 0).count();
            let Some(own) = (if event.leads != 0 || !has_them { numbers::claim(*fd, tid) } else { Some(-1) })
            else {
                self.release(tid);
                return None;
            };
            let page =
                (event.kind != PERF_TYPE_SOFTWARE).then(|| map_page(*fd)).flatten().unwrap_or_default();
            let member = Member { fd: own, group: followers as u32 + 1, page };
            // SAFETY: a page has room for `MAX_EVENTS` of them.
            unsafe { self.members.get().add(number).write(member) };
            self.count.set(number + 1);
        }
        Some(())
    }

    /// Fills `room` with each group as the kernel writes it, but for the opening in the first word.
    #[inline(always)]
    pub fn read(&self, tid: u32, room: &mut [MaybeUninit<u64>]) -> Option<()> {
        let (mut members, mut rest) = (self.members(), &mut *room);
        while let Some(&Member { fd, group, .. }) = members.first() {
            let group = members.split_off(..group as usize)?;
            let words = rest.split_off_mut(..GROUP_HEAD_WORDS + group.len())?;
            if read_registers(group, words).is_none() {
                let (fd, bytes) = (numbers::is_still_of(tid, fd).then_some(fd)?, size_of_val(words));
                // SAFETY: `words` has room for that many bytes.
                unsafe { syscall!(SYS_read, fd, words.as_mut_ptr(), bytes) }
                    .ok()
                    .filter(|read| *read == bytes)?;
            }
        }
        room.first_mut()?.write(self.openings.get());
        Some(())
    }

    pub fn release(&self, tid: u32) {
        for member in self.members() {
            numbers::release(member.fd, tid);
            if !member.page.is_null() {
                // SAFETY: the mapping is ours.
                unsafe { sys::release(member.page as usize, PAGE) };
            }
        }
        self.count.set(0);
        if let page @ 1.. = self.members.replace(core::ptr::null_mut()) as usize {
            // SAFETY: with a count of zero, nothing looks at it.
            unsafe { sys::release(page, PAGE) };
        }
    }

    /// In a forked child, whose parent's mappings of counters are not inherited.
    pub fn forget(&self) {
        self.count.set(0);
    }
}

fn map_page(fd: i32) -> Option<*const UserPage> {
    // SAFETY: a new mapping disturbs no other, and the kernel has filled it.
    unsafe {
        let page =
            syscall!(SYS_mmap, 0, PAGE, libc::PROT_READ, libc::MAP_SHARED, fd, 0).ok()? as *const UserPage;
        if (*page).is_usable() {
            return Some(page);
        }
        sys::release(page as usize, PAGE);
    }
    None
}

#[inline(always)]
fn read_registers(group: &[Member], words: &mut [MaybeUninit<u64>]) -> Option<()> {
    let ([size, enabled, running], values) = words.split_first_chunk_mut()?;
    for (member, value) in group.iter().zip(values) {
        // SAFETY: it is null or mapped, and gives a register only while this thread may read that.
        let reading =
            unsafe { member.page.as_ref()?.read(|index| arch::performance_counter(index), arch::cycles) };
        [*enabled, *running, *value] = reading?.map(MaybeUninit::new);
    }
    size.write(group.len() as u64);
    Some(())
}
