//! A track for each lane.

use super::packets::{Packets, Slice};
use crate::Result;
use crate::lanes::{Nesting, Placing};

pub struct Lanes {
    /// The parent and name of further lanes.
    parent: Option<u64>,
    name: String,
    tracks: Vec<u64>,
    nesting: Nesting,
}

impl Lanes {
    pub fn on_thread(track: u64) -> Self {
        Self { tracks: vec![track], ..Self::named(Some(track), "overlapping".into()) }
    }

    /// Perfetto shows sibling tracks of one name as one.
    pub fn named(parent: Option<u64>, name: String) -> Self {
        Self { parent, name, tracks: Vec::new(), nesting: Nesting::default() }
    }

    /// Slices must come by start, longest first.
    pub fn write(&mut self, packets: &mut Packets, slice: &Slice, placing: Placing) -> Result<()> {
        let lane = self.nesting.place(slice.start_ns, slice.start_ns.saturating_add(slice.dur_ns), placing);
        while self.tracks.len() <= lane {
            self.tracks.push(packets.named_track(self.parent, self.name.clone())?);
        }
        packets.slice(self.tracks[lane], slice)
    }
}
