//! The loaded objects, read straight from the dynamic linker's list.
//!
//! `dlsym` and `dl_iterate_phdr` take locks, may allocate, and clear a pending `dlerror`, none of
//! which a hook may do.

use crate::arch::{self, PAGE};
use crate::memory::Reader;
use crate::sys::syscall;
use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::slice;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicUsize, fence};
use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};

const DT_NEEDED: usize = 1;
const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_SONAME: usize = 14;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const DT_VERNEED: usize = 0x6fff_fffe;
const STT_GNU_IFUNC: u8 = 10;
const NT_GNU_BUILD_ID: u32 = 3;
const VERSION_HIDDEN: u16 = 0x8000;
/// Ends a walk of a list that another thread has just changed.
const MAX_OBJECTS: usize = 1 << 16;

/// The public start of glibc's `struct link_map`.
#[derive(Clone, Copy)]
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic: *const [usize; 2],
    next: usize,
}

#[repr(C)]
struct LinkerState {
    version: i32,
    first: usize,
}

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

unsafe extern "C" {
    static _r_debug: LinkerState;
    static _DYNAMIC: [usize; 2];
}

/// A loaded object. It must stay loaded while its methods are used.
#[derive(Clone, Copy)]
pub struct Object {
    handle: usize,
    map: LinkMap,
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
    /// `handle` is what `dlopen` returns.
    pub fn from_handle(handle: usize) -> Option<Self> {
        Reader::default().value(handle).map(|map| Self { handle, map })
    }

    /// The program first. Another thread may be unloading one, so each is checked before it is read.
    pub fn all() -> impl Iterator<Item = Self> {
        // SAFETY: the dynamic linker sets it before any code of ours runs.
        Self::list_from(unsafe { _r_debug.first })
    }

    pub fn and_later(&self) -> impl Iterator<Item = Self> + use<> {
        Self::list_from(self.handle)
    }

    fn list_from(mut next: usize) -> impl Iterator<Item = Self> {
        let mut reader = Reader::default();
        core::iter::from_fn(move || {
            let object = Self { handle: next, map: reader.value(next)? };
            next = object.map.next;
            Some(object)
        })
        .take(MAX_OBJECTS)
    }

    /// This library, and then those that the dynamic linker would search after it.
    pub fn from_ours_on() -> impl Iterator<Item = Self> {
        Self::initial().skip_while(|object| !object.is_ours())
    }

    /// As [`Self::all`] but unchecked, and so only for the objects that the program started with.
    pub fn initial() -> impl Iterator<Item = Self> {
        let at = |handle: usize| {
            // SAFETY: what we look for is among the objects that the program started with, which
            // come first and are never unloaded.
            unsafe { (handle as *const LinkMap).as_ref() }.map(|map| Self { handle, map: *map })
        };
        // SAFETY: as in `all`.
        core::iter::successors(at(unsafe { _r_debug.first }), move |object| at(object.map.next))
    }

    pub fn is_ours(&self) -> bool {
        self.map.dynamic == &raw const _DYNAMIC
    }

    /// The object that holds `address`, and the segment's range.
    pub fn containing(address: usize) -> Option<(Self, Range<usize>)> {
        let nearest = Self::all().filter(|object| object.bias() <= address).max_by_key(Self::bias)?;
        Some((nearest, nearest.segment_of(libc::PT_LOAD, address)?))
    }

    pub fn handle(&self) -> usize {
        self.handle
    }

    /// What was added to the addresses in its file.
    pub fn bias(&self) -> usize {
        self.map.bias
    }

    /// The address of its path. The program itself has none.
    pub fn name(&self) -> Option<usize> {
        let name = self.map.name as usize;
        Reader::default().value::<u8>(name).is_some_and(|first| first != 0).then_some(name)
    }

    pub fn segment_of(&self, kind: u32, address: usize) -> Option<Range<usize>> {
        self.segments(kind).find(|range| range.contains(&address))
    }

    fn is_writable(&self, address: usize) -> bool {
        let offset = address.wrapping_sub(self.bias()) as u64;
        self.program_headers().unwrap_or_default().iter().any(|header| {
            header.p_type == libc::PT_LOAD
                && header.p_flags & libc::PF_W != 0
                && offset.wrapping_sub(header.p_vaddr) < header.p_memsz
        })
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        let bias = self.bias();
        self.program_headers().unwrap_or_default().iter().filter(move |header| header.p_type == kind).map(
            move |header| {
                let start = bias.wrapping_add(header.p_vaddr as usize);
                start..start.wrapping_add(header.p_memsz as usize)
            },
        )
    }

