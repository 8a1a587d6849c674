//! Which binary lies at each address of a process.

use crate::binary::{Binary, Mapped};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone)]
pub struct Mapping {
    end: u64,
    /// Added to an address, gives the offset in the file.
    to_offset: u64,
    /// `None` for generated code.
    pub binary: Option<Arc<Binary>>,
}

impl Mapping {
    /// The binary, and `address` as its file has it.
    pub fn locate(&self, address: u64) -> Option<(&Arc<Binary>, u64)> {
        let binary = self.binary.as_ref()?;
        Some((binary, binary.address_of(address.wrapping_add(self.to_offset))))
    }
}

/// The executable mappings, by their first address. A fork shares its parent's until either maps more.
#[derive(Clone, Default)]
pub struct AddressSpace(Arc<BTreeMap<u64, Mapping>>);

impl AddressSpace {
    /// Takes the place of whatever was there. The kernel tells of no unmapping, and need not.
    pub fn map(&mut self, mapped: &Mapped, binary: Option<Arc<Binary>>) {
        let (start, end, mappings) =
            (mapped.addresses.start, mapped.addresses.end, Arc::make_mut(&mut self.0));
        let before = mappings.range(..end).rev();
        let overlapped: Vec<u64> = before.take_while(|(_, old)| old.end > start).map(|(at, _)| *at).collect();
        for old_start in overlapped {
            let Some(old) = mappings.remove(&old_start) else { continue };
            if old.end > end {
                mappings.insert(end, old.clone());
            }
            if old_start < start {
                mappings.insert(old_start, Mapping { end: start, ..old });
            }
        }
        mappings.insert(start, Mapping { end, to_offset: mapped.offset.wrapping_sub(start), binary });
    }

    pub fn at(&self, address: u64) -> Option<&Mapping> {
        let (_, mapping) = self.0.range(..=address).next_back()?;
        (address < mapping.end).then_some(mapping)
    }

    /// The first binary that `is_wanted`, and what is added to its addresses in this process.
    pub fn find(&self, is_wanted: impl Fn(&Arc<Binary>) -> bool) -> Option<(&Arc<Binary>, u64)> {
        let mut mappings = self.0.iter();
        let (start, mapping) =
            mappings.find(|(_, mapping)| mapping.binary.as_ref().is_some_and(&is_wanted))?;
        // Its first and last pages may hold the ends of other segments.
        let middle = start.midpoint(mapping.end);
        mapping.locate(middle).map(|(binary, address)| (binary, middle.wrapping_sub(address)))
    }
}

/// The executable mappings in the text of `/proc/PID/maps`.
pub fn parse_maps(text: &[u8]) -> impl Iterator<Item = Mapped<'_>> {
    text.split(|byte| *byte == b'\n').filter_map(|line| {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut field = || std::str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = field()?.split_once('-')?;
        field().filter(|access| access.contains('x'))?;
        let (offset, _device, inode) = (hex(field()?)?, field()?, field()?.parse().ok()?);
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        Some(Mapped { addresses: hex(start)?..hex(end)?, offset, inode, path })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_cuts_those_beneath_it() {
        let text =
            b"1000-9000 r-xp 00001000 fe:00 7    /a b\n9000-a000 rw-p 0 00:00 0\n3000-4000 rwxp 0 00:00 0\n";
        let mut space = AddressSpace::default();
        parse_maps(text).for_each(|mapped| space.map(&mapped, None));
        let offset = |address: u64| space.at(address).map(|mapping| address.wrapping_add(mapping.to_offset));
        let offsets = [0xfff, 0x2fff, 0x3010, 0x4000, 0x9000].map(offset);
        assert_eq!(offsets, [None, Some(0x2fff), Some(0x10), Some(0x4000), None]);
        assert_eq!(parse_maps(text).next().unwrap().path, b"/a b");
    }
}
