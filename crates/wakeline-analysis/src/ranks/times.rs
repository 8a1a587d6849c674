//! How long a rank was at each activity, however many of its threads were.

use super::sorter::{Item, Sorter};
use crate::ordered::Union;
use wakeline_trace::{Error, Result};

#[derive(Clone, Copy)]
pub(super) enum Activity {
    Mpi,
    Io,
    Gpu,
}

#[derive(Default)]
pub(super) struct Times {
    sorter: Sorter,
    /// A folded row has its calls' time but not their places, so it can only be added.
    folded_ns: Vec<[i64; 3]>,
}

impl Times {
    pub fn add(
        &mut self,
        rank: usize,
        activity: Activity,
        start: i64,
        dur_ns: i64,
        count: i64,
    ) -> Result<()> {
        if count > 1 {
            self.folded_ns.resize(self.folded_ns.len().max(rank + 1), [0; 3]);
            let sum = &mut self.folded_ns[rank][activity as usize];
            *sum = sum.saturating_add(dur_ns);
            return Ok(());
        }
        self.sorter.add(rank, (start, (dur_ns as u64) << 2 | activity as u64)).map_err(Error::Temporary)
    }

    /// The time in MPI, in I/O while not in MPI, and with work on a GPU.
    pub fn take(&mut self, rank: usize) -> Result<[i64; 3]> {
        let [mut mpi, mut mpi_or_io, mut gpu] = [Union::EMPTY; 3];
        let visit = |(start, packed): Item| {
            let end = start.saturating_add((packed >> 2) as i64);
            if packed & 3 == Activity::Gpu as u64 {
                return gpu.add(start, end);
            }
            if packed & 3 == Activity::Mpi as u64 {
                mpi.add(start, end);
            }
            mpi_or_io.add(start, end);
        };
        self.sorter.drain(rank, visit).map_err(Error::Temporary)?;
        let unions = [mpi.time_ns, mpi_or_io.time_ns - mpi.time_ns, gpu.time_ns];
        let folded = self.folded_ns.get(rank).copied().unwrap_or_default();
        Ok([0, 1, 2].map(|activity| unions[activity].saturating_add(folded[activity])))
    }
}
