//! The symbols and debug information of one executable or library.

use super::demangle::function_name;
use super::is_c_library;
use super::table::SymbolTable;
use addr2line::{Loader, gimli};
use foldhash::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use wakeline_sample::Stamp;
use wakeline_trace::Text;
use wakeline_trace::tables::Site;

/// Past this, the cache starts again.
const MAX_ADDRESSES: usize = 1 << 16;

#[derive(Default)]
pub struct Module {
    file_name: String,
    functions: SymbolTable,
    variables: SymbolTable,
    is_fortran: bool,
    debug_info: Option<DebugInfo>,
    known: Cache,
    bare: Cache,
}

type Cache = HashMap<u64, Rc<[Site]>>;

fn remember(cache: &mut Cache, address: u64, functions: Rc<[Site]>) -> Rc<[Site]> {
    if cache.len() == MAX_ADDRESSES {
        cache.clear();
    }
    cache.entry(address).or_insert(functions).clone()
}

struct DebugInfo {
    loader: Loader,
    file: File,
    stamp: Stamp,
}

/// Opening a named pipe would never return.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() {
        File::open(path)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

impl Module {
    pub fn load(file: io::Result<File>, path: &Path, build_id: &[u8], complain: impl FnOnce(String)) -> Self {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut module = Self { file_name, ..Self::default() };
        match module.read(file, path, build_id) {
            Ok(link) if module.debug_info.is_none() => {
                let is_it = |path: &PathBuf| {
                    module.read(open_regular(path), path, build_id).is_ok() && module.debug_info.is_some()
                };
                debug_files(path, build_id, link).iter().any(is_it);
            }
            Ok(_) => {}
            Err(cause) => complain(format!("Cannot read the symbols of {}: {cause}", path.display())),
        }
        module.functions.sort();
        module.variables.sort();
        module
    }

    /// Gives the name that the file has for its separate debug file.
    fn read(
        &mut self,
        file: io::Result<File>,
        path: &Path,
        build_id: &[u8],
    ) -> anyhow::Result<Option<PathBuf>> {
        let file = file?;
        let data = ReadCache::new(&file);
        let elf = object::File::parse(&data)?;
        anyhow::ensure!(
            elf.build_id()?.unwrap_or_default() == build_id,
            "it has been replaced since it was loaded"
        );
        // One read for all the names, where the cache would make one for each.
        let table =
            |name| elf.section_by_name(name).and_then(|section| section.data().ok()).unwrap_or_default();
        if let object::File::Elf64(elf) = &elf {
            for (symbols, strings) in
                [(elf.symbols(), table(".strtab")), (elf.dynamic_symbols(), table(".dynstr"))]
            {
                for symbol in symbols {
                    let rest = strings.get(symbol.elf_symbol().st_name.get(elf.endian()) as usize..);
                    let name = rest.and_then(|rest| rest.split(|byte| *byte == 0).next()).unwrap_or_default();
                    self.is_fortran |= name.starts_with(b"_gfortran_") || name == b"MAIN__";
                    match symbol.kind() {
                        _ if symbol.is_undefined() || symbol.size() == 0 => {}
                        SymbolKind::Text => self.functions.add(symbol.address(), symbol.size(), name),
                        SymbolKind::Data => self.variables.add(symbol.address(), symbol.size(), name),
                        _ => {}
                    }
                }
            }
        }
        // Every stack passes through the C library, whose lines take a tenth of a second to unpack.
        if elf.has_debug_symbols() && !is_c_library(self.file_name.as_bytes()) {
            // Distributions move what several debug files share into one more.
            let shared = elf
                .gnu_debugaltlink()
                .ok()
                .flatten()
                .map(|(name, _)| path.with_file_name(OsStr::from_bytes(name)));
            self.debug_info = DebugInfo::load(file.try_clone()?, path, shared.filter(|path| path.is_file()));
        }
        Ok(elf.gnu_debuglink().ok().flatten().map(|(name, _)| OsStr::from_bytes(name).into()))
    }

