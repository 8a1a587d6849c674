//! The loaded objects, read straight from the dynamic linker's list.
//!
//! `dlsym` and `dl_iterate_phdr` take locks, may allocate, and clear a pending `dlerror`, none of
//! which a hook may do.

mod imports;
mod symbols;

pub use imports::Import;
pub use symbols::{NextFunction, glibc_function, next_function};

use crate::arch::PAGE;
use crate::memory::Reader;
use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::slice;
use libc::{Elf64_Ehdr, Elf64_Phdr};

const DT_NEEDED: usize = 1;
const DT_STRTAB: usize = 5;
const DT_SONAME: usize = 14;
const NT_GNU_BUILD_ID: u32 = 3;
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

    pub fn is_glibc(&self) -> bool {
        // SAFETY: a loaded object's name is a C string.
        let path = unsafe { CStr::from_ptr(self.map.name) }.to_bytes();
        let stem = path
            .rsplit(|byte| *byte == b'/')
            .next()
            .and_then(|name| name.split(|byte| b".-".contains(byte)).next());
        matches!(stem, Some(b"libc" | b"libpthread" | b"libdl" | b"librt" | b"libutil"))
    }
}
