//! The sampling of one context, from its creation to its end.

use super::abi::*;
use super::api::Api;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ptr::NonNull;
use std::{mem, slice};

/// Each SM gives a sample every 2^16 cycles: four million a second on an H100. CUPTI's default there is 2^11,
/// which its threads cannot decode as fast as they come.
pub const PERIOD_LOG2: usize = 16;
/// The default of 512 MiB takes a third of a second to set up.
const HARDWARE_BUFFER_BYTES: usize = 64 << 20;
const DECODER_SLEEP_MS: usize = 20;
const PCS_AT_A_TIME: usize = 4096;
/// What does not fit when sampling ends is lost.
const PCS_AT_THE_END: usize = 16384;
/// Bounds one visit, however fast samples come.
const MOST_ROUNDS: usize = 64;

/// Short names, by CUPTI's index.
pub type Reasons = BTreeMap<u32, String>;

/// The samples of one instruction.
pub struct Pc<'a> {
    pub function: &'a CStr,
    pub cubin_crc: u64,
    pub offset: u64,
    pub stalls: &'a [CUpti_PCSamplingStallReason],
}

pub trait Sink {
    fn take(&mut self, pc: Pc);
    /// `None` if the number of samples is unknown.
    fn lose(&mut self, samples: Option<u64>);
}

pub struct Context {
    pub handle: usize,
    pub reasons: Reasons,
    /// CUPTI fills this one when it likes, and `get_data` moves its contents to the other.
    standing: Buffer,
    fetched: Buffer,
}

impl Context {
    /// `handle` must be a live context, and must stay so until `finish`.
    pub unsafe fn start(api: &Api, handle: usize) -> Result<Self, String> {
        // SAFETY: the caller's promise.
        unsafe {
            api.check("enable PC sampling", (api.enable)(&mut naming(handle)))?;
            let names = reason_names(api, handle).inspect_err(|_| _ = (api.disable)(&mut naming(handle)))?;
            let context = Self {
                handle,
                standing: Buffer::new(PCS_AT_THE_END, names.len()),
                fetched: Buffer::new(PCS_AT_A_TIME, names.len()),
                reasons: names.iter().filter_map(|(index, name)| Some((*index, shorten(name)?))).collect(),
            };
            if let Err(cause) = context.configure(api) {
                (api.disable)(&mut naming(handle));
                return Err(cause);
            }
            Ok(context)
        }
    }

    fn configure(&self, api: &Api) -> Result<(), String> {
        if self.reasons.is_empty() {
            return Err(
                "CUPTI knows no stall reasons of this GPU. Use the CUPTI of the driver's version".into()
            );
        }
        let reasons: Vec<u32> = self.reasons.keys().copied().collect();
        let continuous = CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS as usize;
        let mut attributes = [
            (
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON,
                reasons.len(),
                reasons.as_ptr() as usize,
            ),
            (
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER,
                self.standing.head.as_ptr() as _,
                0,
            ),
            (CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE, continuous, 0),
            (CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD, PERIOD_LOG2, 0),
            (CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE, HARDWARE_BUFFER_BYTES, 0),
            (
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_WORKER_THREAD_PERIODIC_SLEEP_SPAN,
                DECODER_SLEEP_MS,
                0,
            ),
        ]
        .map(|(kind, first, second)| CUpti_PCSamplingConfigurationInfo {
            attributeType: kind,
            attributeStatus: 0,
            attributeData: [first, second, 0],
        });
        let mut parameters = CUpti_PCSamplingConfigurationInfoParams {
            size: size_of::<CUpti_PCSamplingConfigurationInfoParams>(),
            pPriv: 0,
            ctx: self.handle,
            numAttributes: attributes.len(),
            pPCSamplingConfigurationInfo: attributes.as_mut_ptr(),
        };
        // SAFETY: the context is live, CUPTI copies the reasons, and the buffer lasts until sampling ends.
        api.check("configure PC sampling", unsafe { (api.configure)(&mut parameters) })
    }