    fn program_headers(&self) -> Option<&'static [Elf64_Phdr]> {
        // SAFETY: the kernel's own pointer and count, or ones that lie within a readable page.
        unsafe {
            if self.handle == _r_debug.first {
                return Some(slice::from_raw_parts(
                    libc::getauxval(libc::AT_PHDR) as _,
                    libc::getauxval(libc::AT_PHNUM) as _,
                ));
            }
            let header: Elf64_Ehdr = Reader::default().value(self.bias())?;
            let (offset, count) = (header.e_phoff as usize, usize::from(header.e_phnum));
            let is_sound =
                header.e_ident.starts_with(b"\x7fELF") && offset + count * size_of::<Elf64_Phdr>() <= PAGE;
            is_sound.then(|| slice::from_raw_parts((self.bias() + offset) as _, count))
        }
    }

    pub fn build_id(&self) -> Option<&'static [u8]> {
        let mut reader = Reader::default();
        for mut notes in self.segments(libc::PT_NOTE) {
            while notes.len() > 12 {
                let [name_bytes, value_bytes, kind] = reader.value::<[u32; 3]>(notes.start)?;
                let value = notes.start + 12 + (name_bytes as usize).next_multiple_of(4);
                let end = value + value_bytes as usize;
                if kind == NT_GNU_BUILD_ID
                    && end <= notes.end
                    && reader.value(notes.start + 12) == Some(*b"GNU\0")
                {
                    // SAFETY: it lies within a loaded segment.
                    return Some(unsafe { slice::from_raw_parts(value as _, value_bytes as usize) });
                }
                notes.start = end.next_multiple_of(4);
            }
        }
        None
    }

    fn dynamic_values(&self, wanted: usize) -> impl Iterator<Item = usize> + use<> {
        let first = self.map.dynamic;
        // SAFETY: the dynamic section ends with a zero tag.
        let entries = (0..).map(move |index| unsafe { *first.add(index) });
        entries
            .take_while(|[tag, _]| *tag != 0)
            .filter(move |[tag, _]| *tag == wanted)
            .map(|[_, value]| value)
    }

    fn dynamic_value(&self, wanted: usize) -> Option<usize> {
        self.dynamic_values(wanted).next()
    }

    fn dynamic_names(&self, tag: usize) -> impl Iterator<Item = &'static CStr> + use<> {
        let names = self.dynamic_table::<c_char>(DT_STRTAB);
        // SAFETY: the value of such a tag is the place of a C string in the string table.
        self.dynamic_values(tag).filter_map(move |place| Some(unsafe { CStr::from_ptr(names?.add(place)) }))
    }

    pub fn soname(&self) -> Option<&'static CStr> {
        self.dynamic_names(DT_SONAME).next()
    }

    /// The names of the libraries that it depends on, in order.
    pub fn needed(&self) -> impl Iterator<Item = &'static CStr> + use<> {
        self.dynamic_names(DT_NEEDED)
    }

    /// glibc adds the bias in place, unless the section is read-only.
    fn dynamic_table<T>(&self, tag: usize) -> Option<*const T> {
        self.dynamic_value(tag)
            .map(|address| if address < self.bias() { address + self.bias() } else { address } as _)
    }

    fn symbols(&self) -> Option<Symbols> {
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

    pub fn is_glibc(&self) -> bool {
        // SAFETY: a loaded object's name is a C string.
        let path = unsafe { CStr::from_ptr(self.map.name) }.to_bytes();
        let stem = path
            .rsplit(|byte| *byte == b'/')
            .next()
            .and_then(|name| name.split(|byte| b".-".contains(byte)).next());
        matches!(stem, Some(b"libc" | b"libpthread" | b"libdl" | b"librt" | b"libutil"))
    }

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

/// An object's dynamic symbols. Indices come from its own hash table or relocations.
#[derive(Clone, Copy)]
struct Symbols {
    table: *const Elf64_Sym,
    names: *const c_char,
    versions: Option<*const u16>,
}

impl Symbols {
    fn entry(self, index: usize) -> &'static Elf64_Sym {
        // SAFETY: the index is the object's own.
        unsafe { &*self.table.add(index) }
    }

    fn name(self, index: usize) -> &'static CStr {
        // SAFETY: a symbol's name is a C string in the string table.
        unsafe { CStr::from_ptr(self.names.add(self.entry(index).st_name as usize)) }
    }

    fn version(self, index: usize) -> u16 {
        // SAFETY: there is a version for each symbol.
        self.versions.map_or(0, |versions| unsafe { *versions.add(index) })
    }
}

/// What a call of `name` would reach if this library were not loaded.
pub fn next_function(name: &[u8], older: bool) -> Option<(Object, usize)> {
    Object::from_ours_on().skip(1).find_map(|object| Some((object, object.function(name, older)?)))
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
