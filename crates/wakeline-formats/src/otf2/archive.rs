//! An archive that is being written: OTF2's writers behind safe calls.

use super::abi::{
    self, Api, Code, Handle, LocationGroupType, LocationType, MetricMode, Paradigm, Role, UNDEFINED,
};
use crate::{Error, Result};
use foldhash::HashMap;
use std::ffi::{CStr, CString, c_char};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// A definition must fit in a chunk. The largest lists a location for each rank.
const DEFINITION_CHUNK_BYTES: u64 = 10 << 20;
const LONGEST_TEXT_BYTES: usize = 1 << 20;
/// Past this, texts and regions are defined again when they are next used.
const HELD_BYTES: usize = 64 << 20;
const ENTRY_BYTES: usize = 128;

/// The first error that OTF2 met. Some failed writes show only here.
static FAILURE: AtomicI32 = AtomicI32::new(0);

#[derive(Clone, Copy)]
pub struct Message {
    pub peer: u32,
    pub communicator: u32,
    pub tag: u32,
    pub bytes: u64,
}

#[derive(Clone, Copy)]
pub struct Collective {
    pub operation: u8,
    pub communicator: u32,
    pub root: Option<u32>,
    pub bytes: u64,
}

/// The `u64` of a non-blocking operation is its request.
#[derive(Clone, Copy)]
pub enum Event {
    Enter(u32),
    Leave(u32),
    Send(Message),
    Isend(Message, u64),
    IsendComplete(u64),
    Receive(Message),
    IreceiveRequest(u64),
    Ireceive(Message, u64),
    CollectiveBegin,
    CollectiveEnd(Collective),
    CollectiveRequest(u64),
    CollectiveComplete(Collective, u64),
    Metric(u32, f64),
}

/// A location that takes events, in the order of their times.
pub struct Location {
    pub number: u64,
    writer: Handle,
    name: u32,
    kind: LocationType,
    group: u32,
}

