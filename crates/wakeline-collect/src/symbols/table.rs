//! The symbols of one kind in a module.

use std::ops::Range;

#[derive(Default)]
pub struct SymbolTable {
    /// Addresses, and a range of `names`.
    symbols: Vec<(Range<u64>, Range<usize>)>,
    names: Vec<u8>,
}

impl SymbolTable {
    pub fn add(&mut self, address: u64, size: u64, name: &[u8]) {
        self.symbols
            .push((address..address.saturating_add(size), self.names.len()..self.names.len() + name.len()));
        self.names.extend(name);
    }

    /// Must come before any look-up. Of the names for one address, the public one has the fewest underscores.
    pub fn sort(&mut self) {
        let underscores =
            |name: &Range<usize>| self.names[name.clone()].iter().take_while(|byte| **byte == b'_').count();
        self.symbols.sort_by_cached_key(|(addresses, name)| (addresses.start, underscores(name), name.len()));
        self.symbols.dedup_by_key(|(addresses, _)| addresses.start);
    }

    /// The symbol that holds `address`, and the offset from its start.
    pub fn at(&self, address: u64) -> Option<(&[u8], u64)> {
        let after = self.symbols.partition_point(|(addresses, _)| addresses.start <= address);
        let (addresses, name) = self.symbols.get(after.checked_sub(1)?)?;
        addresses.contains(&address).then(|| (&self.names[name.clone()], address - addresses.start))
    }
}
