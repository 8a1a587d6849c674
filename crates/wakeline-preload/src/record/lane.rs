//! A lane is a sequence of chunks with one writer. A thread writes to its first lane; a signal
//! handler that interrupts it there takes the next, so neither needs an atomic instruction.

use super::near;
use crate::arch::{SIGNAL_FRAME_BYTES, page_size, stack_pointer};
use crate::memory::TextBuffer;
use crate::spool::back_pages;
use crate::thread::Thread;
use crate::{environment, sys};
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use wakeline_spool::{
    CHUNK_BYTES, CHUNK_WORDS, ChunkWriter, FIRST_RECORD, FREE, LIVE, NEAR_CHUNKS, Owner, SEALED,
};

const LANES: usize = 8;
/// With no room and no word from the collector, a lane tries again once in so many records.
const RETRY_EVERY: u32 = 4096;

static HAS_OTHER_STACKS: AtomicBool = AtomicBool::new(false);

/// From now on, a handler may have switched away from a hook that will yet go on.
pub fn expect_other_stacks() {
    HAS_OTHER_STACKS.store(true, Relaxed);
}

pub struct Lanes([Slot; LANES]);

struct Slot {
    /// The stack pointer of the hook that is writing, or zero.
    holder: AtomicUsize,
    lane: UnsafeCell<Lane>,
}

/// All zeros is a lane with no chunk.
pub struct Lane {
    /// Set if `backed_words` is not zero.
    writer: MaybeUninit<ChunkWriter<'static>>,
    /// How much of the chunk has storage behind it.
    backed_words: usize,
    /// Where the chunk is: in `window`, unless it is [`near`].
    address: usize,
    /// The lane's own mapping, in which each chunk takes the place of the one before.
    window: usize,
    chunk: usize,
    number: u32,
    chunks_started: u32,
    /// The header's count of frees at the last search, and where that search ended.
    frees_seen: u32,
    search_from: usize,
    tries_to_skip: u32,
    /// The disk has been full, so only chunks that were filled before may have storage.
    was_refused: bool,
}

impl Lanes {
    /// In a forked child, the chunks are still the parent's.
    pub fn forget_chunks(&self) {
        for slot in &self.0 {
            // SAFETY: the child has one thread, with signals blocked.
            let lane = unsafe { &mut *slot.lane.get() };
            if slot.holder.load(Relaxed) != 0 && lane.address != 0 {
                // A signal handler has forked, and the hook that it interrupted will go on writing.
                if lane.address == lane.window {
                    lane.window = 0
                } else {
                    near::abandon()
                }
                // SAFETY: the mapping is ours.
                unsafe { sys::make_private(lane.address, CHUNK_BYTES) };
            }
            lane.address = 0;
            (lane.backed_words, lane.chunks_started, lane.search_from) = (0, 0, 0);
        }
    }
}

impl Thread {
    /// Gives `None` if `work` does, or if signal handlers are nested deeper than there are lanes.
    #[inline(always)]
    pub fn with_lane<T>(&self, work: impl FnOnce(&mut Lane) -> Option<T>) -> Option<T> {
        let here = stack_pointer();
        let first = &self.lanes.0[0];
        let slot = if first.holder.load(Relaxed) == 0 { first } else { self.take_other_slot(here)? };
        slot.holder.store(here, Relaxed);
        compiler_fence(SeqCst);
        // SAFETY: only this thread comes here, and `holder` turns its signal handlers away.
        let result = work(unsafe { &mut *slot.lane.get() });
        compiler_fence(SeqCst);
        slot.holder.store(0, Relaxed);
        result
    }

    /// A held lane's writer has been interrupted by us, or by a handler that left through
    /// `longjmp`. A handler runs well below what it interrupts, unless on a stack of its own.
    #[cold]
    fn take_other_slot(&self, here: usize) -> Option<&Slot> {
        sys::without_signals(|| {
            let (number, slot) = self.lanes.0.iter().enumerate().find(|(_, slot)| {
                let holder = slot.holder.load(Relaxed);
                let is_above = || {
                    !HAS_OTHER_STACKS.load(Relaxed)
                        && here + SIGNAL_FRAME_BYTES > holder
                        && !sys::is_on_signal_stack()
                };
                holder == 0 || holder == here || is_above()
            })?;
            // SAFETY: the lane is free, or its holder will never run again.
            let lane = unsafe { &mut *slot.lane.get() };
            lane.number = number as u32;
            if slot.holder.swap(here, Relaxed) != 0 {
                // What it published is sound, but what it was doing is not to be continued.
                lane.seal(self);
            }
            Some(slot)
        })
    }

    /// For a thread that is ending, and so will never return into a hook that it interrupted.
    pub fn close_lanes(&self) {
        for slot in &self.lanes.0 {
            // SAFETY: as above; and the window is ours.
            unsafe {
                let lane = &mut *slot.lane.get();
                lane.seal(self);
                lane.address = 0;
                if lane.window != 0 {
                    sys::release(core::mem::take(&mut lane.window), CHUNK_BYTES);
                }
            }
            slot.holder.store(0, Relaxed);
        }
    }
}

