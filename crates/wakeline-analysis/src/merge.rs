//! How the summaries of two hosts become one.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// Hosts are merged one by one in the order of their names, wherever they were summarised. So a
/// merge need not be associative, but it must not depend on the order of a hash table.
pub(crate) trait Merge {
    fn merge(&mut self, later: Self);
}

/// Merges a struct field by field. One that is left out does not compile.
macro_rules! merge_fields {
    ($name:ident { $($field:ident),* $(,)? }) => {
        impl $crate::merge::Merge for $name {
            fn merge(&mut self, later: Self) {
                let Self { $($field),* } = later;
                $($crate::merge::Merge::merge(&mut self.$field, $field);)*
            }
        }
    };
}
pub(crate) use merge_fields;

impl Merge for i64 {
    fn merge(&mut self, later: Self) {
        *self = self.saturating_add(later);
    }
}

impl<T: Merge> Merge for Option<T> {
    fn merge(&mut self, later: Self) {
        match (self.as_mut(), later) {
            (Some(known), Some(later)) => known.merge(later),
            (None, later) => *self = later,
            (Some(_), None) => {}
        }
    }
}

impl<K: Ord, V: Merge> Merge for BTreeMap<K, V> {
    fn merge(&mut self, later: Self) {
        later.into_iter().for_each(|(key, value)| merge_entry(self, key, value));
    }
}

pub(crate) fn merge_entry<K: Ord, V: Merge>(map: &mut BTreeMap<K, V>, key: K, value: V) {
    match map.entry(key) {
        Entry::Occupied(mut known) => known.get_mut().merge(value),
        Entry::Vacant(place) => _ = place.insert(value),
    }
}
