//! Changes where loaded objects' calls to a function of another library go.

use libc::{Elf64_Sym, PROT_READ, PROT_WRITE, PT_DYNAMIC, PT_GNU_RELRO};
use std::ffi::{CStr, c_char};
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering};
use wakeline_gpu::loader::{self, LoadedObject};

const DT_NULL: usize = 0;
const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const SHN_UNDEF: u16 = 0;

/// `GLOB_DAT` and `JUMP_SLOT`: the relocations that fill a slot with a function's address.
const SLOT_RELOCATIONS: [u32; 2] = if cfg!(target_arch = "aarch64") { [1025, 1026] } else { [6, 7] };

/// `Elf64_Rela`, little-endian.
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// Each address must be that of a function which can stand in for the named one.
pub unsafe fn redirect(replacements: &[(&str, usize)]) {
    loader::for_each_object(|object| {
        for (name, slot) in imports(&object) {
            if let Some(&(_, address)) = replacements.iter().find(|(wanted, _)| wanted.as_bytes() == name) {
                // SAFETY: the slot is one of this object's, and the caller vouches for the address.
                unsafe { overwrite(&object, slot, address) };
            }
        }
    });
}

/// The name and slot of each symbol that `object` takes from another.
fn imports<'a>(object: &LoadedObject<'a>) -> impl Iterator<Item = (&'a [u8], usize)> {
    let base = object.base;
    // glibc adds the base to these in place, unless the dynamic section is read-only.
    let address =
        |tag| dynamic_entry(object, tag).map(|value| if value < base { base + value } else { value });
    let relocations = |start, bytes| {
        let count = dynamic_entry(object, bytes)? / size_of::<Relocation>();
        let start = address(start).filter(|_| count > 0)?;
        // SAFETY: the loader has applied this same table.
        Some(unsafe { slice::from_raw_parts(start as *const Relocation, count) })
    };
    let (symbols, names) = (address(DT_SYMTAB), address(DT_STRTAB));

    let tables = [relocations(DT_JMPREL, DT_PLTRELSZ), relocations(DT_RELA, DT_RELASZ)];
    let slots = tables.into_iter().flatten().flatten().filter(|entry| SLOT_RELOCATIONS.contains(&entry.kind));
    slots.filter_map(move |slot| {
        // SAFETY: such a relocation refers to a symbol, and a symbol to a name.
        unsafe {
            let symbol = &*(symbols? as *const Elf64_Sym).add(slot.symbol as usize);
            let name = (names? as *const c_char).add(symbol.st_name as usize);
            (symbol.st_shndx == SHN_UNDEF).then(|| (CStr::from_ptr(name).to_bytes(), base + slot.offset))
        }
    })
}

fn dynamic_entry(object: &LoadedObject, wanted: usize) -> Option<usize> {
    let segment = object.segments.iter().find(|segment| segment.p_type == PT_DYNAMIC)?;
    let start = (object.base + segment.p_vaddr as usize) as *const [usize; 2];
    // SAFETY: the segment is mapped, and consists of tags with their values.
    let entries = unsafe { slice::from_raw_parts(start, segment.p_memsz as usize / size_of::<[usize; 2]>()) };
    entries
        .iter()
        .take_while(|[tag, _]| *tag != DT_NULL)
        .find(|[tag, _]| *tag == wanted)
        .map(|[_, value]| *value)
}

unsafe fn overwrite(object: &LoadedObject, slot: usize, address: usize) {
    // SAFETY: the slot is an aligned word of the object's data. It is writable unless the loader has
    // protected its page, which it does to the RELRO segment with both ends rounded down.
    unsafe {
        let page_bytes = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page_of = |address: usize| address & !(page_bytes - 1);
        let is_protected = object.segments.iter().any(|segment| {
            let start = object.base + segment.p_vaddr as usize;
            segment.p_type == PT_GNU_RELRO
                && (page_of(start)..page_of(start + segment.p_memsz as usize)).contains(&slot)
        });
        let allow =
            |access| !is_protected || libc::mprotect(page_of(slot) as *mut _, page_bytes, access) == 0;
        if allow(PROT_READ | PROT_WRITE) {
            AtomicUsize::from_ptr(slot as *mut usize).store(address, Ordering::Release);
            allow(PROT_READ);
        }
    }
}
