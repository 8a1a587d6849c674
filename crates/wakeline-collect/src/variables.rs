//! Names for the addresses of global variables.

use crate::symbols::demangle;
use foldhash::HashMap;
use object::{Object, ObjectSymbol, ReadCache, SymbolKind};
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use wakeline_trace::Text;

/// Past this, all are dropped and loaded again as needed.
const MAX_MODULES: usize = 64;

/// Sorted by address.
type Symbols = Vec<(Range<u64>, Box<[u8]>)>;

/// By build id and path, as the spool has them.
#[derive(Default)]
pub struct Variables(HashMap<Box<[u8]>, Symbols>);

impl Variables {
    /// The variable that holds `address`, or else the module's file, and the offset from its start.
    pub fn at(&mut self, identity: &[u8], build_id_bytes: usize, address: u64) -> (Text, u64) {
        let (build_id, path) = identity.split_at(build_id_bytes.min(identity.len()));
        let path = Path::new(OsStr::from_bytes(path));
        if self.0.len() == MAX_MODULES && !self.0.contains_key(identity) {
            self.0.clear();
        }
        let symbols = self.0.entry(identity.into()).or_insert_with(|| load(path, build_id));
        let before = &symbols[..symbols.partition_point(|(range, _)| range.start <= address)];
        match before.last().filter(|(range, _)| range.contains(&address)) {
            Some((range, name)) => (demangle(name), address - range.start),
            None => (Text::escape(path.file_name().unwrap_or_default().as_bytes()), address),
        }
    }
}

fn load(path: &Path, build_id: &[u8]) -> Symbols {
    let mut symbols = read(path, build_id).unwrap_or_default();
    symbols.sort_by_key(|(range, _)| range.start);
    symbols.dedup_by_key(|(range, _)| range.start);
    symbols
}

/// Those of a stripped file come from its separate debug file.
fn read(path: &Path, build_id: &[u8]) -> Option<Symbols> {
    let mut symbols = Symbols::new();
    let (is_stripped, link) = add_symbols(path, build_id, &mut symbols)?;
    if is_stripped {
        crate::symbols::debug_files(path, build_id, link)
            .iter()
            .find_map(|file| add_symbols(file, build_id, &mut symbols));
    }
    Some(symbols)
}

/// Gives whether the file is stripped, and the name that it has for its debug file.
fn add_symbols(path: &Path, build_id: &[u8], symbols: &mut Symbols) -> Option<(bool, Option<PathBuf>)> {
    path.is_file().then_some(())?;
    let data = ReadCache::new(File::open(path).ok()?);
    let file = object::File::parse(&data).ok()?;
    (file.build_id().ok()?.unwrap_or_default() == build_id).then_some(())?;
    let variables = (file.symbols().chain(file.dynamic_symbols()))
        .filter(|symbol| symbol.kind() == SymbolKind::Data && symbol.is_definition() && symbol.size() > 0);
    symbols.extend(variables.filter_map(|symbol| {
        Some((
            symbol.address()..symbol.address().checked_add(symbol.size())?,
            symbol.name_bytes().ok()?.into(),
        ))
    }));
    let link = file.gnu_debuglink().ok().flatten().map(|(name, _)| OsStr::from_bytes(name).into());
    Some((file.symbol_table().is_none(), link))
}
