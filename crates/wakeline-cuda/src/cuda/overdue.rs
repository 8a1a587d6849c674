//! Reads the finished work in a buffer that CUPTI is holding back.
//!
//! CUPTI returns a buffer only when all the work in it is over, and a forced flush loses the rest. But each
//! flush already writes the records that come before the first unfinished one, and leaves the rest zero.

use super::activity::{Decoder, KINDS};
use super::cupti::Cupti;
use std::collections::BTreeSet;
use std::ptr;

/// No record of ours is nearly this long.
const MAX_RECORD_WORDS: usize = 128;

/// The words in each kind of record, in the order of `KINDS`.
pub struct RecordSizes([Option<usize>; KINDS.len()]);

impl RecordSizes {
    /// CUPTI tells a size only by stepping from one record to the next.
    pub fn learn(cupti: &Cupti) -> Self {
        Self(KINDS.map(|kind| {
            let mut made_up = [u64::from(kind); 2 * MAX_RECORD_WORDS];
            let (start, mut record) = (made_up.as_mut_ptr().cast::<u8>(), ptr::null());
            for _ in 0..2 {
                // SAFETY: a record of that kind starts at every word, and the steps stay within the array.
                unsafe { (cupti.next_record)(start, size_of_val(&made_up), &mut record) };
            }
            record.addr().checked_sub(start.addr()).map(|bytes| bytes / 8).filter(|words| *words > 0)
        }))
    }

    fn of(&self, first_word: u64) -> Option<usize> {
        self.0[KINDS.iter().position(|kind| *kind == first_word as u32)?]
    }
}

#[derive(Default)]
pub struct Overdue {
    last_look: Vec<u64>,
    /// Where the records lie that are in the spool already, in words.
    pub taken: BTreeSet<usize>,
}

impl Overdue {
    /// `words` is a copy of the buffer. CUPTI may have been writing, so a record counts once two copies agree.
    pub fn look(&mut self, words: Vec<u64>, sizes: &RecordSizes, decoder: &mut Decoder) {
        let mut place = 0;
        while let Some(gap) = words.get(place..).and_then(|rest| rest.iter().position(|word| *word != 0)) {
            place += gap;
            let Some(record) = sizes.of(words[place]).and_then(|size| words.get(place..place + size)) else {
                break;
            };
            if self.last_look.get(place..place + record.len()) == Some(record)
                && !self.taken.contains(&place)
                // SAFETY: it is a whole record.
                && unsafe { decoder.record(record.as_ptr().cast()) }
            {
                self.taken.insert(place);
            }
            place += record.len();
        }
        self.last_look = words;
    }
}
