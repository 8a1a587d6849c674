//! Containers for what waits by the thousand, and so must stay small in memory and in every checkpoint.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use std::hash::Hash;

/// Declares a struct that is saved without the names of its fields.
macro_rules! saved_as_tuple {
    ($(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name { $($(#[$field_meta])* pub $field: $type,)* }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serde::Serialize::serialize(&($(self.$field,)*), serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                serde::Deserialize::deserialize(deserializer).map(|($($field,)*)| Self { $($field,)* })
            }
        }
    };
}
pub(super) use saved_as_tuple;

/// A map that has at least its `KEPT` newest entries, and at most twice as many.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recent<V, const KEPT: usize> {
    newer: HashMap<i64, V>,
    older: HashMap<i64, V>,
}

impl<V, const KEPT: usize> Default for Recent<V, KEPT> {
    fn default() -> Self {
        Self { newer: HashMap::default(), older: HashMap::default() }
    }
}

impl<V: Copy, const KEPT: usize> Recent<V, KEPT> {
    pub fn get(&self, key: i64) -> Option<V> {
        self.newer.get(&key).or_else(|| self.older.get(&key)).copied()
    }

    pub fn insert(&mut self, key: i64, value: V) {
        self.older.remove(&key);
        if self.newer.len() >= KEPT {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(key, value);
    }

    pub fn remove(&mut self, key: i64) -> Option<V> {
        self.newer.remove(&key).or_else(|| self.older.remove(&key))
    }

    pub fn values(&self) -> impl Iterator<Item = V> {
        self.newer.values().chain(self.older.values()).copied()
    }
}

pub type Id = u32;

/// Holds once each value that many share.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pool<T> {
    values: HashMap<Id, T>,
    /// A collector that takes over merely gives a value a second id.
    #[serde(skip, default = "HashMap::default")]
    ids: HashMap<T, Id>,
    last_id: Id,
    after_sweep: usize,
}

impl<T: Clone + Hash + Eq> Pool<T> {
    pub fn add(&mut self, value: T) -> Id {
        *self.ids.entry(value).or_insert_with_key(|value| {
            self.last_id = self.last_id.wrapping_add(1);
            self.values.insert(self.last_id, value.clone());
            self.last_id
        })
    }

    pub fn get(&self, id: Id) -> Option<&T> {
        self.values.get(&id)
    }

    /// Drops the values that are not `in_use`, if enough have come to make that worth while.
    pub fn sweep(&mut self, in_use: impl Iterator<Item = Id>) {
        if self.values.len() > 2 * self.after_sweep + 256 {
            let in_use: HashSet<Id> = in_use.collect();
            self.values.retain(|id, _| in_use.contains(id));
            self.ids.retain(|_, id| in_use.contains(id));
            self.after_sweep = self.values.len();
        }
    }
}
