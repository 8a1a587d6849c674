//! The counters that a thread keeps, and reading them.

use super::numbers;
use crate::arch::{self, PAGE};
use crate::sys::{self, syscall};
use core::cell::Cell;
use core::mem::MaybeUninit;
use wakeline_spool::counters::{Event, GROUP_HEAD_WORDS, MAX_EVENTS, UserPage};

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

    pub fn is_open(&self) -> bool {
        self.count.get() != 0
    }

    /// Takes copies of `fds`: only of the leaders if the collector `has_them` too.
    pub fn keep(&self, events: &[Event], fds: &[i32], has_them: bool, tid: u32) -> Option<()> {
        if self.members.get().is_null() {
            self.members.set(sys::allocate(PAGE)? as _);
        }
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

    /// Gives `store` each group as the kernel writes it. False if any cannot be read any more.
    #[inline(always)]
    pub fn read(&self, tid: u32, store: &mut dyn FnMut(u64, &[u8])) -> bool {
        let mut room = [const { MaybeUninit::<u64>::uninit() }; MAX_EVENTS * (GROUP_HEAD_WORDS + 1)];
        let (mut rest, mut filled, opening) = (self.members(), 0, self.openings.get());
        while let Some((group, others)) =
            rest.first().and_then(|leader| rest.split_at_checked(leader.group as usize))
        {
            let Some(words) = room.get_mut(filled..filled + GROUP_HEAD_WORDS + group.len()) else {
                return false;
            };
            if read_registers(group, words).is_none() {
                let (fd, bytes) = (group[0].fd, size_of_val(words));
                // SAFETY: `words` has room for that many bytes.
                if !numbers::is_still_of(tid, fd)
                    || unsafe { syscall!(SYS_read, fd, words.as_mut_ptr(), bytes) } != Ok(bytes)
                {
                    return false;
                }
            }
            (rest, filled) = (others, filled + words.len());
        }
        // SAFETY: they have all been written.
        store(opening, unsafe { core::slice::from_raw_parts(room.as_ptr().cast(), 8 * filled) });
        true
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
