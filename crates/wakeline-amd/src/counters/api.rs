//! The SDK's functions for counters, and what their failures mean.

use super::abi::*;
use crate::sdk::{self, Sdk};
use std::ffi::{c_char, c_void};
use wakeline_gpu::counters::Refusal;
use wakeline_gpu::functions;

pub type OnList<Item> = unsafe extern "C" fn(u64, *const Item, usize, *mut c_void) -> u32;
pub type SetConfig = extern "C" fn(u64, u64) -> u32;
type OnStart = unsafe extern "C" fn(u64, u64, SetConfig, *mut c_void);
type Dispatch = rocprofiler_dispatch_counting_service_data_t;
type OnDispatch = unsafe extern "C" fn(Dispatch, *mut u64, *mut u64, *mut c_void);
type OnRecords = unsafe extern "C" fn(Dispatch, *const rocprofiler_counter_record_t, usize, u64, *mut c_void);

functions! {
    pub struct Functions {
        unsafe list = rocprofiler_iterate_agent_supported_counters(u64, OnList<u64>, *mut c_void);
        unsafe describe = rocprofiler_query_counter_info(u64, u32, *mut rocprofiler_counter_info_v0_t);
        unsafe list_dimensions =
            rocprofiler_iterate_counter_dimensions(u64, OnList<rocprofiler_counter_record_dimension_info_t>, *mut c_void);
        safe counter_of = rocprofiler_query_record_counter_id(u64, &mut u64);
        safe position_of = rocprofiler_query_record_dimension_position(u64, u64, &mut usize);
        unsafe create_config = rocprofiler_create_counter_config(u64, *const u64, usize, *mut u64);
        safe destroy_config = rocprofiler_destroy_counter_config(u64);
        unsafe count_device = rocprofiler_configure_device_counting_service(u64, u64, u64, OnStart, *mut c_void);
        unsafe sample =
            rocprofiler_sample_device_counting_service(u64, u64, u32, *mut rocprofiler_counter_record_t, *mut usize);
        unsafe count_dispatches = rocprofiler_configure_callback_dispatch_counting_service(
            u64, OnDispatch, *mut c_void, OnRecords, *mut c_void
        );
    }
}

functions! {
    pub struct Defining {
        unsafe define = rocprofiler_create_counter(
            *const c_char, usize, *const c_char, usize, *const c_char, usize, u64, *mut u64
        );
    }
}

pub struct Api {
    pub sdk: &'static Sdk,
    pub functions: Functions,
    /// The header does not mark its function for export.
    pub(super) defining: Option<Defining>,
}

pub const PERMISSION_HINT: &str = "run with CAP_PERFMON, which a container gets from `--cap-add PERFMON`";
pub const FAULT_HINT: &str = "this is a fault of rocprofiler-sdk's, so try another release of ROCm";

impl Api {
    pub fn new(sdk: &'static Sdk) -> Result<Self, Refusal> {
        let lacks = |function| Refusal::new(format!("rocprofiler-sdk lacks {function}"), "use ROCm 7");
        let functions = Functions::resolve(sdk.library).map_err(lacks)?;
        Ok(Self { sdk, functions, defining: Defining::resolve(sdk.library).ok() })
    }

    /// `aim` follows "could not".
    pub fn check(&self, aim: &str, status: u32) -> Result<(), Refusal> {
        Err(match status {
            0 => return Ok(()),
            ROCPROFILER_STATUS_ERROR_PERMISSION_DENIED => {
                Refusal::new("permission is denied", PERMISSION_HINT)
            }
            ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT => Refusal::new(
                "it does not fit the hardware's registers with the counters before it",
                "count it in a run of its own",
            ),
            ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED => {
                Refusal::new("rocprofiler-sdk knows no counters of this GPU", "use a later ROCm")
            }
            _ => Refusal::new(
                self.sdk.check(status, aim).err().unwrap_or_default(),
                "end any other profiler, and see whether `rocprofv3 --pmc SQ_WAVES` works",
            ),
        })
    }
}

/// # Safety
/// `text` is null or terminated.
pub unsafe fn copy_text(text: *const c_char) -> String {
    // SAFETY: as the caller promises.
    unsafe { sdk::text(text) }.unwrap_or_default().to_string_lossy().into()
}

/// An [`OnList`] whose last argument is a `Vec<Item>`.
pub unsafe extern "C" fn collect<Item>(_: u64, items: *const Item, count: usize, all: *mut c_void) -> u32 {
    // SAFETY: the SDK passes that many items, which are plain data, and the list that we gave it.
    unsafe { (*all.cast::<Vec<Item>>()).extend((0..count).map(|index| items.add(index).read())) };
    0
}
