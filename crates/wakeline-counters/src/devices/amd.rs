//! AMD's GPUs, and why any cannot be used.

use super::Device;
use crate::amd::{self, Gpu};
use std::fs::File;

const DRIVER: &str = "/dev/kfd";

pub fn gpus() -> Vec<Device> {
    let device = |(index, gpu): (u32, Gpu)| {
        let driver = File::options().read(true).write(true).open(DRIVER);
        let refusal = driver.err().map(|error| (DRIVER.into(), error)).or(gpu.refusal);
        Device {
            kind: "gpu",
            index,
            vendor: Some("AMD".into()),
            name: gpu.architecture,
            cpus: None,
            memory_bytes: gpu.memory_bytes,
            problem: refusal.map(|(file, error)| {
                format!("cannot open {file}: {error}; join its group, or pass it into the container")
            }),
        }
    };
    (0..).zip(amd::gpus()).map(device).collect()
}
