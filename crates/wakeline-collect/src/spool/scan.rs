//! Which chunks to read, in what order, and when they may be freed.

use super::{Control, SpoolFile};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wakeline_spool::{CLAIMED, FIRST_RECORD, LIVE, Owner, SEALED};

/// Tells one use of a chunk from any other: image, thread, lane and sequence.
type Identity = [u32; 4];

fn identity(owner: &Owner) -> Identity {
    [owner.image, owner.thread, owner.lane, owner.sequence]
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Bookmark {
    identity: Identity,
    /// In words.
    read_up_to: usize,
    /// All of it has been read, and it waits for a checkpoint.
    is_spent: bool,
    /// Not saved, so that after a crash each is checked against its chunk.
    #[serde(skip)]
    owner: Option<Owner>,
}

/// A chunk to read.
#[derive(Clone, Copy)]
pub struct Visit {
    pub chunk: usize,
    pub owner: Owner,
    /// Its writer has left it, or is dead.
    pub is_final: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Scanner {
    bookmarks: HashMap<usize, Bookmark>,
    #[serde(skip)]
    damaged: foldhash::HashSet<usize>,
    #[serde(skip)]
    buffer: Vec<u8>,
}

/// Records to decode. Those before `new_from` have been, and only fill the chunk's slots again.
pub struct Records<'a> {
    pub bytes: &'a [u8],
    pub new_from: usize,
}

impl Scanner {
    /// Plans a pass over the spool, with each lane's chunks in order. Gives also the number of
    /// chunks that are newly found damaged.
    pub fn plan(
        &mut self,
        spool: &SpoolFile,
        first: &Control,
        with_live: bool,
        is_dead: impl Fn(&Owner) -> bool,
    ) -> (Vec<Visit>, usize) {
        // The states are not copied in one instant, so `first` may show a chunk and miss the one
        // before it in its lane. A second copy is sure to have that one.
        let second = spool.control();
        let mut early =
            first.used_chunks().filter(|(_, state)| *state != CLAIMED).map(|(chunk, _)| chunk).peekable();
        let damaged_before = self.damaged.len();
        let mut found = Vec::new();
        for (chunk, state) in second.used_chunks() {
            while early.next_if(|index| *index < chunk).is_some() {}
            if state != CLAIMED
                && let Some(owner) = self.owner_of(spool, chunk, state)
            {
                found.push((
                    Visit { chunk, owner, is_final: state == SEALED || is_dead(&owner) },
                    early.peek() == Some(&chunk),
                ));
            }
        }
        found.sort_unstable_by_key(|(visit, _)| identity(&visit.owner));

        let mut visits = Vec::new();
        for lane in found.chunk_by(|a, b| identity(&a.0.owner)[..3] == identity(&b.0.owner)[..3]) {
            let sure = lane.iter().rposition(|(_, is_early)| *is_early).map_or(0, |last| last + 1);
            for (position, (visit, _)) in lane[..sure].iter().enumerate() {
                let is_final = visit.is_final || position + 1 < lane.len();
                if is_final || with_live {
                    visits.push(Visit { is_final, ..*visit });
                }
            }
        }
        (visits, self.damaged.len().saturating_sub(damaged_before))
    }

    /// `None` if the chunk is spent or damaged.
    fn owner_of(&mut self, spool: &SpoolFile, chunk: usize, state: u8) -> Option<Owner> {
        if let Some(Bookmark { owner: Some(owner), is_spent, .. }) = self.bookmarks.get(&chunk) {
            return (!is_spent).then_some(*owner);
        }
        if self.damaged.contains(&chunk) {
            return None;
        }
        let Some((owner, _)) = matches!(state, LIVE | SEALED).then(|| spool.head(chunk)).flatten() else {
            self.damaged.insert(chunk);
            return None;
        };
        let saved = self.bookmarks.get(&chunk).filter(|saved| saved.identity == identity(&owner));
        let fresh =
            Bookmark { identity: identity(&owner), read_up_to: FIRST_RECORD, is_spent: false, owner: None };
        let bookmark = Bookmark { owner: Some(owner), ..*saved.unwrap_or(&fresh) };
        self.bookmarks.insert(chunk, bookmark);
        (!bookmark.is_spent).then_some(owner)
    }

    /// `None` if the chunk's head is damaged.
    pub fn read(&mut self, spool: &SpoolFile, visit: &Visit) -> Option<Records<'_>> {
        let bookmark = self.bookmarks.get_mut(&visit.chunk)?;
        let Some((_, progress)) = spool.head(visit.chunk).filter(|(owner, _)| *owner == visit.owner) else {
            self.bookmarks.remove(&visit.chunk);
            self.damaged.insert(visit.chunk);
            return None;
        };
        let (from, to) = (
            bookmark.read_up_to.max(FIRST_RECORD),
            if visit.is_final { progress.published } else { progress.stable },
        );
        (bookmark.read_up_to, bookmark.is_spent) = (from.max(to), visit.is_final);
        let length = if to > from { 8 * (to - FIRST_RECORD) } else { 0 };
        self.buffer.resize(self.buffer.len().max(length), 0);
        spool.read(visit.chunk, FIRST_RECORD, &mut self.buffer[..length]);
        Some(Records { bytes: &self.buffer[..length], new_from: 8 * (from - FIRST_RECORD) })
    }

    /// Hands back the spent chunks. Their rows must be safe by now.
    pub fn free_spent(&mut self, spool: &mut SpoolFile) {
        // One that is not confirmed was freed before a crash, and may be in use again.
        let spent = self.bookmarks.extract_if(|_, bookmark| bookmark.is_spent && bookmark.owner.is_some());
        let mut chunks: Vec<usize> = spent.map(|(chunk, _)| chunk).collect();
        chunks.sort_unstable();
        spool.free(&chunks);
    }
}
