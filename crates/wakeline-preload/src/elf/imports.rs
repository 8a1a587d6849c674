//! Reading and changing the slots through which an object calls functions.

use super::Object;
use super::symbols::{Symbols, VERSION_HIDDEN};
use crate::arch;
use crate::sys::syscall;
use core::ffi::CStr;
use core::slice;
use core::sync::atomic::Ordering::Release;
use core::sync::atomic::fence;

const DT_PLTRELSZ: usize = 2;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_VERNEED: usize = 0x6fff_fffe;

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// A slot through which an object reaches a function.
pub struct Import {
    pub name: &'static CStr,
    pub slot: *mut usize,
}

impl Import {
    pub fn value(&self) -> usize {
        // SAFETY: a relocation's slot lies in the object's data.
        unsafe { self.slot.read_unaligned() }
    }
}

impl Object {
    /// Whether the version with this index is one of glibc's.
    fn needs_from_glibc(&self, symbols: Symbols, version: u16) -> bool {
        /// Follows a list in which the fourth word of each entry is the offset of the next.
        fn list(first: Option<*const [u32; 4]>) -> impl Iterator<Item = (*const [u32; 4], [u32; 4])> {
            // SAFETY: follows the layout of the version tables, as the dynamic linker does.
            let read = |entry: *const [u32; 4]| (entry, unsafe { *entry });
            core::iter::successors(first.map(read), move |(entry, [.., next])| {
                (*next != 0).then(|| read(entry.wrapping_byte_add(*next as usize)))
            })
        }
        let mut versions = list(self.dynamic_table(DT_VERNEED))
            .flat_map(|(file, [_, _, first, _])| list(Some(file.wrapping_byte_add(first as usize))));
        let name = versions.find(|(_, [_, flags_and_index, ..])| {
            (flags_and_index >> 16) as u16 == version & !VERSION_HIDDEN
        });
        name.is_some_and(|(_, [_, _, name, _])| {
            // SAFETY: a version's name is a C string in the string table.
            unsafe { CStr::from_ptr(symbols.names.add(name as usize)) }.to_bytes().starts_with(b"GLIBC_")
        })
    }

    /// Those of its [`Self::slots`] whose functions it takes from glibc.
    pub fn imports(&self) -> impl Iterator<Item = Import> {
        self.slots_where(|symbols, index| {
            symbols.entry(index).st_shndx == 0 && self.needs_from_glibc(symbols, symbols.version(index))
        })
    }

    /// Also those of its own functions, which another object may replace.
    pub fn slots(&self) -> impl Iterator<Item = Import> {
        self.slots_where(|_, _| true)
    }

    fn slots_where(&self, is_wanted: impl Fn(Symbols, usize) -> bool) -> impl Iterator<Item = Import> {
        let (symbols, bias) = (self.symbols(), self.bias());
        let tables = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)].map(|(table, bytes)| {
            let count = self.dynamic_value(bytes)? / size_of::<Relocation>();
            // SAFETY: the dynamic section gives the table and its size.
            Some(unsafe { slice::from_raw_parts(self.dynamic_table::<Relocation>(table)?, count) })
        });
        tables.into_iter().flatten().flatten().filter_map(move |relocation| {
            let (symbols, index) = (symbols?, relocation.symbol as usize);
            let is_import = arch::IMPORT_RELOCATIONS.contains(&relocation.kind)
                && relocation.addend == 0
                && is_wanted(symbols, index);
            is_import.then(|| Import { name: symbols.name(index), slot: (bias + relocation.offset) as _ })
        })
    }

    pub fn write_slot(&self, slot: *mut usize, value: usize) -> bool {
        let bytes = arch::page_size();
        let page = slot as usize & !(bytes - 1);
        // The dynamic linker protects only the whole pages of this segment.
        let is_protected =
            self.segment_of(libc::PT_GNU_RELRO, slot as usize).is_some_and(|range| page + bytes <= range.end);
        // SAFETY: the slot gets a function that does what the old one did, and the page is left as found.
        unsafe {
            if is_protected
                && syscall!(SYS_mprotect, page, bytes, libc::PROT_READ | libc::PROT_WRITE).is_err()
            {
                return false;
            }
            if !is_protected && !self.is_writable(slot as usize) {
                return false;
            }
            // A thread that finds a stub here must also find its binding.
            fence(Release);
            slot.write_unaligned(value);
            if is_protected {
                let _ = syscall!(SYS_mprotect, page, bytes, libc::PROT_READ);
            }
        }
        true
    }
}