    /// The function at `address` and then those inlined there. None if it has no name.
    pub fn functions_at(&mut self, address: u64) -> Rc<[Site]> {
        if let Some(functions) = self.known.get(&address) {
            return functions.clone();
        }
        let mut functions =
            self.debug_info.as_ref().and_then(|info| info.functions_at(address)).unwrap_or_default();
        if functions.first().is_none_or(|outermost| outermost.site == Text::NULL) {
            let place = functions.drain(..).next().unwrap_or_default();
            functions.extend(self.symbol_at(address).map(|site| Site { site, ..place }));
        }
        remember(&mut self.known, address, functions.into())
    }

    pub fn is_entry(&self, address: u64) -> bool {
        self.functions.at(address).is_some_and(|(_, offset)| offset == 0)
    }

    /// One function, from the symbol table alone.
    pub fn bare_function_at(&mut self, address: u64) -> Rc<[Site]> {
        if let Some(function) = self.bare.get(&address) {
            return function.clone();
        }
        let function = [Site { site: self.symbol_at(address).unwrap_or_default(), ..Site::default() }];
        remember(&mut self.bare, address, function.into())
    }

    fn symbol_at(&self, address: u64) -> Option<Text> {
        self.functions.at(address).map(|(name, _)| function_name(name, self.is_fortran))
    }

    /// The variable that holds `address`, or else the module's file, and the offset from its start.
    pub fn variable_at(&self, address: u64) -> (Text, u64) {
        let found = self.variables.at(address).map(|(name, offset)| (function_name(name, false), offset));
        found.unwrap_or_else(|| (self.file_name.as_str().into(), address))
    }

    pub fn unnamed(&self, address: u64) -> Site {
        Site { site: format!("{}+{address:#x}", self.file_name).into(), ..Site::default() }
    }
}

impl DebugInfo {
    fn load(file: File, path: &Path, shared: Option<PathBuf>) -> Option<Self> {
        let stamp = Stamp::of(&file.metadata().ok()?);
        // The loader looks for a package of split DWARF beside the path that it is given.
        let is_in_place = path.metadata().is_ok_and(|status| Stamp::of(&status) == stamp);
        let path = if is_in_place {
            path.into()
        } else {
            PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()))
        };
        Some(Self { loader: Loader::new_with_sup(path, shared).ok()?, file, stamp })
    }

    fn functions_at(&self, address: u64) -> Option<Vec<Site>> {
        // The loader has it mapped, and would get SIGBUS from a file that has been written over.
        self.file.metadata().ok().filter(|status| Stamp::of(status) == self.stamp)?;
        let (mut frames, mut functions) = (self.loader.find_frames(address).ok()?, Vec::new());
        while let Ok(Some(frame)) = frames.next() {
            let (file, line) = frame.location.map_or((None, None), |location| (location.file, location.line));
            let name = frame.function.and_then(|function| {
                let is_fortran = function
                    .language
                    .and_then(|language| language.static_string())
                    .is_some_and(|name| name.contains("Fortran"));
                Some(function_name(&gimli::Reader::to_slice(&function.name).ok()?, is_fortran))
            });
            functions.push(Site {
                site: name.unwrap_or_default(),
                site_file: file.map(|file| Text::escape(file.as_bytes())).unwrap_or_default(),
                site_line: line.map(i64::from),
            });
        }
        functions.reverse();
        Some(functions)
    }
}

/// Where gdb looks. Only a build id shows that a file belongs to the module.
fn debug_files(module: &Path, build_id: &[u8], link: Option<PathBuf>) -> Vec<PathBuf> {
    const SYSTEM: &str = "/usr/lib/debug";
    let ([first, rest @ ..], Some(folder)) = (build_id, module.parent()) else { return Vec::new() };
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    let folders = [
        folder.into(),
        folder.join(".debug"),
        Path::new(SYSTEM).join(folder.strip_prefix("/").unwrap_or(folder)),
    ];
    let linked = link.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    [format!("{SYSTEM}/.build-id/{first:02x}/{rest}.debug").into()].into_iter().chain(linked).collect()
}
