//! Slices on one of Perfetto's tracks must nest. Those that do not go to a track beside it.

use super::packets::{Packets, Slice};
use crate::Result;

/// Perfetto drops slices that lie much deeper.
const DEEPEST: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Placing {
    /// Inside whatever contains it.
    Nested,
    /// Off the first lane, where it would push aside the calls that straddle its end.
    Aside,
    /// Never inside another, since two kernels that overlap are not parent and child.
    Flat,
}

pub struct Lanes {
    /// The parent and name of further lanes.
    parent: Option<u64>,
    name: String,
    lanes: Vec<Lane>,
}

struct Lane {
    track: u64,
    /// The ends of the open slices, outermost first.
    open: Vec<i64>,
}

impl Lanes {
    pub fn on_thread(track: u64) -> Self {
        Self {
            parent: Some(track),
            name: "overlapping".into(),
            lanes: vec![Lane { track, open: Vec::new() }],
        }
    }

    /// Perfetto shows sibling tracks of one name as one.
    pub fn named(parent: Option<u64>, name: String) -> Self {
        Self { parent, name, lanes: Vec::new() }
    }

    /// Slices must come by start, longest first.
    pub fn write(&mut self, packets: &mut Packets, slice: &Slice, placing: Placing) -> Result<()> {
        let end = slice.start_ns.saturating_add(slice.dur_ns);
        let deepest = if placing == Placing::Flat { 1 } else { DEEPEST };
        let mut number = usize::from(placing == Placing::Aside);
        loop {
            while self.lanes.len() <= number {
                let track = packets.named_track(self.parent, self.name.clone())?;
                self.lanes.push(Lane { track, open: Vec::new() });
            }
            let Lane { track, open } = &mut self.lanes[number];
            while open.pop_if(|open_end| *open_end <= slice.start_ns).is_some() {}
            if open.len() < deepest && open.last().is_none_or(|&open_end| end <= open_end) {
                open.push(end);
                return packets.slice(*track, slice);
            }
            number += 1;
        }
    }
}