/// How many definitions of each kind there are. OTF2 wants each kind numbered from 0.
#[derive(Default)]
struct Counts {
    texts: u32,
    regions: u32,
    nodes: u32,
    location_groups: u32,
    locations: u64,
    groups: u32,
    metrics: u32,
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

/// Calls a function whose handles are live, and whose other pointers outlast the call.
macro_rules! call {
    ($archive:ident.$function:ident($($argument:expr),* $(,)?)) => {{
        // SAFETY: handles come only from OTF2, are checked for null, and are not kept once they are closed.
        let result = unsafe { ($archive.api.$function)($($argument),*) };
        result.checked(&$archive.api)
    }};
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
        static FLUSHING: abi::FlushCallbacks = abi::FlushCallbacks { before: always_flush, after: None };
        static MEMORY: abi::MemoryCallbacks = abi::MemoryCallbacks { allocate, free_all };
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

    fn text(&mut self, text: &str) -> Result<u32> {
        if let Some(&number) = self.texts.get(text) {
            return Ok(number);
        }
        if self.held_bytes > HELD_BYTES {
            (self.texts, self.regions, self.held_bytes) = Default::default();
        }
        let end =
            (0..=text.len().min(LONGEST_TEXT_BYTES)).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
        let terminated = text[..end].replace('\0', "\\x00") + "\0";
        let number = next(&mut self.counts.texts);
        call!(self.GlobalDefWriter_WriteString(self.definitions, number, terminated.as_ptr().cast()))?;
        self.held_bytes += ENTRY_BYTES + text.len();
        self.texts.insert(text.into(), number);
        Ok(number)
    }

    pub fn region(&mut self, name: &str, description: &str, role: Role, paradigm: Paradigm) -> Result<u32> {
        let (name, description) = (self.text(name)?, self.text(description)?);
        if let Some(&number) = self.regions.get(&(name, description, role, paradigm)) {
            return Ok(number);
        }
        let number = next(&mut self.counts.regions);
        call!(self.GlobalDefWriter_WriteRegion(
            self.definitions,
            number,
            name,
            name,
            description,
            role as u8,
            paradigm as u8,
            0,
            UNDEFINED,
            0,
            0
        ))?;
        self.regions.insert((name, description, role, paradigm), number);
        Ok(number)
    }

    pub fn system_node(&mut self, name: &str, class: &str, parent: Option<u32>) -> Result<u32> {
        let (name, class, number) = (self.text(name)?, self.text(class)?, next(&mut self.counts.nodes));
        let parent = parent.unwrap_or(UNDEFINED);
        call!(self.GlobalDefWriter_WriteSystemTreeNode(self.definitions, number, name, class, parent))?;
        Ok(number)
    }

    /// With a creator it is an accelerator, and otherwise a process.
    pub fn location_group(&mut self, name: &str, node: u32, creator: Option<u32>) -> Result<u32> {
        let (name, number) = (self.text(name)?, next(&mut self.counts.location_groups));
        let kind =
            if creator.is_some() { LocationGroupType::Accelerator } else { LocationGroupType::Process };
        let creator = creator.unwrap_or(UNDEFINED);
        call!(self.GlobalDefWriter_WriteLocationGroup(
            self.definitions,
            number,
            name,
            kind as u8,
            node,
            creator
        ))?;
        Ok(number)
    }

    pub fn metric(&mut self, name: &str, unit: &str, mode: MetricMode) -> Result<u32> {
        let (name, unit, number) = (self.text(name)?, self.text(unit)?, next(&mut self.counts.metrics));
        call!(self.GlobalDefWriter_WriteMetricMember(
            self.definitions,
            number,
            name,
            name,
            abi::METRIC_TYPE_OTHER,
            mode as u8,
            abi::TYPE_DOUBLE,
            abi::BASE_DECIMAL,
            0,
            unit
        ))?;
        call!(self.GlobalDefWriter_WriteMetricClass(
            self.definitions,
            number,
            1,
            &number,
            abi::METRIC_ASYNCHRONOUS,
            abi::RECORDER_KIND_ABSTRACT
        ))?;
        Ok(number)
    }

    /// The location of each rank. It comes before the communicators.
    pub fn world(&mut self, locations: &[u64]) -> Result<()> {
        self.mpi_group("MPI ranks", abi::GROUP_TYPE_COMM_LOCATIONS, 0, locations).map(drop)
    }

    pub fn communicator(&mut self, number: u32, name: &str, ranks: &[u64]) -> Result<()> {
        let group =
            self.mpi_group(name, abi::GROUP_TYPE_COMM_GROUP, abi::GROUP_FLAG_GLOBAL_MEMBERS, ranks)?;
        let name = self.text(name)?;
        call!(self.GlobalDefWriter_WriteComm(self.definitions, number, name, group, UNDEFINED, 0)).map(drop)
    }

    fn mpi_group(&mut self, name: &str, kind: u8, flags: u32, members: &[u64]) -> Result<u32> {
        let (name, number) = (self.text(name)?, next(&mut self.counts.groups));
        call!(self.GlobalDefWriter_WriteGroup(
            self.definitions,
            number,
            name,
            kind,
            Paradigm::Mpi as u8,
            flags,
            members.len() as u32,
            members.as_ptr()
        ))?;
        Ok(number)
    }

    pub fn open_location(&mut self, name: &str, kind: LocationType, group: u32) -> Result<Location> {
        let (name, number) = (self.text(name)?, self.counts.locations);
        self.counts.locations += 1;
        Ok(Location {
            number,
            writer: call!(self.Archive_GetEvtWriter(self.archive, number))?,
            name,
            kind,
            group,
        })
    }

    pub fn close_location(&mut self, Location { number, writer, name, kind, group }: Location) -> Result<()> {
        let mut events = 0;
        call!(self.EvtWriter_GetNumberOfEvents(writer, &mut events))?;
        call!(self.Archive_CloseEvtWriter(self.archive, writer))?;
        // Readers expect a file of local definitions, even if it has none.
        let local = call!(self.Archive_GetDefWriter(self.archive, number))?;
        call!(self.Archive_CloseDefWriter(self.archive, local))?;
        call!(self.GlobalDefWriter_WriteLocation(self.definitions, number, name, kind as u8, events, group))
            .map(drop)
    }

    pub fn has_locations(&self) -> bool {
        self.counts.locations > 0
    }

    /// Goes with the next event.
    pub fn integer_attribute(&mut self, name: &'static str, value: i64) -> Result<()> {
        let attribute = self.attribute(name, abi::TYPE_INT64)?;
        call!(self.AttributeList_AddInt64(self.attribute_list, attribute, value)).map(drop)
    }

    pub fn text_attribute(&mut self, name: &'static str, value: &str) -> Result<()> {
        let (attribute, value) = (self.attribute(name, abi::TYPE_STRING)?, self.text(value)?);
        call!(self.AttributeList_AddStringRef(self.attribute_list, attribute, value)).map(drop)
    }

    fn attribute(&mut self, name: &'static str, kind: u8) -> Result<u32> {
        if let Some(&number) = self.attributes.get(name) {
            return Ok(number);
        }
        let (text, number) = (self.text(name)?, self.attributes.len() as u32);
        call!(self.GlobalDefWriter_WriteAttribute(self.definitions, number, text, text, kind))?;
        self.attributes.insert(name, number);
        Ok(number)
    }

    pub fn write(&mut self, location: &Location, time_ns: i64, event: Event) -> Result<()> {
        let (to, list, time) = (location.writer, self.attribute_list, time_ns.max(0) as u64);
        let times = self.times.get_or_insert(time..time);
        *times = times.start.min(time)..times.end.max(time);
        match event {
            Event::Enter(region) => call!(self.EvtWriter_Enter(to, list, time, region)),
            Event::Leave(region) => call!(self.EvtWriter_Leave(to, list, time, region)),
            Event::Send(Message { peer, communicator, tag, bytes }) => {
                call!(self.EvtWriter_MpiSend(to, list, time, peer, communicator, tag, bytes))
            }
            Event::Isend(Message { peer, communicator, tag, bytes }, request) => {
                call!(self.EvtWriter_MpiIsend(to, list, time, peer, communicator, tag, bytes, request))
            }
            Event::IsendComplete(request) => call!(self.EvtWriter_MpiIsendComplete(to, list, time, request)),
            Event::Receive(Message { peer, communicator, tag, bytes }) => {
                call!(self.EvtWriter_MpiRecv(to, list, time, peer, communicator, tag, bytes))
            }
            Event::IreceiveRequest(request) => call!(self.EvtWriter_MpiIrecvRequest(to, list, time, request)),
            Event::Ireceive(Message { peer, communicator, tag, bytes }, request) => {
                call!(self.EvtWriter_MpiIrecv(to, list, time, peer, communicator, tag, bytes, request))
            }
            Event::CollectiveBegin => call!(self.EvtWriter_MpiCollectiveBegin(to, list, time)),
            Event::CollectiveEnd(Collective { operation, communicator, root, bytes }) => {
                let root = root.unwrap_or(UNDEFINED);
                call!(self.EvtWriter_MpiCollectiveEnd(
                    to,
                    list,
                    time,
                    operation,
                    communicator,
                    root,
                    bytes,
                    0
                ))
            }
            Event::CollectiveRequest(request) => {
                call!(self.EvtWriter_NonBlockingCollectiveRequest(to, list, time, request))
            }
            Event::CollectiveComplete(Collective { operation, communicator, root, bytes }, request) => {
                let root = root.unwrap_or(UNDEFINED);
                call!(self.EvtWriter_NonBlockingCollectiveComplete(
                    to,
                    list,
                    time,
                    operation,
                    communicator,
                    root,
                    bytes,
                    0,
                    request
                ))
            }
            Event::Metric(metric, value) => {
                call!(self.EvtWriter_Metric(to, list, time, metric, 1, &abi::TYPE_DOUBLE, &value))
            }
        }
        .map(drop)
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

fn next(count: &mut u32) -> u32 {
    std::mem::replace(count, *count + 1)
}

extern "C" fn note_failure(_: Handle, _: *const c_char, _: u64, _: *const c_char, code: Code) -> Code {
    // Warnings are negative.
    _ = FAILURE.compare_exchange(0, code.max(0), Relaxed, Relaxed);
    code
}

extern "C" fn always_flush(_: Handle, _: u8, _: u64, _: Handle, _: bool) -> u8 {
    abi::FLUSH
}

/// A writer gets one chunk. Refusing it a second makes it flush, where it would otherwise hold 128 MiB.
unsafe extern "C" fn allocate(_: Handle, _: u8, _: u64, slot: *mut Handle, bytes: u64) -> Handle {
    // SAFETY: OTF2 keeps this slot for us in each writer, and it starts as null.
    let slot = unsafe { &mut *slot };
    if !slot.is_null() {
        return null_mut();
    }
    let mut chunk = Box::new(Vec::<u8>::with_capacity(bytes as usize));
    let memory = chunk.as_mut_ptr();
    *slot = Box::into_raw(chunk).cast();
    memory.cast()
}

unsafe extern "C" fn free_all(_: Handle, _: u8, _: u64, slot: *mut Handle, _: bool) {
    // SAFETY: the slot is as `allocate` left it, and OTF2 has finished with the chunk.
    unsafe {
        let chunk = slot.replace(null_mut());
        if !chunk.is_null() {
            drop(Box::from_raw(chunk.cast::<Vec<u8>>()));
        }
    }
}
