//! The texts that DFTracer's hashes stand for. A job may have millions of files, so old ones go to disk.

use crate::import::Result;
use crate::import::scratch::Scratch;
use foldhash::HashMap;
use std::rc::Rc;
use wakeline_trace::messages::{mix, text_id};

const MOST_HELD_BYTES: usize = 32 << 20;
/// Before version 2 a hash had 16 bits, and two processes may use one for different texts.
const UNIQUE_LENGTH: usize = 16;

#[derive(Default)]
pub struct Names {
    file: i64,
    held: HashMap<u64, Rc<str>>,
    held_bytes: usize,
    stored: Option<Scratch>,
}

impl Names {
    pub fn begin_file(&mut self) {
        self.file += 1;
    }

    fn keys(&self, hash: &str) -> impl Iterator<Item = u64> + use<> {
        let id = text_id(hash);
        (hash.len() < UNIQUE_LENGTH).then(|| mix(id, self.file)).into_iter().chain([id])
    }

    pub fn define(&mut self, hash: &str, text: &str) -> Result<()> {
        let text: Rc<str> = text.into();
        for key in self.keys(hash) {
            if self.held.insert(key, text.clone()).is_none_or(|before| before != text) {
                self.held_bytes += text.len() + 80;
            }
        }
        if self.held_bytes > MOST_HELD_BYTES { self.store() } else { Ok(()) }
    }

    fn store(&mut self) -> Result<()> {
        let create = || Scratch::new("create table names (key integer primary key, text)");
        let stored = self.stored.take().map_or_else(create, Ok)?;
        let mut held: Vec<_> = self.held.drain().map(|(key, text)| (key as i64, text)).collect();
        held.sort_unstable_by_key(|(key, _)| *key);
        for (key, text) in held {
            stored.change("insert or replace into names values (?, ?)", (key, &*text))?;
        }
        (self.stored, self.held_bytes) = (Some(stored), 0);
        Ok(())
    }

    pub fn get(&self, hash: &str) -> Result<Option<Rc<str>>> {
        for key in self.keys(hash) {
            let found = match (self.held.get(&key), &self.stored) {
                (None, Some(stored)) => {
                    stored.find("select text from names where key = ?", [key as i64])?.map(|(text,)| text)
                }
                (held, _) => held.cloned(),
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }
}
