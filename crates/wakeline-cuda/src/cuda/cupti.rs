//! The CUPTI functions that we call.

use super::abi::CUPTI_SUCCESS;
use super::loader::Library;
use std::ffi::{CStr, c_char, c_void};
use std::ops::RangeInclusive;
use std::path::Path;
use std::ptr::NonNull;
use std::{mem, ptr};

/// What `cuptiGetVersion` gives in CUDA 12 and in CUDA 13. Other versions may lay their records out otherwise.
const API_VERSIONS: [RangeInclusive<u32>; 2] = [18..=28, 130_000..=139_999];

pub type Subscriber = usize;
type OnCallback = unsafe extern "C" fn(user_data: usize, domain: u32, id: u32, details: *const c_void);
type LendBuffer = unsafe extern "C" fn(buffer: *mut *mut u8, bytes: *mut usize, max_records: *mut usize);
type TakeBuffer =
    unsafe extern "C" fn(context: usize, stream: u32, buffer: *mut u8, bytes: usize, filled: usize);

/// Each function returns a `CUptiResult`. Those marked `safe` take no pointer that could dangle.
macro_rules! functions {
    (@type safe $($type:ty),*) => { extern "C" fn($($type),*) -> u32 };
    (@type unsafe $($type:ty),*) => { unsafe extern "C" fn($($type),*) -> u32 };
    ($($safety:tt $field:ident = $symbol:ident($($type:ty),*);)*) => {
        pub struct Cupti {
            pub library: Library,
            $(pub $field: functions!(@type $safety $($type),*),)*
        }

        impl Cupti {
            /// The error is the name of a missing function.
            fn resolve(library: Library) -> Result<Self, &'static str> {
                Ok(Self {
                    library,
                    $($field: {
                        let address = library.symbol(stringify!($symbol)).ok_or(stringify!($symbol))?;
                        // SAFETY: this is the function's type in CUPTI's headers.
                        unsafe { mem::transmute::<NonNull<c_void>, functions!(@type $safety $($type),*)>(address) }
                    },)*
                })
            }
        }
    };
}

functions! {
    safe get_version = cuptiGetVersion(&mut u32);
    safe get_result_string = cuptiGetResultString(u32, &mut *const c_char);
    safe get_callback_name = cuptiGetCallbackName(u32, u32, &mut *const c_char);
    safe subscribe = cuptiSubscribe(&mut Subscriber, OnCallback, usize);
    unsafe unsubscribe = cuptiUnsubscribe(Subscriber);
    unsafe enable_callback = cuptiEnableCallback(u32, Subscriber, u32, u32);
    safe register_clock = cuptiActivityRegisterTimestampCallback(extern "C" fn() -> u64);
    safe register_buffers = cuptiActivityRegisterCallbacks(LendBuffer, TakeBuffer);
    unsafe set_attribute = cuptiActivitySetAttribute(u32, &mut usize, *mut u8);
    safe enable_activity = cuptiActivityEnable(u32);
    safe disable_activity = cuptiActivityDisable(u32);
    safe flush = cuptiActivityFlushAll(u32);
    unsafe next_record = cuptiActivityGetNextRecord(*mut u8, usize, &mut *const u32);
    unsafe dropped_records = cuptiActivityGetNumDroppedRecords(usize, u32, &mut usize);
}

impl Cupti {
    /// The error says why the library at `path` will not do.
    pub fn new(library: Library, path: &Path) -> Result<Self, String> {
        let path = path.display();
        let cupti = Self::resolve(library)
            .map_err(|missing| format!("{path} lacks {missing}, so it is not CUPTI 12 or 13"))?;
        let mut version = 0;
        cupti.check("tell its version", (cupti.get_version)(&mut version))?;
        if !API_VERSIONS.iter().any(|known| known.contains(&version)) {
            return Err(format!("{path} has API version {version}, so it is not CUPTI 12 or 13"));
        }
        Ok(cupti)
    }

    pub fn check(&self, action: &str, result: u32) -> Result<(), String> {
        match result {
            CUPTI_SUCCESS => Ok(()),
            _ => Err(format!("CUPTI could not {action}: {}", self.describe(result))),
        }
    }

    pub fn describe(&self, result: u32) -> String {
        text(|name| (self.get_result_string)(result, name))
            .map_or_else(|| format!("error {result}"), Into::into)
    }

    pub fn callback_name(&self, domain: u32, id: u32) -> Option<&'static str> {
        text(|name| (self.get_callback_name)(domain, id, name))
    }
}

fn text(ask: impl FnOnce(&mut *const c_char) -> u32) -> Option<&'static str> {
    let mut text = ptr::null();
    if ask(&mut text) != CUPTI_SUCCESS || text.is_null() {
        return None;
    }
    // SAFETY: it is a constant of CUPTI's, and CUPTI stays loaded.
    unsafe { CStr::from_ptr(text) }.to_str().ok()
}
