//! Names for addresses.

use addr2line::Loader;
use foldhash::HashMap;
use object::{Object, ObjectSymbol, ReadCache, SymbolKind};
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use wakeline_trace::Text;
use wakeline_trace::tables::Site;

/// Past this, all are dropped and loaded again as needed.
const MAX_MODULES: usize = 256;
const MAX_SITES: usize = 1 << 16;

#[derive(Default)]
pub struct Symbolizer {
    /// By build id and path, as the spool has them.
    modules: HashMap<Box<[u8]>, Module>,
}

struct Module {
    file_name: String,
    /// Sorted by address.
    functions: Vec<(Range<u64>, Box<[u8]>)>,
    debug_info: Option<Loader>,
    sites: HashMap<u64, Site>,
}

impl Symbolizer {
    /// The function that `return_address` returns to. Calls `complain` once for a module that
    /// cannot be read.
    pub fn site(
        &mut self,
        identity: &[u8],
        build_id_bytes: usize,
        return_address: u64,
        complain: impl FnOnce(String),
    ) -> Site {
        if !self.modules.contains_key(identity) {
            if self.modules.len() == MAX_MODULES {
                self.modules.clear();
            }
            let (build_id, path) = identity.split_at(build_id_bytes.min(identity.len()));
            self.modules.insert(
                identity.into(),
                Module::load(Path::new(OsStr::from_bytes(path)), build_id, complain),
            );
        }
        self.modules.get_mut(identity).map(|module| module.site(return_address)).unwrap_or_default()
    }
}

impl Module {
    fn load(path: &Path, build_id: &[u8], complain: impl FnOnce(String)) -> Self {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut module =
            Self { file_name, functions: Vec::new(), debug_info: None, sites: HashMap::default() };
        match module.read(path, build_id) {
            Ok(link) if module.debug_info.is_none() => {
                let _ = debug_files(path, build_id, link)
                    .iter()
                    .any(|file| module.read(file, build_id).is_ok() && module.debug_info.is_some());
            }
            Ok(_) => {}
            Err(cause) => complain(format!("Cannot read the symbols of {}: {cause}", path.display())),
        }
        module
    }

    /// Gives the name that the file has for its separate debug file.
    fn read(&mut self, path: &Path, build_id: &[u8]) -> anyhow::Result<Option<PathBuf>> {
        anyhow::ensure!(path.metadata()?.is_file(), "it is not a regular file");
        let data = ReadCache::new(File::open(path)?);
        let file = object::File::parse(&data)?;
        anyhow::ensure!(
            file.build_id()?.unwrap_or_default() == build_id,
            "it has been replaced since it was loaded"
        );
        for symbol in file.symbols().chain(file.dynamic_symbols()) {
            if symbol.kind() == SymbolKind::Text && symbol.is_definition() && symbol.size() > 0 {
                let range = symbol.address()..symbol.address().saturating_add(symbol.size());
                self.functions.push((range, symbol.name_bytes().unwrap_or_default().into()));
            }
        }
        self.functions.sort_by_key(|(range, _)| range.start);
        self.functions.dedup_by_key(|(range, _)| range.start);
        if file.has_debug_symbols() {
            self.debug_info = Loader::new(path).ok();
        }
        Ok(file.gnu_debuglink().ok().flatten().map(|(name, _)| OsStr::from_bytes(name).into()))
    }

    fn site(&mut self, return_address: u64) -> Site {
        if let Some(site) = self.sites.get(&return_address) {
            return site.clone();
        }
        // The instruction after a call may belong to the next line, or the next function.
        let address = return_address.saturating_sub(1);
        let mut site = self.source_of(address).unwrap_or_default();
        if site.site == Text::NULL {
            site.site = self
                .function_at(address)
                .unwrap_or_else(|| format!("{}+{return_address:#x}", self.file_name).into());
        }
        if self.sites.len() < MAX_SITES {
            self.sites.insert(return_address, site.clone());
        }
        site
    }

    fn function_at(&self, address: u64) -> Option<Text> {
        let after = self.functions.partition_point(|(range, _)| range.start <= address);
        let (range, name) = self.functions.get(after.checked_sub(1)?)?;
        range.contains(&address).then(|| demangle(name))
    }

    /// The innermost function at `address` that is not a wrapper inlined from a system header.
    fn source_of(&self, address: u64) -> Option<Site> {
        let mut frames = self.debug_info.as_ref()?.find_frames(address).ok()?;
        let mut site = None;
        while let Ok(Some(frame)) = frames.next() {
            let (file, line) = frame.location.map_or((None, None), |location| (location.file, location.line));
            let name = frame.function.as_ref().and_then(|function| function.demangle().ok());
            site = Some(Site {
                site: name.map(|name| Text::escape(name.as_bytes())).unwrap_or_default(),
                site_file: file.map(|file| Text::escape(file.as_bytes())).unwrap_or_default(),
                site_line: line.map(i64::from),
            });
            if !file.is_some_and(|file| file.contains("/usr/include/")) {
                break;
            }
        }
        site
    }
}

/// Where gdb looks. Only a build id shows that a file belongs to the module.
pub fn debug_files(module: &Path, build_id: &[u8], link: Option<PathBuf>) -> Vec<PathBuf> {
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

pub fn demangle(name: &[u8]) -> Text {
    match std::str::from_utf8(name) {
        // The demangler would also read a plain `f` as the type `float`.
        Ok(name) if name.starts_with("_Z") || name.starts_with("_R") => {
            Text::escape(addr2line::demangle_auto(name.into(), None).as_bytes())
        }
        _ => Text::escape(name),
    }
}
