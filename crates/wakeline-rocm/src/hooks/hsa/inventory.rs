//! What HSA's handles stand for: devices, their pools of memory, and kernels.

use super::flight;
use super::table::hsa;
use crate::hooks::abi::*;
use crate::hooks::agents;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use wakeline_gpu::memory::{self, Block};

/// What HSA's end frees. HIP's memory has a context for each device, from 2^32 on.
const CONTEXT: u64 = 1;

/// The device of each.
static POOLS: Mutex<BTreeMap<u64, i64>> = Mutex::new(BTreeMap::new());
/// By the address of their descriptors.
static KERNELS: Mutex<BTreeMap<u64, Arc<[u8]>>> = Mutex::new(BTreeMap::new());

/// `None` unless it is a GPU.
pub fn device_of(agent: u64) -> Option<i64> {
    let (mut kind, mut node) = (u32::MAX, u32::MAX);
    // SAFETY: both attributes have 32 bits, and HSA checks the handle.
    unsafe {
        hsa!(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &raw mut kind));
        hsa!(hsa_agent_get_info(agent, HSA_AMD_AGENT_INFO_DRIVER_NODE_ID, &raw mut node));
    }
    (kind == HSA_DEVICE_TYPE_GPU).then(|| agents::number_of_node(node.into()))
}

pub fn learn_pools() {
    extern "C" fn on_pool(pool: u64, device: i64) -> u32 {
        crate::lock(&POOLS).insert(pool, device);
        0
    }
    extern "C" fn on_agent(agent: u64, _: usize) -> u32 {
        if let Some(device) = device_of(agent) {
            // SAFETY: the callback has the type that HSA expects.
            unsafe { hsa!(hsa_amd_agent_iterate_memory_pools(agent, on_pool as *const (), device)) };
        }
        0
    }
    // SAFETY: as above.
    unsafe { hsa!(hsa_iterate_agents(on_agent as *const (), 0)) };
}

/// A region has the same handle as its pool.
pub fn allocated(pool: u64, address: u64, bytes: u64) {
    let Some(device) = crate::lock(&POOLS).get(&pool).copied() else { return };
    memory::lock().allocated(address, Block { device, context: CONTEXT, bytes });
    flight::watch();
}

pub fn learn_kernels(executable: u64) {
    extern "C" fn on_symbol(_: u64, symbol: u64, _: usize) -> u32 {
        let (mut kind, mut length, mut descriptor) = (u32::MAX, 0_u32, 0_u64);
        // SAFETY: each place below has the size of its attribute.
        let ask =
            |what: u32, place: *mut u8| unsafe { hsa!(hsa_executable_symbol_get_info(symbol, what, place)) };
        ask(HSA_EXECUTABLE_SYMBOL_INFO_TYPE, (&raw mut kind).cast());
        if kind == HSA_SYMBOL_KIND_KERNEL {
            ask(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, (&raw mut descriptor).cast());
            ask(HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH, (&raw mut length).cast());
            // In case a version ends it with a zero.
            let mut name = vec![0; length as usize + 1];
            ask(HSA_EXECUTABLE_SYMBOL_INFO_NAME, name.as_mut_ptr());
            crate::lock(&KERNELS).insert(descriptor, name[..length as usize].into());
        }
        0
    }
    // SAFETY: the callback has the type that HSA expects.
    unsafe { hsa!(hsa_executable_iterate_symbols(executable, on_symbol as *const (), 0)) };
}

pub fn name_of(descriptor: u64) -> Option<Arc<[u8]>> {
    crate::lock(&KERNELS).get(&descriptor).cloned()
}

pub fn forget() {
    crate::lock(&POOLS).clear();
    crate::lock(&KERNELS).clear();
    memory::lock().context_ends(CONTEXT);
}
