//! The inner side of a join: its used columns in memory, found by a hash of the joined ones.

use crate::Result;
use crate::read::{Rows, Scan, Value};
use foldhash::fast::FixedState;
use rusqlite::types::ValueRef;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;

/// A column that a join compares for equality.
pub(super) struct Key {
    /// Among the scanned columns.
    pub position: usize,
    pub is_text: bool,
    /// True for `IS`, false for `=`.
    pub matches_null: bool,
}

/// The rows that may match one row of a join's outer side.
#[derive(Clone, Copy)]
pub(super) enum Wanted {
    Nothing,
    Hashed(u64),
    Everything,
}

impl Wanted {
    pub fn new<'a>(keys: &[Key], arguments: impl IntoIterator<Item = ValueRef<'a>>) -> Self {
        let mut hasher = FixedState::default().build_hasher();
        for (key, argument) in keys.iter().zip(arguments) {
            let value = match (argument, key.is_text) {
                (ValueRef::Null, _) if key.matches_null => Value::Null,
                (ValueRef::Null, _) => return Self::Nothing,
                (ValueRef::Integer(value), false) => Value::Integer(value),
                (ValueRef::Real(value), false) => Value::Double(value),
                (ValueRef::Text(bytes), true) => match str::from_utf8(bytes) {
                    Ok(text) => Value::Text(text),
                    Err(_) => return Self::Nothing,
                },
                // Whether text equals a number is for SQLite's rules of affinity to say.
                _ => return Self::Everything,
            };
            add(value, &mut hasher);
        }
        if keys.is_empty() { Self::Everything } else { Self::Hashed(hasher.finish()) }
    }

    pub fn includes(self, keys: &[Key], rows: &Rows, row: usize) -> bool {
        match self {
            Self::Nothing => false,
            Self::Hashed(hash) => hash == hash_of(keys, rows, row),
            Self::Everything => true,
        }
    }
}

fn hash_of(keys: &[Key], rows: &Rows, row: usize) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    keys.iter().for_each(|key| add(rows.value(key.position, row), &mut hasher));
    hasher.finish()
}

/// Numbers that SQL calls equal, such as 1 and 1.0, hash alike.
fn add(value: Value, hasher: &mut impl Hasher) {
    match value {
        Value::Null => i64::MIN.hash(hasher),
        Value::Integer(value) => value.hash(hasher),
        Value::Double(value) if value.fract() == 0.0 => (value as i64).hash(hasher),
        Value::Double(value) => value.to_bits().hash(hasher),
        Value::Text(text) => text.hash(hasher),
    }
}

pub(super) struct Index {
    /// Each with the number of rows before it.
    batches: Vec<(i64, Rows)>,
    /// Hash, batch and row, in that order.
    entries: Vec<(u64, u32, u32)>,
}

impl Index {
    pub fn build(scan: Scan, keys: &[Key]) -> Result<Self> {
        let (mut batches, mut entries) = (Vec::new(), Vec::new());
        for (batch, rows) in (0..).zip(scan) {
            let (before, rows) = (entries.len() as i64, rows?);
            entries.extend(rows.indices().map(|row| (hash_of(keys, &rows, row), batch, row as u32)));
            batches.push((before, rows));
        }
        entries.sort_unstable();
        Ok(Self { batches, entries })
    }

    pub fn find(&self, wanted: Wanted) -> Range<usize> {
        match wanted {
            Wanted::Nothing => 0..0,
            Wanted::Everything => 0..self.entries.len(),
            Wanted::Hashed(hash) => {
                let first = self.entries.partition_point(|entry| entry.0 < hash);
                first..first + self.entries[first..].iter().take_while(|entry| entry.0 == hash).count()
            }
        }
    }

    /// An entry's batch, its row there, and the number of rows before that batch.
    pub fn locate(&self, entry: usize) -> (&Rows, usize, i64) {
        let (_, batch, row) = self.entries[entry];
        let (before, rows) = &self.batches[batch as usize];
        (rows, row as usize, *before)
    }
}
