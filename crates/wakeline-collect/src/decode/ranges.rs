//! Regions that may begin and end on different threads, whose chunks are read in any order.

use super::thread::OpenRegion;
use crate::clock::EpochNs;
use crate::output::Rows;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wakeline_trace::tables::Origin;

/// Past this, the ranges that a process has open are written as unfinished.
const MAX_OPEN_RANGES: usize = 1 << 16;

#[derive(Default, Serialize, Deserialize)]
pub struct Ranges {
    begun: HashMap<u64, OpenRegion>,
    ended: HashMap<u64, EpochNs>,
}

impl Ranges {
    pub fn begin(&mut self, id: u64, region: OpenRegion, rows: &mut Rows, origin: &Origin) {
        if let Some(end) = self.ended.remove(&id) {
            return region.push(rows, origin, end, true);
        }
        if self.begun.len() == MAX_OPEN_RANGES {
            self.begun.drain().for_each(|(_, open)| open.push(rows, origin, region.start, false));
        }
        self.begun.insert(id, region);
    }

    pub fn end(&mut self, id: u64, at: EpochNs, rows: &mut Rows, origin: &Origin) {
        if let Some(region) = self.begun.remove(&id) {
            return region.push(rows, origin, at, true);
        }
        if self.ended.len() == MAX_OPEN_RANGES {
            self.ended.clear();
        }
        self.ended.insert(id, at);
    }

    pub fn push_rows(&self, rows: &mut Rows, origin: &Origin, end: EpochNs) {
        self.begun.values().for_each(|range| range.push(rows, origin, end, false));
    }
}
