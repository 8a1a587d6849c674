//! Keeps the total of what this process has allocated on each device.

use crate::spool;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};
use wakeline_spool::Channel;
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::GpuMemory;

#[derive(Clone, Copy)]
pub struct Block {
    pub device: i64,
    /// What frees it by ending.
    pub context: u64,
    pub bytes: u64,
}

#[derive(Default)]
struct Total {
    bytes: u64,
    recorded: Option<u64>,
}

pub struct Memory {
    blocks: BTreeMap<u64, Block>,
    by_device: BTreeMap<i64, Total>,
}

pub fn lock() -> MutexGuard<'static, Memory> {
    static MEMORY: Mutex<Memory> = Mutex::new(Memory { blocks: BTreeMap::new(), by_device: BTreeMap::new() });
    crate::lock(&MEMORY)
}

impl Memory {
    pub fn allocated(&mut self, address: u64, block: Block) {
        self.remove(address);
        self.blocks.insert(address, block);
        self.by_device.entry(block.device).or_default().bytes += block.bytes;
        self.record_changes();
    }

    /// Gives the bytes of the blocks that start in that range, if there are any.
    pub fn freed(&mut self, addresses: Range<u64>) -> Option<u64> {
        let starts: Vec<u64> = self.blocks.range(addresses).map(|(start, _)| *start).collect();
        let bytes = starts.into_iter().filter_map(|start| self.remove(start)).reduce(u64::wrapping_add);
        self.record_changes();
        bytes
    }

    pub fn context_ends(&mut self, context: u64) {
        let owned = self.blocks.iter().filter(|(_, block)| block.context == context);
        for start in owned.map(|(start, _)| *start).collect::<Vec<_>>() {
            self.remove(start);
        }
        self.record_changes();
    }

    fn remove(&mut self, address: u64) -> Option<u64> {
        let block = self.blocks.remove(&address)?;
        self.by_device.get_mut(&block.device)?.bytes -= block.bytes;
        Some(block.bytes)
    }

    /// Also to be called now and then, for what changed while the gate was shut.
    pub fn record_changes(&mut self) {
        let Some(recorder) = spool::recording(Channel::Gpu) else { return };
        for (&device, total) in &mut self.by_device {
            if total.recorded.replace(total.bytes) != Some(total.bytes) {
                let level = GpuMemory { device, bytes: total.bytes as i64, at: (recorder.now)() };
                recorder.append(&level, b"", Loss::Event);
            }
        }
    }
}
