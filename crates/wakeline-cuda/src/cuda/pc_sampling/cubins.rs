//! Copies of the device code that has line information, kept until its samples come.
//!
//! A sample names its cubin by CUPTI's CRC, which covers only the length and some thirty of the bytes. Two
//! variants of a kernel often have the same one.

use super::abi::*;
use super::api::Api;
use super::context::Pc;
use super::lock;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use wakeline_nvidia::CUPTI_SUCCESS;

const MOST_BYTES: usize = 256 << 20;
const MOST_PLACES: usize = 1 << 17;
const LINE_SECTION: &[u8] = b".debug_line\0";

struct Cubin {
    bytes: Arc<[u8]>,
    /// Whether it is loaded, and when that last changed. The lowest is forgotten first.
    standing: (bool, u64),
}

struct Cubins {
    /// By CUPTI's CRC and then by our hash.
    kept: BTreeMap<(u64, u64), Cubin>,
    bytes: usize,
    changes: u64,
    /// By CRC, function and offset, until a cubin comes or goes.
    places: BTreeMap<(u64, CString, u64), Option<(PathBuf, u32)>>,
}

/// Never held during a call to CUPTI, whose callbacks take it.
static CUBINS: Mutex<Cubins> =
    Mutex::new(Cubins { kept: BTreeMap::new(), bytes: 0, changes: 0, places: BTreeMap::new() });

/// An unloaded one is kept too, since its last samples are yet to come.
pub fn note(api: &Api, cubin: &[u8], is_loaded: bool) {
    // SAFETY: both lengths are the slices'.
    let found = unsafe {
        libc::memmem(cubin.as_ptr().cast(), cubin.len(), LINE_SECTION.as_ptr().cast(), LINE_SECTION.len())
    };
    let size = size_of::<CUpti_GetCubinCrcParams>();
    let mut crc =
        CUpti_GetCubinCrcParams { size, cubinSize: cubin.len(), cubin: cubin.as_ptr(), cubinCrc: 0 };
    // SAFETY: the length is the slice's.
    if found.is_null() || cubin.len() > MOST_BYTES || unsafe { (api.get_crc)(&mut crc) } != CUPTI_SUCCESS {
        return;
    }
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(cubin);
    let Cubins { kept, bytes, changes, places } = &mut *lock(&CUBINS);
    places.retain(|(of, ..), _| *of != crc.cubinCrc);
    *changes += 1;
    let copy = || {
        // CUPTI caches line tables by that CRC too. A length of its own gives the copy its own table.
        let padded: Arc<[u8]> = [cubin, &[0; 1024][..hash as usize % 1024]].concat().into();
        *bytes += padded.len();
        Cubin { bytes: padded, standing: Default::default() }
    };
    kept.entry((crc.cubinCrc, hash)).or_insert_with(copy).standing = (is_loaded, *changes);
    while *bytes > MOST_BYTES
        && let Some((&key, _)) = kept.iter().min_by_key(|(_, cubin)| cubin.standing)
    {
        *bytes -= kept.remove(&key).map_or(0, |cubin| cubin.bytes.len());
    }
}

/// The source file and line of an instruction.
pub fn locate(api: &Api, pc: &Pc) -> Option<(PathBuf, u32)> {
    let key = (pc.cubin_crc, pc.function.into(), pc.offset);
    if let Some(place) = lock(&CUBINS).places.get(&key) {
        return place.clone();
    }
    let mut candidates: Vec<_> = (lock(&CUBINS).kept.range((pc.cubin_crc, 0)..=(pc.cubin_crc, u64::MAX)))
        .map(|(_, cubin)| (cubin.standing, cubin.bytes.clone()))
        .collect();
    candidates.sort_by_key(|(standing, _)| *standing);
    candidates.first()?;
    let place = candidates.iter().rev().find_map(|(_, cubin)| locate_in(api, cubin, pc));
    let places = &mut lock(&CUBINS).places;
    if places.len() == MOST_PLACES {
        places.clear();
    }
    places.insert(key, place.clone());
    place
}

fn locate_in(api: &Api, cubin: &[u8], pc: &Pc) -> Option<(PathBuf, u32)> {
    let mut place = CUpti_GetSassToSourceCorrelationParams {
        size: size_of::<CUpti_GetSassToSourceCorrelationParams>(),
        cubin: cubin.as_ptr(),
        cubinSize: cubin.len(),
        functionName: pc.function.as_ptr(),
        pcOffset: pc.offset,
        ..Default::default()
    };
    // SAFETY: the cubin and the name outlast the call, and the names that it gives are ours to free.
    let (folder, file) = unsafe {
        ((api.find_line)(&mut place) == CUPTI_SUCCESS).then_some(())?;
        (take(place.dirName), take(place.fileName))
    };
    Some((folder.unwrap_or_default().join(file?), place.lineNumber))
}

/// `text` must be null, or a string from `malloc`.
unsafe fn take(text: *mut c_char) -> Option<PathBuf> {
    // SAFETY: the caller's promise.
    unsafe {
        let path = (!text.is_null()).then(|| OsStr::from_bytes(CStr::from_ptr(text).to_bytes()).into());
        libc::free(text.cast());
        path
    }
}
