//! Each rank's spans by their start, after one pass over rows in any order. What does not fit in
//! memory goes to a temporary file, a few bytes for each span.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

const HELD: usize = 1 << 20;
const READ_BYTES: u64 = 16 << 10;

/// A start, and whatever else the caller packs into a number.
pub(super) type Item = (i64, u64);

#[derive(Default)]
pub(super) struct Sorter {
    /// For each rank, what is in memory and its sorted runs in the file.
    ranks: Vec<(Vec<Item>, Vec<Range<u64>>)>,
    held: usize,
    file: Option<File>,
    written: u64,
}

impl Sorter {
    pub fn add(&mut self, rank: usize, item: Item) -> io::Result<()> {
        if rank >= self.ranks.len() {
            self.ranks.resize_with(rank + 1, Default::default);
        }
        self.ranks[rank].0.push(item);
        self.held += 1;
        if self.held < HELD { Ok(()) } else { self.spill() }
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut bytes = Vec::new();
        for (items, runs) in self.ranks.iter_mut().filter(|(items, _)| !items.is_empty()) {
            let (first, mut last) = (self.written + bytes.len() as u64, 0);
            items.sort();
            for (start, rest) in std::mem::take(items) {
                for mut number in [start.wrapping_sub(last) as u64, rest] {
                    while number >= 0x80 {
                        bytes.push(number as u8 | 0x80);
                        number >>= 7;
                    }
                    bytes.push(number as u8);
                }
                last = start;
            }
            runs.push(first..self.written + bytes.len() as u64);
        }
        (self.held, self.written) = (0, self.written + bytes.len() as u64);
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        self.file.insert(file).write_all(&bytes)
    }

    pub fn drain(&mut self, rank: usize, mut visit: impl FnMut(Item)) -> io::Result<()> {
        let (mut items, runs) = self.ranks.get_mut(rank).map(std::mem::take).unwrap_or_default();
        items.sort();
        let mut items = items.into_iter().peekable();
        if let Some(file) = &self.file {
            let run = |unread| Run { file, unread, bytes: Vec::new().into_iter(), last: 0 };
            let (mut runs, mut heads) = (runs.into_iter().map(run).collect::<Vec<_>>(), BinaryHeap::new());
            for (number, run) in runs.iter_mut().enumerate() {
                heads.extend(run.next()?.map(|item| Reverse((item, number))));
            }
            while let Some(mut head) = heads.peek_mut() {
                let Reverse((item, number)) = *head;
                std::iter::from_fn(|| items.next_if(|held| *held < item)).for_each(&mut visit);
                visit(item);
                match runs[number].next()? {
                    Some(next) => *head = Reverse((next, number)),
                    None => drop(std::collections::binary_heap::PeekMut::pop(head)),
                }
            }
        }
        items.for_each(visit);
        Ok(())
    }
}

struct Run<'a> {
    file: &'a File,
    unread: Range<u64>,
    bytes: std::vec::IntoIter<u8>,
    last: i64,
}

impl Run<'_> {
    fn next(&mut self) -> io::Result<Option<Item>> {
        if self.bytes.len() == 0 && self.unread.is_empty() {
            return Ok(None);
        }
        self.last = self.last.wrapping_add(self.number()? as i64);
        Ok(Some((self.last, self.number()?)))
    }

    fn number(&mut self) -> io::Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            if self.bytes.len() == 0 {
                let mut bytes = vec![0; (self.unread.end - self.unread.start).min(READ_BYTES) as usize];
                self.file.read_exact_at(&mut bytes, self.unread.start)?;
                self.unread.start += bytes.len() as u64;
                self.bytes = bytes.into_iter();
            }
            let byte = self.bytes.next().ok_or(io::ErrorKind::UnexpectedEof)?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Ok(number)
    }
}
