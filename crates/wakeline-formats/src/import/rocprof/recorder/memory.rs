//! The memory in use on each device, from allocations and frees.

use super::{Number, Recorder};
use crate::import::Result;
use wakeline_trace::tables::GPU_MEMORY;

impl Recorder<'_> {
    /// A free names only an address.
    pub(super) fn add_up_memory(&mut self) -> Result<()> {
        let scratch = self.scratch.clone();
        scratch.each(
            "select * from memory order by process, time, is_free desc",
            |(process, time, address, device, bytes, is_free): (Number, i64, i64, Number, Option<f64>, bool)| {
                let key = (process, address);
                let freed: Option<(Number, Option<f64>)> = scratch
                    .find("delete from blocks where process = ? and address = ? returning device, -bytes", key)?;
                if !is_free {
                    scratch.change("insert into blocks values (?, ?, ?, ?)", (process, address, device, bytes))?;
                }
                for (device, bytes) in freed.into_iter().chain((!is_free).then_some((device, bytes))) {
                    let total = scratch.find(
                        "insert into totals values (?, ?, ?) on conflict do update set bytes = bytes + excluded.bytes
                         returning bytes",
                        (process, device, bytes.unwrap_or(0.0)),
                    )?;
                    let image = self.images[&process].clone();
                    self.level(&image, device, time, GPU_MEMORY, total.map(|(total,)| total))?;
                }
                Ok(())
            },
        )
    }
}
