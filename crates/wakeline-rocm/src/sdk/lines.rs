//! The source lines of device code, from the DWARF of each code object as it is loaded.

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::slice;
use std::sync::{Arc, Mutex};
use wakeline_amd::sdk::abi::*;

/// 160 MiB. Past that, the oldest code objects lose their lines.
const MAX_ROWS: usize = 1 << 22;

/// A file and a line.
pub type Line = (Arc<str>, u32);
/// In the order of their offsets from where the code was loaded.
type Rows = Vec<(Range<u64>, Line)>;

/// By code object. One stays after it is unloaded, since samples come later.
static TABLES: Mutex<BTreeMap<u64, Rows>> = Mutex::new(BTreeMap::new());

/// The SDK must be telling of that code's load.
pub unsafe fn learn(code: &rocprofiler_callback_tracing_code_object_load_data_t) {
    if code.storage_type != ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_MEMORY || code.memory_base == 0 {
        return;
    }
    // SAFETY: HSA is loading it from there.
    let bytes = unsafe { slice::from_raw_parts(code.memory_base as *const u8, code.memory_size as usize) };
    let Some(rows) = read(bytes, code.load_base.wrapping_sub(code.load_delta as u64)) else { return };
    let mut tables = crate::lock(&TABLES);
    tables.insert(code.code_object_id, rows);
    while tables.values().map(Vec::len).sum::<usize>() > MAX_ROWS {
        tables.pop_first();
    }
}

pub fn locate([code_object, offset]: [u64; 2]) -> Option<Line> {
    let tables = crate::lock(&TABLES);
    let rows = tables.get(&code_object)?;
    let (offsets, line) = rows.get(rows.partition_point(|(offsets, _)| offsets.end <= offset))?;
    offsets.contains(&offset).then(|| line.clone())
}

/// `first` is the address in the file of the first byte that was loaded.
fn read(bytes: &[u8], first: u64) -> Option<Rows> {
    let elf = ElfFile64::<object::LittleEndian>::parse(bytes).ok()?;
    let section = |name: &str| elf.section_by_name(name)?.data().ok();
    section(".debug_line")?;
    let dwarf =
        Dwarf::load(|id| Ok::<_, ()>(EndianSlice::new(section(id.name()).unwrap_or(&[]), LittleEndian)));
    let context = addr2line::Context::from_dwarf(dwarf.ok()?).ok()?;
    let mut files = HashMap::new();
    let rows = context.find_location_range(first, u64::MAX).ok()?.filter_map(|(address, length, place)| {
        let (start, file) = (address.checked_sub(first)?, place.file?);
        let file: &Arc<str> = files.entry(file).or_insert_with(|| file.into());
        Some((start..start.checked_add(length)?, (file.clone(), place.line?)))
    });
    let mut rows: Rows = rows.collect();
    rows.sort_by_key(|(offsets, _)| offsets.end);
    Some(rows)
}
