//! NVIDIA's GPUs, as NVML numbers them.

use super::{Device, field, read};
use crate::loaded::Library;
use std::ffi::{CStr, c_void};
use std::path::Path;

type Handle = *mut c_void;

pub fn gpus(root: &Path) -> Vec<Device> {
    let gpu = |index, name, memory_bytes, problem| Device {
        kind: "gpu",
        index,
        vendor: Some("NVIDIA".into()),
        name,
        cpus: None,
        memory_bytes,
        problem,
    };
    if let Some(found) = ask_nvml() {
        let refusal = || "NVML may not use it; ask the scheduler or the container for a GPU".into();
        let listed = (0..).zip(found).map(|(index, found)| match found {
            Some((name, bytes)) => gpu(index, Some(name), bytes, None),
            None => gpu(index, None, None, Some(refusal())),
        });
        return listed.collect();
    }
    let folders = std::fs::read_dir(root.join("proc/driver/nvidia/gpus")).into_iter().flatten().flatten();
    let mut folders: Vec<_> = folders.map(|entry| entry.path()).collect();
    folders.sort();
    let unusable = |(index, folder): (u32, std::path::PathBuf)| {
        let name = read(folder.join("information")).and_then(|about| field(&about, "Model").map(Into::into));
        gpu(
            index,
            name,
            None,
            Some("libnvidia-ml.so.1 is missing or does not start; check `nvidia-smi`".into()),
        )
    };
    (0..).zip(folders).map(unusable).collect()
}

/// A GPU's name and memory, if it may be used.
type Found = Option<(String, Option<u64>)>;

fn ask_nvml() -> Option<Vec<Found>> {
    let library = Library::open(c"libnvidia-ml.so.1")?;
    // SAFETY: these are the functions' types in nvml.h. A `nvmlMemory_t` is three words, the total first.
    unsafe {
        let start: extern "C" fn() -> i32 = library.function(c"nvmlInit_v2")?;
        let count: extern "C" fn(&mut u32) -> i32 = library.function(c"nvmlDeviceGetCount_v2")?;
        let find: extern "C" fn(u32, &mut Handle) -> i32 =
            library.function(c"nvmlDeviceGetHandleByIndex_v2")?;
        let name_of: extern "C" fn(Handle, &mut [u8; 96], u32) -> i32 =
            library.function(c"nvmlDeviceGetName")?;
        let memory_of: extern "C" fn(Handle, &mut [u64; 3]) -> i32 =
            library.function(c"nvmlDeviceGetMemoryInfo")?;
        let mut devices = 0;
        (start() == 0 && count(&mut devices) == 0).then_some(())?;
        let describe = |index| {
            let (mut handle, mut name, mut memory) = (std::ptr::null_mut(), [0; 96], [0; 3]);
            (find(index, &mut handle) == 0 && name_of(handle, &mut name, 96) == 0).then_some(())?;
            let name = CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into();
            Some((name, (memory_of(handle, &mut memory) == 0).then_some(memory[0])))
        };
        Some((0..devices).map(describe).collect())
    }
}

/// The first CUPTI that loads without a job's own libraries to go by.
pub fn cupti() -> Option<String> {
    wakeline_nvidia::locate::cupti_beside_job().ok().map(|cupti| cupti.path.display().to_string())
}
