//! Puts stubs into HSA's tables, and calls what was there.
//!
//! All of these functions take at most ten integers or pointers and give at most one, so one type serves for all.

use super::calls::{self, Api};
use super::names;
use crate::hooks::abi::*;
use std::mem::transmute;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use wakeline_arch::{REGISTER_ARGUMENTS, TABLE_STUB_BYTES, table_stubs_code};

const MAX_SLOTS: usize = 256;
const VERSION_BYTES: usize = size_of::<[u32; 4]>();
/// The last of AMD's table that we call ourselves.
const LAST_NEEDED: &str = "hsa_amd_queue_intercept_register";

/// The upper half of one that has 32 bits is arbitrary, as are those past the last.
pub type Arguments = [u64; 10];

/// The stack as a stub leaves it.
#[repr(C)]
struct Frame {
    from_registers: [u64; REGISTER_ARGUMENTS],
    frame_pointer: usize,
    return_address: usize,
    from_stack: [u64; 10 - REGISTER_ARGUMENTS],
}

/// By slot: the core table's, and then AMD's.
static APIS: LazyLock<Vec<Api>> = LazyLock::new(|| {
    let core = names::CORE.split(' ').map(|name| format!("hsa_{name}"));
    let amd = names::AMD.split(' ').map(|name| format!("hsa_amd_{name}"));
    core.chain(amd).map(|name| Api::named(name.leak())).take(MAX_SLOTS).collect()
});
static ORIGINALS: [AtomicUsize; MAX_SLOTS] = [const { AtomicUsize::new(0) }; MAX_SLOTS];

/// Calls one of HSA's functions behind the stubs, with the arguments that its header asks for.
macro_rules! hsa {
    ($name:ident($($argument:expr),*)) => {{
        static SLOT: std::sync::LazyLock<usize> =
            std::sync::LazyLock::new(|| $crate::hooks::hsa::table::slot_of(stringify!($name)));
        $crate::hooks::hsa::table::call(*SLOT, &[$($argument as u64),*])
    }};
}
pub(super) use hsa;

/// Whether a function that gives a status has succeeded.
pub fn is_success(result: u64) -> bool {
    result as u32 == 0
}

pub fn slot_of(name: &str) -> usize {
    APIS.iter().position(|api| api.name() == name).unwrap_or(MAX_SLOTS)
}

/// The arguments must suit the function, and HSA must have been patched.
pub unsafe fn call(slot: usize, arguments: &[u64]) -> u64 {
    type Any = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;
    let address = ORIGINALS.get(slot).map_or(0, |original| original.load(Ordering::Acquire));
    let [a, b, c, d, e, f, g, h, i, j] = std::array::from_fn(|place| *arguments.get(place).unwrap_or(&0));
    // SAFETY: the caller's promise, and a function ignores arguments past its own.
    unsafe {
        transmute::<usize, Option<Any>>(address).map_or(u64::MAX, |any| any(a, b, c, d, e, f, g, h, i, j))
    }
}

/// `root` must be HSA's. Entries past the end of either its lists or ours are left alone.
pub unsafe fn patch(root: &HsaApiTable) -> Result<(), String> {
    let in_core = names::CORE.split(' ').count();
    let tables = [
        (root.core_.cast::<u32>(), HSA_CORE_API_TABLE_MAJOR_VERSION, 0..in_core, in_core),
        (
            root.amd_ext_.cast(),
            HSA_AMD_EXT_API_TABLE_MAJOR_VERSION,
            in_core..APIS.len(),
            slot_of(LAST_NEEDED) + 1,
        ),
    ];
    let mut entries = Vec::new();
    for (table, known_major, slots, needed_end) in tables {
        // SAFETY: a table starts with its major version and its size.
        let [major, bytes] = unsafe { table.cast::<[u32; 2]>().read() };
        let length = (bytes as usize).saturating_sub(VERSION_BYTES) / size_of::<usize>();
        if major != known_major || slots.start + length < needed_end {
            return Err(format!(
                "A table of HSA's has version {major} and {length} functions, unlike ROCm 6 or 7"
            ));
        }
        let first = table.wrapping_byte_add(VERSION_BYTES).cast::<usize>();
        entries.extend(slots.zip((0..length).map(|place| first.wrapping_add(place))));
    }
    for (slot, entry) in entries {
        // SAFETY: it lies within the table.
        let entry = unsafe { AtomicUsize::from_ptr(entry) };
        let (found, stub) =
            (entry.load(Ordering::Relaxed), stubs as *const () as usize + slot * TABLE_STUB_BYTES);
        if found != stub && found != 0 {
            ORIGINALS[slot].store(found, Ordering::Release);
            if APIS[slot].is_followed() {
                entry.store(stub, Ordering::Release);
            }
        }
    }
    Ok(())
}

/// One for each slot. Only assembly can learn the return address, which tells HIP's calls from the program's.
#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    table_stubs_code!(slots = const MAX_SLOTS, on_call = sym on_call)
}

unsafe extern "C" fn on_call(slot: usize, frame: *const Frame) -> u64 {
    // SAFETY: the stub's frame, and some words of its caller's stack.
    let Frame { from_registers, return_address, from_stack, .. } = unsafe { frame.read() };
    let arguments = std::array::from_fn(|place| match place.checked_sub(REGISTER_ARGUMENTS) {
        None => from_registers[place],
        Some(place) => from_stack[place],
    });
    // SAFETY: these are the arguments of a call to that slot.
    unsafe { calls::follow(&APIS[slot], slot, arguments, return_address) }
}
