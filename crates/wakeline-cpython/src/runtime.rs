//! Tells whether an ELF file holds the interpreter, and which.

use std::fmt;
use std::fs::File;

use foldhash::HashMap;
use object::elf::{self, FileHeader64};
use object::read::elf::{ElfFile64, FileHeader, Sym, VersionTable};
use object::{Endianness, Object, ObjectSegment, ObjectSymbol, ReadCache, RelocationFlags, RelocationTarget};

use crate::layout::Layout;
use crate::memory::Fields;

/// A function, since a program that links to libpython may have its own copy of any variable.
const MARK: &[u8] = b"Py_GetVersion";
/// Where `_Py_DebugOffsets`, at the start of `_PyRuntime`, says that there is no GIL.
const FREE_THREADED: u64 = 16;

/// A version of Python 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub minor: u8,
    pub free_threaded: bool,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "3.{}{}", self.minor, if self.free_threaded { "t" } else { "" })
    }
}

/// An interpreter whose stacks cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsupported {
    #[error("this Python is older than 3.9; Python stacks need CPython 3.9 to 3.14")]
    Old,
    #[error("this Python is 3.{0}; Python stacks need CPython 3.9 to 3.14")]
    New(u8),
    #[error("this Python was configured --with-trace-refs; Python stacks need a build without it")]
    TraceRefs,
    #[error(
        "this Python does not export a readable _PyRuntime; Python stacks need a standard build of CPython"
    )]
    Hidden,
}

/// What a file says about the interpreter in it. It serves every process that maps the file.
#[derive(Clone, Debug)]
pub struct Runtime {
    version: Version,
    pub(crate) layout: Layout,
    pub(crate) place: Place,
}

/// Where `_PyRuntime` is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    At(u64),
    /// A slot of the global offset table has the address, which may be that of the program's copy.
    Behind(u64),
}

impl Runtime {
    /// None unless `file` is a 64-bit ELF file that holds CPython itself. It moves the file's offset.
    pub fn in_file(file: &File) -> Option<Result<Self, Unsupported>> {
        let data = ReadCache::new(file);
        if !defines_mark(&data).ok()? {
            return None;
        }
        Some(Self::describe(&ElfFile64::parse(&data).ok()?))
    }

    pub fn version(&self) -> Version {
        self.version
    }

    fn describe<'a>(file: &ElfFile64<'a, Endianness, &'a ReadCache<&File>>) -> Result<Self, Unsupported> {
        let defined = file.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
        let symbols: HashMap<_, _> =
            defined.filter_map(|symbol| Some((symbol.name().ok()?, symbol))).collect();
        let word = |address: u64, offset: u64| {
            let address = address.wrapping_add(offset);
            let bytes = file.segments().find_map(|segment| segment.data_range(address, 8).ok()?);
            bytes.map(|bytes| bytes.word(0)).ok_or(Unsupported::Hidden)
        };

        // Before `Py_Version`, a version is told by a function that it added to the stable ABI.
        let minor = match symbols.get("Py_Version") {
            Some(version) => (word(version.address(), 0)? >> 16) as u8,
            None if symbols.contains_key("PyIter_Send") => 10,
            None if symbols.contains_key("PyCMethod_New") => 9,
            None => return Err(Unsupported::Old),
        };
        if symbols.contains_key("PyModule_Create2TraceRefs") {
            return Err(Unsupported::TraceRefs);
        }
        let state = symbols.get("_PyRuntime").ok_or(Unsupported::Hidden)?;
        let publishes_offsets = minor >= 13;
        let free_threaded = publishes_offsets && word(state.address(), FREE_THREADED)? != 0;
        let version = Version { minor, free_threaded };
        let mut layout = Layout::of(version).ok_or(Unsupported::New(minor))?;
        if publishes_offsets {
            for field in [
                &mut layout.runtime_interpreters,
                &mut layout.interpreter_next,
                &mut layout.interpreter_threads,
            ] {
                *field = word(state.address(), *field)?;
            }
        }

        let slot = file.dynamic_relocations().into_iter().flatten().find(|(_, relocation)| {
            relocation.target() == RelocationTarget::Symbol(state.index())
                && matches!(
                    relocation.flags(),
                    RelocationFlags::Elf { r_type: elf::R_X86_64_GLOB_DAT | elf::R_AARCH64_GLOB_DAT }
                )
        });
        let place = slot.map_or(Place::At(state.address()), |(slot, _)| Place::Behind(slot));
        Ok(Self { version, layout, place })
    }
}

/// Reads only the dynamic symbols, and of their names only those that the hash table suggests.
fn defines_mark(data: &ReadCache<&File>) -> object::Result<bool> {
    let header = FileHeader64::<Endianness>::parse(data)?;
    let endian = header.endian()?;
    let sections = header.sections(endian, data)?;
    let symbols = sections.symbols(endian, data, elf::SHT_DYNSYM)?;
    let any_version = VersionTable::default();
    let found = if let Some((table, _)) = sections.gnu_hash(endian, data)? {
        table.find(endian, MARK, elf::gnu_hash(MARK), None, &symbols, &any_version)
    } else if let Some((table, _)) = sections.hash(endian, data)? {
        table.find(endian, MARK, elf::hash(MARK), None, &symbols, &any_version)
    } else {
        None
    };
    Ok(found.is_some_and(|(_, symbol)| !symbol.is_undefined(endian)))
}
