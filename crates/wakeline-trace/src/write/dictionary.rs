//! The distinct texts of a column, held as the page that they will be.

use foldhash::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;

const LENGTH_BYTES: usize = size_of::<u32>();

#[derive(Default)]
pub(super) struct Dictionary {
    /// Each text after its length.
    pub page: Vec<u8>,
    /// Where each entry ends in `page`.
    ends: Vec<usize>,
    /// By the text's hash, or the next free number. No text is then hashed twice, or held apart.
    indices: HashMap<u64, usize>,
    /// Looked up by address. Holding the text keeps its address from being reused.
    recent: [Option<(Arc<str>, i64)>; 32],
}

impl Dictionary {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn text(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.page[start + LENGTH_BYTES..self.ends[index]]
    }

    #[inline(always)]
    pub fn index_of(&mut self, text: &Arc<str>) -> i64 {
        let slot = ((text.as_ptr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 59) as usize;
        match &self.recent[slot] {
            Some((known, index)) if known.as_ptr() == text.as_ptr() => *index,
            _ => self.remember(text, slot),
        }
    }

    fn remember(&mut self, text: &Arc<str>, slot: usize) -> i64 {
        let index = self.index_by_content(text);
        self.recent[slot] = Some((text.clone(), index));
        index
    }

    pub fn index_by_content(&mut self, text: &str) -> i64 {
        let mut key = self.indices.hasher().hash_one(text);
        loop {
            let index = *self.indices.entry(key).or_insert(self.ends.len());
            if index == self.ends.len() {
                self.page.extend_from_slice(&(text.len() as u32).to_le_bytes());
                self.page.extend_from_slice(text.as_bytes());
                self.ends.push(self.page.len());
            } else if self.text(index) != text.as_bytes() {
                key = key.wrapping_add(1);
                continue;
            }
            return index as i64;
        }
    }

    pub fn clear(&mut self) {
        self.page.clear();
        self.ends.clear();
        self.indices.clear();
        self.recent.fill(None);
    }
}
