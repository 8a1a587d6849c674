//! Finding the function that an object defines under a name.

use super::{DT_STRTAB, Object};
use crate::arch;
use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use libc::Elf64_Sym;

const DT_HASH: usize = 4;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const STT_GNU_IFUNC: u8 = 10;
pub const VERSION_HIDDEN: u16 = 0x8000;

impl Object {
    pub(super) fn symbols(&self) -> Option<Symbols> {
        Some(Symbols {
            table: self.dynamic_table(DT_SYMTAB)?,
            names: self.dynamic_table(DT_STRTAB)?,
            versions: self.dynamic_table(DT_VERSYM),
        })
    }

    /// The indices of the symbols that may be called `name`.
    fn candidates(&self, name: &[u8]) -> Option<Range<usize>> {
        // SAFETY: follows the layouts of the two hash tables, as the dynamic linker does.
        unsafe {
            let Some(table) = self.dynamic_table::<u32>(DT_GNU_HASH) else {
                return self.dynamic_table::<u32>(DT_HASH).map(|table| 0..*table.add(1) as usize);
            };
            let [bucket_count, first_hashed, filter_words] = *table.cast::<[u32; 3]>();
            let hash =
                name.iter().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add((*byte).into()));
            let buckets = table.add(4 + 2 * filter_words as usize);
            let first = *buckets.add(hash.checked_rem(bucket_count)? as usize);
            (first != 0).then_some(())?;
            let chain = buckets.add((bucket_count + first - first_hashed) as usize);
            let count = (0..).position(|index| *chain.add(index) & 1 != 0)? + 1;
            Some(first as usize..first as usize + count)
        }
    }

    /// The function that this object defines as `name`: its current version, or an `older` one.
    /// An object that has only the other kind gives that.
    pub fn function(&self, name: &[u8], older: bool) -> Option<usize> {
        let (candidates, symbols) = (self.candidates(name)?, self.symbols()?);
        let defined = candidates
            .filter(|&index| symbols.entry(index).st_shndx != 0 && symbols.name(index).to_bytes() == name);
        let symbol = symbols
            .entry(defined.max_by_key(|&index| (symbols.version(index) & VERSION_HIDDEN != 0) == older)?);
        let address = self.bias() + symbol.st_value as usize;
        if symbol.st_info & 0xf == STT_GNU_IFUNC {
            // SAFETY: such a symbol is a function that returns the one to use.
            return Some(unsafe { arch::resolve_indirect(address) });
        }
        Some(address)
    }

    pub fn defines(&self, name: &str) -> bool {
        self.function(name.as_bytes(), false).is_some()
    }
}

/// An object's dynamic symbols. Indices come from its own hash table or relocations.
#[derive(Clone, Copy)]
pub struct Symbols {
    table: *const Elf64_Sym,
    pub names: *const c_char,
    versions: Option<*const u16>,
}

impl Symbols {
    pub fn entry(self, index: usize) -> &'static Elf64_Sym {
        // SAFETY: the index is the object's own.
        unsafe { &*self.table.add(index) }
    }

    pub fn name(self, index: usize) -> &'static CStr {
        // SAFETY: a symbol's name is a C string in the string table.
        unsafe { CStr::from_ptr(self.names.add(self.entry(index).st_name as usize)) }
    }

    pub fn version(self, index: usize) -> u16 {
        // SAFETY: there is a version for each symbol.
        self.versions.map_or(0, |versions| unsafe { *versions.add(index) })
    }
}

/// What a call of `name` would reach if this library were not loaded.
pub fn next_function(name: &[u8], older: bool) -> Option<(Object, usize)> {
    Object::from_ours_on().skip(1).find_map(|object| Some((object, object.function(name, older)?)))
}

/// glibc's own function, whatever other library wraps it.
pub fn glibc_function(name: &[u8]) -> Option<usize> {
    Object::initial().filter(Object::is_glibc).find_map(|glibc| glibc.function(name, false))
}

/// The [`next_function`] of a name that glibc has always had, looked up once.
pub struct NextFunction {
    name: &'static str,
    address: AtomicUsize,
}

impl NextFunction {
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(0) }
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        if self.address.load(Relaxed) == 0 {
            self.resolve();
        }
        self.address.load(Relaxed)
    }

    #[cold]
    fn resolve(&self) {
        self.address.store(next_function(self.name.as_bytes(), false).map_or(0, |(_, found)| found), Relaxed);
    }
}
