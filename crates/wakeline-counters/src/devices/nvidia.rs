//! NVIDIA's GPUs, as NVML numbers them.

use super::{Device, field, read};
use std::path::Path;
use wakeline_nvidia::nvml::Nvml;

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
    let nvml = Nvml::start()?;
    let describe = |number| nvml.card(number).and_then(|card| Some((card.name()?, card.memory_bytes())));
    Some((0..nvml.count()?).map(describe).collect())
}

/// The first CUPTI that loads without a job's own libraries to go by.
pub fn cupti() -> Option<String> {
    wakeline_nvidia::locate::cupti_beside_job().ok().map(|cupti| cupti.path.display().to_string())
}