    /// Gives what CUPTI has decoded so far. It does not wait for the device.
    pub fn drain(&mut self, api: &Api, sink: &mut impl Sink) -> Result<(), String> {
        for _ in 0..MOST_ROUNDS {
            self.fetched.clear();
            let mut parameters = CUpti_PCSamplingGetDataParams {
                size: size_of::<CUpti_PCSamplingGetDataParams>(),
                pPriv: 0,
                ctx: self.handle,
                pcSamplingData: self.fetched.head.as_ptr(),
            };
            // SAFETY: the context is live, and the buffer has the room that it states.
            match unsafe { (api.get_data)(&mut parameters) } {
                CUPTI_ERROR_OUT_OF_MEMORY => sink.lose(None),
                result => api.check("read PC samples", result)?,
            }
            // SAFETY: CUPTI touches this buffer only during that call.
            if unsafe { self.fetched.give(sink) } == 0 && self.standing.is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// Ends the sampling, and gives the last samples.
    pub fn finish(self, api: &Api, sink: &mut impl Sink) -> Result<(), String> {
        // SAFETY: the context is still live.
        let result = api.check("end PC sampling", unsafe { (api.disable)(&mut naming(self.handle)) });
        if result.is_err() {
            // CUPTI has been seen to write to it afterwards.
            mem::forget(self.standing);
        // SAFETY: CUPTI's threads have ended.
        } else if unsafe { self.standing.give(sink) } > 0 {
            sink.lose(None);
        }
        result
    }
}

fn naming(context: usize) -> CUpti_PCSamplingEnableParams {
    CUpti_PCSamplingEnableParams { size: size_of::<CUpti_PCSamplingEnableParams>(), pPriv: 0, ctx: context }
}

/// `context` must be live.
unsafe fn reason_names(api: &Api, context: usize) -> Result<Vec<(u32, String)>, String> {
    let mut count = 0;
    let mut counting = CUpti_PCSamplingGetNumStallReasonsParams {
        size: size_of::<CUpti_PCSamplingGetNumStallReasonsParams>(),
        pPriv: 0,
        ctx: context,
        numStallReasons: &mut count,
    };
    // SAFETY: the caller's promise.
    api.check("count the stall reasons", unsafe { (api.count_reasons)(&mut counting) })?;
    if count == 0 {
        return Ok(Vec::new());
    }
    let mut indices = vec![0; count];
    let mut names = vec![[0; CUPTI_STALL_REASON_STRING_SIZE as usize]; count];
    let mut places: Vec<_> = names.iter_mut().map(|name| name.as_mut_ptr()).collect();
    let mut listing = CUpti_PCSamplingGetStallReasonsParams {
        size: size_of::<CUpti_PCSamplingGetStallReasonsParams>(),
        pPriv: 0,
        ctx: context,
        numStallReasons: count,
        stallReasonIndex: indices.as_mut_ptr(),
        stallReasons: places.as_mut_ptr(),
    };
    // SAFETY: both arrays have that many entries.
    api.check("name the stall reasons", unsafe { (api.name_reasons)(&mut listing) })?;
    let text = |name: &[u8; _]| CStr::from_bytes_until_nul(name).unwrap_or_default().to_string_lossy().into();
    Ok(indices.into_iter().zip(names.iter().map(text)).collect())
}

/// `None` for the totals, and for the `_not_issued` twins, whose samples are a part of the plain reason's.
fn shorten(name: &str) -> Option<String> {
    let (_, reason) = name.split_once("_stalled_")?;
    (!reason.ends_with("_not_issued")).then(|| reason.into())
}

/// Memory that CUPTI fills, and that does not move.
struct Buffer {
    head: NonNull<CUpti_PCSamplingData>,
    pcs: Vec<CUpti_PCSamplingPCData>,
    _stalls: Vec<CUpti_PCSamplingStallReason>,
}

// SAFETY: its pointers lead only to memory that it owns, and to CUPTI's constant names.
unsafe impl Send for Buffer {}

impl Buffer {
    fn new(pcs: usize, reasons: usize) -> Self {
        let mut stalls = vec![CUpti_PCSamplingStallReason::default(); pcs * reasons];
        let first_stall = stalls.as_mut_ptr();
        let pc = |number| CUpti_PCSamplingPCData {
            size: size_of::<CUpti_PCSamplingPCData>(),
            stallReason: first_stall.wrapping_add(number * reasons),
            ..Default::default()
        };
        let head = NonNull::from(Box::leak(Box::default()));
        let mut buffer = Self { head, pcs: (0..pcs).map(pc).collect(), _stalls: stalls };
        buffer.clear();
        buffer
    }

    fn clear(&mut self) {
        let empty = CUpti_PCSamplingData {
            size: size_of::<CUpti_PCSamplingData>(),
            collectNumPcs: self.pcs.len(),
            pPcData: self.pcs.as_mut_ptr(),
            ..Default::default()
        };
        // SAFETY: the head is ours until we are dropped.
        unsafe { self.head.write(empty) };
    }

    fn is_empty(&self) -> bool {
        // SAFETY: the head is ours until we are dropped. CUPTI may be writing this word.
        unsafe { (&raw const (*self.head.as_ptr()).totalNumPcs).read_volatile() == 0 }
    }

    /// Says how many PCs did not fit. CUPTI must not be writing.
    unsafe fn give(&self, sink: &mut impl Sink) -> usize {
        // SAFETY: the caller's promise.
        let head = unsafe { self.head.as_ref() };
        for pc in self.pcs.iter().take(head.totalNumPcs) {
            // SAFETY: CUPTI has filled that many stalls. It shares each name among all records, the
            // activity's too, so none is ours to free.
            let (function, stalls) = unsafe {
                let function = if pc.functionName.is_null() { c"" } else { CStr::from_ptr(pc.functionName) };
                (function, slice::from_raw_parts(pc.stallReason, pc.stallReasonCount))
            };
            sink.take(Pc { function, cubin_crc: pc.cubinCrc, offset: pc.pcOffset, stalls });
        }
        if head.droppedSamples > 0 {
            sink.lose(Some(head.droppedSamples));
        }
        if head.hardwareBufferFull != 0 {
            sink.lose(None);
        }
        head.remainingNumPcs
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: it came from a box.
        drop(unsafe { Box::from_raw(self.head.as_ptr()) });
    }
}
