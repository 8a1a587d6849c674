//! An archive that is being written: OTF2's writers behind safe calls.

/// Calls a function whose handles are live, and whose other pointers outlast the call.
macro_rules! call {
    ($archive:ident.$function:ident($($argument:expr),* $(,)?)) => {{
        // SAFETY: handles come only from OTF2, are checked for null, and are not kept once they are closed.
        let result = unsafe { ($archive.api.$function)($($argument),*) };
        result.checked(&$archive.api)
    }};
}

mod callbacks;
mod definitions;
mod events;

pub use events::{Collective, Event, Message};

use super::abi::{self, Api, Code, Handle, LocationType, Paradigm, Role};
use crate::{Error, Result};
use callbacks::{FAILURE, FLUSHING, MEMORY, note_failure};
use definitions::Counts;
use foldhash::HashMap;
use std::ffi::{CStr, CString};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

/// A definition must fit in a chunk. The largest lists a location for each rank.
const DEFINITION_CHUNK_BYTES: u64 = 10 << 20;

/// A location that takes events, in the order of their times.
pub struct Location {
    pub number: u64,
    writer: Handle,
    name: u32,
    kind: LocationType,
    group: u32,
}

pub struct Archive {
    api: Api,
    archive: Handle,
    definitions: Handle,
    /// Of the next event.
    attribute_list: Handle,
    counts: Counts,
    texts: HashMap<String, u32>,
    regions: HashMap<(u32, u32, Role, Paradigm), u32>,
    attributes: HashMap<&'static str, u32>,
    held_bytes: usize,
    times: Option<Range<u64>>,
}

trait Outcome: Copy {
    fn has_failed(self) -> bool;

    fn checked(self, api: &Api) -> Result<Self> {
        let code = FAILURE.load(Relaxed);
        if code == 0 && !self.has_failed() {
            return Ok(self);
        }
        // SAFETY: any code has a description, which is a constant.
        let description = (code != 0).then(|| unsafe { CStr::from_ptr((api.Error_GetDescription)(code)) });
        let cause = description.unwrap_or(c"the library failed").to_string_lossy();
        Err(Error::Unwritable(io::Error::other(format!("OTF2: {cause}"))))
    }
}

impl Outcome for Code {
    fn has_failed(self) -> bool {
        self != 0
    }
}

impl Outcome for Handle {
    fn has_failed(self) -> bool {
        self.is_null()
    }
}

impl Archive {
    pub fn create(api: Api, folder: &Path, name: &CStr) -> Result<Self> {
        let folder =
            CString::new(folder.as_os_str().as_bytes()).map_err(|error| Error::Unwritable(error.into()))?;
        FAILURE.store(0, Relaxed);
        // SAFETY: the callback is a function of ours, which uses no data.
        unsafe { (api.Error_RegisterCallback)(note_failure, null_mut()) };
        let (archive, definitions, attribute_list) = (null_mut(), null_mut(), null_mut());
        let (counts, texts, regions, attributes, held_bytes, times) = Default::default();
        let mut this = Self {
            api,
            archive,
            definitions,
            attribute_list,
            counts,
            texts,
            regions,
            attributes,
            held_bytes,
            times,
        };
        this.archive = call!(this.Archive_Open(
            folder.as_ptr(),
            name.as_ptr(),
            abi::FILEMODE_WRITE,
            abi::SMALLEST_CHUNK_BYTES,
            DEFINITION_CHUNK_BYTES,
            abi::SUBSTRATE_POSIX,
            abi::COMPRESSION_NONE,
        ))?;
        call!(this.Archive_SetFlushCallbacks(this.archive, &FLUSHING, null_mut()))?;
        call!(this.Archive_SetMemoryCallbacks(this.archive, &MEMORY, null_mut()))?;
        call!(this.Archive_SetSerialCollectiveCallbacks(this.archive))?;
        call!(this.Archive_SetCreator(this.archive, c"Wakeline".as_ptr()))?;
        call!(this.Archive_OpenEvtFiles(this.archive))?;
        call!(this.Archive_OpenDefFiles(this.archive))?;
        this.definitions = call!(this.Archive_GetGlobalDefWriter(this.archive))?;
        this.attribute_list = call!(this.AttributeList_New())?;
        Ok(this)
    }

    /// Every location must have been closed.
    pub fn finish(mut self) -> Result<()> {
        let Range { start, end } = self.times.clone().unwrap_or_default();
        call!(self.GlobalDefWriter_WriteClockProperties(
            self.definitions,
            1_000_000_000,
            start,
            end - start,
            start
        ))?;
        call!(self.Archive_CloseEvtFiles(self.archive))?;
        call!(self.Archive_CloseDefFiles(self.archive))?;
        let archive = std::mem::replace(&mut self.archive, null_mut());
        call!(self.Archive_Close(archive)).map(drop)
    }
}

impl Drop for Archive {
    /// An unfinished archive is not closed: that would only write more into a folder about to be deleted.
    fn drop(&mut self) {
        if !self.attribute_list.is_null() {
            _ = call!(self.AttributeList_Delete(self.attribute_list));
        }
    }
}