impl Lane {
    /// The chunk, if it has room for `words` more without further ado.
    #[inline(always)]
    pub fn with_room(&mut self, words: usize) -> Option<&mut ChunkWriter<'static>> {
        // SAFETY: `backed_words` says that it is set.
        let writer = (self.backed_words != 0).then(|| unsafe { self.writer.assume_init_mut() })?;
        (writer.cursor() + words <= self.backed_words).then_some(writer)
    }

    /// Makes room for `words` more, in a new chunk if need be.
    #[inline(always)]
    pub fn reserve(&mut self, thread: &Thread, words: usize) -> Option<&mut ChunkWriter<'static>> {
        if self.with_room(words).is_none() {
            self.make_room(thread, words)?;
        }
        self.with_room(words)
    }

    /// Appends a record for which room is reserved, with up to `capacity` bytes of text. Gives the
    /// text, which stays in place until the lane starts another chunk.
    #[inline(always)]
    pub fn append<'a>(
        &mut self,
        fixed: &[u64],
        capacity: usize,
        fill: impl FnOnce(&mut TextBuffer),
    ) -> &'a [u8] {
        let Some(writer) = self.with_room(fixed.len() + capacity.div_ceil(8)) else { return &[] };
        // SAFETY: there is room, as just checked.
        let mut text = unsafe { TextBuffer::new(writer.text_area(fixed.len()), capacity) };
        fill(&mut text);
        writer.append(fixed, text.length());
        text.bytes()
    }

    /// Differs after any record and any change of chunk, and is never zero. The upper half
    /// identifies the chunk.
    #[inline(always)]
    pub fn place(&mut self) -> u64 {
        let cursor = self.with_room(0).map_or(1, |writer| writer.cursor());
        u64::from(self.chunks_started << LANES.ilog2() | self.number) << 32 | cursor as u64
    }

    #[cold]
    fn make_room(&mut self, thread: &Thread, words: usize) -> Option<()> {
        let frees = thread.spool().header.frees.load(Relaxed);
        if frees != self.frees_seen {
            (self.frees_seen, self.search_from, self.tries_to_skip) = (frees, 0, 0);
        }
        if self.tries_to_skip > 0 {
            self.tries_to_skip -= 1;
            return None;
        }
        let made = sys::without_signals(|| {
            let was_refused = self.was_refused;
            let made = self.back_more(words).or_else(|| self.start_chunk(thread, words));
            made.or_else(|| (self.was_refused && !was_refused).then(|| self.start_chunk(thread, words))?)
        });
        if made.is_none() {
            (self.search_from, self.tries_to_skip) = (0, RETRY_EVERY);
        }
        made
    }

    fn back_more(&mut self, words: usize) -> Option<()> {
        let needed = self.with_room(0)?.cursor() + words;
        (needed <= CHUNK_WORDS).then_some(())?;
        self.back_up_to(needed.max(2 * self.backed_words))
    }

    fn back_up_to(&mut self, words: usize) -> Option<()> {
        let (from, to) = (8 * self.backed_words, (8 * words).next_multiple_of(page_size()).min(CHUNK_BYTES));
        let is_backed = back_pages(self.address + from, to - from);
        self.was_refused |= !is_backed;
        is_backed.then(|| self.backed_words = to / 8)
    }

    fn start_chunk(&mut self, thread: &Thread, words: usize) -> Option<()> {
        let spool = thread.spool();
        let was_busy = self.backed_words == CHUNK_WORDS;
        self.seal(thread);
        let far = || spool.pool.claim(self.search_from.max(NEAR_CHUNKS));
        self.chunk = (!was_busy && !self.was_refused)
            .then(far)
            .flatten()
            .or_else(|| spool.pool.claim(self.search_from))?;
        self.search_from = if was_busy { self.chunk } else { 0 };
        if let Some(address) = was_busy.then(|| near::show(spool, self.chunk)).flatten() {
            (self.address, self.backed_words) = (address, CHUNK_WORDS);
        } else {
            // Most threads and processes record little, and so take only the pages that they need.
            let wanted = if was_busy { CHUNK_WORDS } else { FIRST_RECORD + words };
            let shown = spool.show_chunk(&mut self.window, self.chunk, environment::spool_path());
            self.address = self.window;
            if shown.and_then(|()| self.back_up_to(wanted)).is_none() {
                spool.pool.advance(self.chunk, FREE);
                return None;
            }
        }
        let owner = Owner { lane: self.number, sequence: self.chunks_started, ..thread.owner.get() };
        // SAFETY: a whole chunk lies there, and stays mapped while the lane has one.
        self.writer.write(ChunkWriter::start(unsafe { &*(self.address as *const _) }, owner));
        self.chunks_started += 1;
        spool.pool.advance(self.chunk, LIVE);
        thread.watch_exit();
        Some(())
    }

    fn seal(&mut self, thread: &Thread) {
        if core::mem::take(&mut self.backed_words) != 0 {
            thread.spool().pool.advance(self.chunk, SEALED);
        }
    }
}
