//! A chunk's layout, and the writer's half of the protocol that publishes records in it.

use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{Relaxed, Release};
use crate::record::{Call, Fixed};

pub const CHUNK_BYTES: usize = 128 << 10;
pub const CHUNK_WORDS: usize = CHUNK_BYTES / 8;

/// The first chunks are for threads that fill them, whose processes keep them mapped.
pub const NEAR_CHUNKS: usize = 16;

pub const FILE_SLOTS: usize = 64;
pub const SITE_SLOTS: usize = 128;
pub const MODULE_SLOTS: usize = 16;
/// A slot number that names nothing.
pub const NO_SLOT: u8 = u8::MAX;

const PROGRESS_WORD: usize = 0;
const OWNER_WORDS: usize = 5;
/// The words that the collector needs to know whose chunk it is and how much it holds.
pub const HEAD_WORDS: usize = 1 + OWNER_WORDS;
/// The writer's own notes of what each slot holds in this chunk.
pub const FILE_KEYS: usize = 8;
pub const SITE_KEYS: usize = FILE_KEYS + FILE_SLOTS;
pub const MODULE_KEYS: usize = SITE_KEYS + SITE_SLOTS;
pub const FIRST_RECORD: usize = MODULE_KEYS + MODULE_SLOTS;

const _: () = assert!(CHUNK_WORDS <= u16::MAX as usize && HEAD_WORDS <= FILE_KEYS);

pub const fn chunk_offset(index: usize) -> u64 {
    (crate::CONTROL_BYTES + index * CHUNK_BYTES) as u64
}

/// Who writes a chunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    /// The program image's number in this spool.
    pub image: u32,
    /// The thread's number in its image. Unlike `tid`, it is never used twice.
    pub thread: u32,
    pub pid: u32,
    pub tid: u32,
    /// A thread has further lanes for signal handlers that interrupt it while it writes.
    pub lane: u32,
    /// Counts the lane's chunks.
    pub sequence: u32,
    /// The image that opened the spool: this one, or the one that it was forked from.
    pub opener: u32,
    /// The inode of the pid namespace that `pid` and `tid` belong to.
    pub namespace: u32,
    /// One more than the process's rank, or zero if it has none.
    pub rank_plus_one: u32,
}

impl Owner {
    fn to_words(self) -> [u64; OWNER_WORDS] {
        [
            (self.image, self.thread),
            (self.pid, self.tid),
            (self.lane, self.sequence),
            (self.opener, self.namespace),
            (self.rank_plus_one, 0),
        ]
        .map(|(low, high)| u64::from(low) | u64::from(high) << 32)
    }

    fn from_words(words: [u64; OWNER_WORDS]) -> Self {
        let [(image, thread), (pid, tid), (lane, sequence), (opener, namespace), (rank_plus_one, _)] =
            words.map(|word| (word as u32, (word >> 32) as u32));
        Self { image, thread, pid, tid, lane, sequence, opener, namespace, rank_plus_one }
    }
}

/// How far a chunk is written, in words from its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Words before this will never change.
    pub stable: usize,
    /// Words between `stable` and this are a call that has not returned.
    pub published: usize,
}

impl Progress {
    /// The upper half repeats the lower, inverted, since `pread` need not copy a word at once.
    #[inline(always)]
    fn to_word(self) -> u64 {
        let half = (self.stable | self.published << 16) as u32;
        u64::from(half) | u64::from(!half) << 32
    }

    fn from_word(word: u64) -> Option<Self> {
        let found = Self { stable: usize::from(word as u16), published: usize::from((word >> 16) as u16) };
        let ordered = [FIRST_RECORD, found.stable, found.published, CHUNK_WORDS].is_sorted();
        (ordered && found.to_word() == word).then_some(found)
    }
}

/// Reads the start of a chunk. `None` means that it was caught changing, or is damaged.
pub fn read_head([progress, owner @ ..]: [u64; HEAD_WORDS]) -> Option<(Owner, Progress)> {
    Some((Owner::from_words(owner), Progress::from_word(progress)?))
}

/// Appends records to a chunk. The caller checks that there is room.
pub struct ChunkWriter<'a> {
    words: &'a [AtomicU64; CHUNK_WORDS],
    cursor: usize,
}

impl<'a> ChunkWriter<'a> {
    pub fn start(words: &'a [AtomicU64; CHUNK_WORDS], owner: Owner) -> Self {
        for (word, value) in words[1..].iter().zip(owner.to_words()) {
            word.store(value, Relaxed);
        }
        for key in &words[FILE_KEYS..FIRST_RECORD] {
            key.store(0, Relaxed);
        }
        let writer = Self { words, cursor: FIRST_RECORD };
        writer.publish(FIRST_RECORD);
        writer
    }

    #[inline(always)]
    pub fn cursor(&self) -> usize {
        self.cursor
    }

    /// The note of what a slot holds. `index` counts from one of the `*_KEYS`; zero means nothing.
    #[inline(always)]
    pub fn key(&self, index: usize) -> &'a AtomicU64 {
        self.word(index)
    }

    /// Where the text of the next record goes, if it has `fixed` words before its text.
    #[inline(always)]
    pub fn text_area(&self, fixed: usize) -> *mut u8 {
        self.words.as_ptr().wrapping_add(self.cursor + fixed).cast_mut().cast()
    }

    /// Publishes a record whose `text_bytes` of text are in the text area already.
    #[inline(always)]
    pub fn append(&mut self, fixed: &[u64], text_bytes: usize) {
        self.store(fixed, text_bytes);
        self.publish(self.cursor);
    }

    /// Publishes a call that has not returned.
    #[inline(always)]
    pub fn open_call(&mut self, call: &Call) {
        let stable = self.cursor;
        self.store(call.words().as_ref(), 0);
        self.publish(stable);
    }

    /// Completes the call that [`Self::open_call`] published, which must still be the last record.
    #[inline(always)]
    pub fn complete_call(&mut self, call: &Call) {
        let start = self.cursor - Call::WORDS;
        // The end time is the last word and marks the call as finished, so a kill between these
        // stores leaves an unfinished call and never a half-finished one.
        for (index, value) in call.words().into_iter().enumerate() {
            self.word(start + index).store(value, Release);
        }
        self.publish(self.cursor);
    }

    #[inline(always)]
    fn store(&mut self, fixed: &[u64], text_bytes: usize) {
        for (index, value) in fixed.iter().enumerate() {
            let length = if index == 0 { crate::record::text_length_bits(text_bytes) } else { 0 };
            self.word(self.cursor + index).store(value | length, Relaxed);
        }
        self.cursor += fixed.len() + text_bytes.div_ceil(8);
    }

    #[inline(always)]
    fn publish(&self, stable: usize) {
        self.words[PROGRESS_WORD].store(Progress { stable, published: self.cursor }.to_word(), Release);
    }

    /// Wraps rather than panics: nothing may bring the traced program down.
    #[inline(always)]
    fn word(&self, index: usize) -> &'a AtomicU64 {
        &self.words[index % CHUNK_WORDS]
    }
}
