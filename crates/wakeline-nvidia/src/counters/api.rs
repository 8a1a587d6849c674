//! Calling CUPTI's profiling functions, each of which takes one structure.

use super::abi::*;
use crate::{CUPTI_SUCCESS, Cupti, Library};
use std::ffi::{CStr, c_char};
use wakeline_gpu::counters::Refusal;

/// Declares each function with the fields of its structure, less the two that all begin with.
macro_rules! parameters {
    ($($function:ident($structure:ident) { $($field:ident: $type:ty),* })*) => {
        $(
            #[repr(C)]
            pub struct $structure {
                pub structSize: usize,
                pub pPriv: usize,
                $(pub $field: $type,)*
            }
            pub type $function = $structure;

            impl Default for $structure {
                fn default() -> Self {
                    // CUPTI refuses a size that includes the padding at the end.
                    let ends = [2 * size_of::<usize>() $(, std::mem::offset_of!(Self, $field) + size_of::<$type>())*];
                    // SAFETY: every field is a number or a raw pointer.
                    Self { structSize: ends[ends.len() - 1], ..unsafe { std::mem::zeroed() } }
                }
            }
        )*

        wakeline_gpu::functions! {
            pub struct Functions {
                safe device_of_context = cuptiGetDeviceId(usize, &mut u32);
                $(unsafe $function = $function(&mut $structure);)*
            }
        }
    };
}

/// Calls a function with these fields set and the others zero, and gives the structure as CUPTI left it.
/// The caller must pass live objects, and each buffer with its true length.
macro_rules! call {
    ($api:expr, $function:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        let mut parameters = $function { $($field: $value,)* ..Default::default() };
        // SAFETY: the structure is this function's, and the caller vouches for the pointers in it.
        let result = unsafe { ($api.functions.$function)(&mut parameters) };
        $api.check(stringify!($function), result).map(|()| parameters)
    }};
}

pub struct Api {
    cupti: Cupti,
    pub(super) functions: Functions,
}

impl Api {
    pub fn new(cupti: &Cupti) -> Result<&'static Self, Refusal> {
        let functions = Functions::resolve(cupti.library).map_err(|missing| {
            Refusal::new(
                format!("{} lacks {missing}", cupti.path.display()),
                "put the libcupti of CUDA 12.6 or later on LD_LIBRARY_PATH",
            )
        })?;
        // CUPTI opens these by their bare names, and so misses its own unless they are on the loader's path.
        let folder = cupti.library.folder().unwrap_or_default();
        for name in ["libnvperf_host.so", "libnvperf_target.so"] {
            Library::already_loaded(name.as_ref()).or_else(|| Library::load(&folder.join(name)));
        }
        let api = Self { cupti: Cupti::new(cupti.library, &cupti.path).map_err(no_cupti)?, functions };
        call!(api, cuptiProfilerInitialize {})?;
        Ok(Box::leak(Box::new(api)))
    }

    pub(super) fn check(&self, function: &str, result: u32) -> Result<(), Refusal> {
        let (cause, hint) = match result {
            CUPTI_SUCCESS => return Ok(()),
            CUPTI_ERROR_INSUFFICIENT_PRIVILEGES | CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => (
                "this user may not read the GPU's counters, ERR_NVGPUCTRPERM",
                "ask for NVreg_RestrictProfilingToAdminUsers=0 on the nvidia module, or run with CAP_SYS_ADMIN",
            ),
            CUPTI_ERROR_HARDWARE_BUSY | CUPTI_ERROR_OLD_PROFILER_API_INITIALIZED => {
                ("another profiler has the GPU's counters", END_OTHERS)
            }
            CUPTI_ERROR_NOT_INITIALIZED => (
                "CUPTI's profiler did not start",
                "keep libnvperf_host.so and libnvperf_target.so beside libcupti, and use a driver as new as they are",
            ),
            CUPTI_ERROR_NOT_SUPPORTED
            | CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED
            | CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED..=CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED => (
                "CUPTI does not support that on this GPU",
                "try the other --gpu-counter-mode, a newer CUPTI, or a whole GPU without MIG or virtualisation",
            ),
            // Much that CUPTI calls unknown is a busy GPU.
            _ => ("CUPTI failed, as it may if another profiler has the GPU's counters", END_OTHERS),
        };
        Err(Refusal::new(format!("{cause} ({function} gave {})", self.cupti.describe(result)), hint))
    }
}

const END_OTHERS: &str = "end ncu, nsys or another Wakeline on this GPU, or run `dcgmi profile --pause`";

pub fn no_cupti(cause: String) -> Refusal {
    Refusal::new(cause, "`pip install nvidia-cuda-cupti`, or put a libcupti on LD_LIBRARY_PATH")
}

/// # Safety
/// `text` is null, or a string that CUPTI has just given.
pub unsafe fn copy_text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into() }
}
