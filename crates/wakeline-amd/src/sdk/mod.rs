//! rocprofiler-sdk 1.x: finding it, and what every client asks of it.
//!
//! Contexts, buffers and services can be made only within the `initialize` of a client.

pub mod abi;
mod agents;
mod find;
pub mod services_abi;

pub use agents::Agent;
pub use find::{Absence, Version};

use abi::*;
use std::ffi::{CStr, c_char, c_void};
use std::path::PathBuf;
use std::{ptr, slice};
use wakeline_gpu::loader::Library;

/// The variables that tell rocprofiler-register which SDK to load, and to do so without a tool.
pub const NAMED_SDK: &str = "ROCPROFILER_REGISTER_LIBRARY";
pub const FORCE_LOAD: &str = "ROCPROFILER_REGISTER_FORCE_LOAD";

wakeline_gpu::functions! {
    pub struct Functions {
        safe force_configure = rocprofiler_force_configure(Configure);
        unsafe query_agents = rocprofiler_query_available_agents(u32, agents::OnAgents, usize, &mut Vec<Agent>);
        safe create_context = rocprofiler_create_context(&mut u64);
        safe start_context = rocprofiler_start_context(u64);
        safe stop_context = rocprofiler_stop_context(u64);
        safe create_buffer = rocprofiler_create_buffer(u64, usize, usize, u32, OnRecords, usize, &mut u64);
        safe flush_buffer = rocprofiler_flush_buffer(u64);
        unsafe trace_to_buffer = rocprofiler_configure_buffer_tracing_service(u64, u32, *const u32, usize, u64);
        unsafe trace_by_callback = rocprofiler_configure_callback_tracing_service(u64, u32, *const u32, usize, OnEvent, usize);
        unsafe answer_correlations = rocprofiler_configure_external_correlation_id_request_service(u64, *const u32, usize, OnCorrelationRequest, usize);
        safe iterate_operations = rocprofiler_iterate_callback_tracing_kind_operations(u32, extern "C" fn(u32, u32, &mut Vec<u32>) -> i32, &mut Vec<u32>);
        safe name_operation = rocprofiler_query_callback_tracing_kind_operation_name(u32, u32, &mut *const c_char, &mut u64);
    }
}

pub struct Sdk {
    /// For the functions of other services.
    pub library: Library,
    pub path: PathBuf,
    pub version: Version,
    pub functions: Functions,
}

impl Sdk {
    /// `action` completes "rocprofiler-sdk could not".
    pub fn check(&self, status: u32, action: &str) -> Result<(), String> {
        if status == ROCPROFILER_STATUS_SUCCESS {
            return Ok(());
        }
        // SAFETY: that is the function's type, and it gives a constant or null.
        let text = unsafe {
            let describe: Option<extern "C" fn(u32) -> *const c_char> =
                self.library.function("rocprofiler_get_status_string");
            describe.and_then(|describe| text(describe(status)))
        };
        let text = text.map_or_else(|| format!("status {status}"), |text| text.to_string_lossy().into());
        Err(format!("rocprofiler-sdk could not {action}: {text}"))
    }

    pub fn create_context(&self) -> Result<u64, String> {
        let mut context = 0;
        self.check((self.functions.create_context)(&mut context), "make a context").map(|()| context)
    }

    pub fn start(&self, context: u64) -> Result<(), String> {
        self.check((self.functions.start_context)(context), "start a context")
    }

    /// It drops nothing, and is handed to `on_records`, on a thread of the SDK's, when flushed or half full.
    pub fn create_buffer(
        &self,
        context: u64,
        bytes: usize,
        on_records: OnRecords,
        data: usize,
    ) -> Result<u64, String> {
        let (mut buffer, policy) = (0, ROCPROFILER_BUFFER_POLICY_LOSSLESS);
        let status =
            (self.functions.create_buffer)(context, bytes, bytes / 2, policy, on_records, data, &mut buffer);
        self.check(status, "make a buffer").map(|()| buffer)
    }

    /// Returns once the records have been handed over, unless that was under way already.
    pub fn flush(&self, buffer: u64) -> Result<(), String> {
        match (self.functions.flush_buffer)(buffer) {
            ROCPROFILER_STATUS_ERROR_BUFFER_BUSY => Ok(()),
            status => self.check(status, "flush a buffer"),
        }
    }

    pub fn trace_to_buffer(&self, context: u64, kind: u32, buffer: u64, what: &str) -> Result<(), String> {
        // SAFETY: no list means every operation.
        let status = unsafe { (self.functions.trace_to_buffer)(context, kind, ptr::null(), 0, buffer) };
        self.check(status, &format!("trace {what}"))
    }

    /// No operations means all of them.
    pub fn trace_by_callback(
        &self,
        context: u64,
        kind: u32,
        operations: &[u32],
        on_event: OnEvent,
        what: &str,
    ) -> Result<(), String> {
        let list = if operations.is_empty() { ptr::null() } else { operations.as_ptr() };
        // SAFETY: the list comes with its length.
        let status =
            unsafe { (self.functions.trace_by_callback)(context, kind, list, operations.len(), on_event, 0) };
        self.check(status, &format!("trace {what}"))
    }

    /// The ids and names of one kind of callback's operations.
    pub fn operations(&self, kind: u32) -> Result<Vec<(u32, &'static str)>, String> {
        extern "C" fn add(_: u32, operation: u32, all: &mut Vec<u32>) -> i32 {
            all.push(operation);
            0
        }
        let mut all = Vec::new();
        self.check((self.functions.iterate_operations)(kind, add, &mut all), "list functions")?;
        let named = all.into_iter().filter_map(|operation| {
            let mut name = ptr::null();
            (self.functions.name_operation)(kind, operation, &mut name, &mut 0);
            // SAFETY: it is a constant of a library that stays loaded, or still null.
            Some((operation, unsafe { text(name) }?.to_str().ok()?))
        });
        Ok(named.collect())
    }
}

/// # Safety
/// It is null, or a C string that lasts.
pub unsafe fn text<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// # Safety
/// The SDK has passed these to a callback that is still running.
pub unsafe fn list<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if first.is_null() { &[] } else { unsafe { slice::from_raw_parts(first, count) } }
}

/// `None` if it is shorter than a `T`.
///
/// # Safety
/// It is null, or some version of a `T`, which begins with its size.
pub unsafe fn payload<'a, T>(payload: *const c_void) -> Option<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { (*payload.cast::<usize>().as_ref()? >= size_of::<T>()).then(|| &*payload.cast()) }
}
