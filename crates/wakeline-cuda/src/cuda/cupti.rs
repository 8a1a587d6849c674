//! The CUPTI functions that tracing needs.

use std::ffi::{c_char, c_void};
use std::ops::Deref;

pub type Subscriber = usize;
type OnCallback = unsafe extern "C" fn(user_data: usize, domain: u32, id: u32, details: *const c_void);
type LendBuffer = unsafe extern "C" fn(buffer: *mut *mut u8, bytes: *mut usize, max_records: *mut usize);
type TakeBuffer =
    unsafe extern "C" fn(context: usize, stream: u32, buffer: *mut u8, bytes: usize, filled: usize);

wakeline_gpu::functions! {
    pub struct Tracing {
        safe get_callback_name = cuptiGetCallbackName(u32, u32, &mut *const c_char);
        unsafe get_device_id = cuptiGetDeviceId(usize, &mut u32);
        unsafe get_context_id = cuptiGetContextId(usize, &mut u32);
        unsafe get_stream_id = cuptiGetStreamIdEx(usize, usize, u8, &mut u32);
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
}

pub struct Cupti {
    pub base: wakeline_nvidia::Cupti,
    tracing: Tracing,
}

impl Deref for Cupti {
    type Target = Tracing;

    fn deref(&self) -> &Tracing {
        &self.tracing
    }
}

impl Cupti {
    pub fn find() -> Result<Self, String> {
        let base = wakeline_nvidia::locate::cupti()?;
        let tracing = Tracing::resolve(base.library).map_err(|missing| {
            format!("{} lacks {missing}, so it is not CUPTI 12 or 13", base.path.display())
        })?;
        Ok(Self { base, tracing })
    }

    pub fn callback_name(&self, domain: u32, id: u32) -> Option<&'static str> {
        wakeline_nvidia::text(|name| (self.get_callback_name)(domain, id, name))
    }
}
