//! NVTX ranges, marks and names.
//!
//! Nothing here takes a lock, so a child may be forked at any moment and go on marking.

mod abi;
mod entry_points;
mod event;
mod names;
mod regions;
mod shelf;

use std::ptr;

pub type GetExportTable = unsafe extern "C" fn(id: u32) -> *const abi::NvtxExportTableCallbacks;

/// Points one copy of NVTX at our functions. NVTX turns the slots that we leave alone into no-ops.
pub unsafe fn attach(get_export_table: GetExportTable) -> bool {
    // SAFETY: the table is a static of that copy.
    let Some(callbacks) = (unsafe { get_export_table(abi::NVTX_ETID_CALLBACKS).as_ref() }) else {
        return false;
    };
    if callbacks.struct_size < size_of_val(callbacks) || !regions::prepare() {
        return false;
    }
    for &(module, id, function) in entry_points::ALL {
        let (mut slots, mut count) = (ptr::null(), 0);
        // SAFETY: NVTX gives `count` slots, each null or the address of a pointer that a tool may set.
        unsafe {
            if (callbacks.GetModuleFunctionTable)(module, &mut slots, &mut count) != 0
                && id < count
                && let Some(slot) = slots.add(id as usize).read().as_mut()
            {
                *slot = function;
            }
        }
    }
    true
}
