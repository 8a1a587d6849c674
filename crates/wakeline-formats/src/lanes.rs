//! In Perfetto, Chrome's JSON and OTF2, the spans of one track must nest. Those that do not go to
//! a lane beside it.

/// Perfetto drops slices that lie much deeper.
const DEEPEST: usize = 200;

/// Where a span goes within its process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Track {
    Thread(i64),
    /// The locks that a thread holds.
    Locks(i64),
    Stream {
        device: Option<i64>,
        stream: Option<i64>,
    },
    NoThread,
}

impl Track {
    pub fn tid(self) -> Option<i64> {
        if let Self::Thread(tid) | Self::Locks(tid) = self { Some(tid) } else { None }
    }

    pub fn name(self) -> String {
        match self {
            Self::Thread(tid) => format!("thread {tid}"),
            Self::Locks(tid) => format!("locks held by thread {tid}"),
            Self::Stream { device, stream } => {
                let [device, stream] = [device, stream].map(|id| id.map_or("?".into(), |id| id.to_string()));
                format!("GPU {device} stream {stream}")
            }
            Self::NoThread => "no thread".into(),
        }
    }

    pub fn lane_name(self, lane: usize) -> String {
        if lane == 0 { self.name() } else { format!("{}, overlapping {lane}", self.name()) }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Placing {
    /// Inside whatever contains it.
    Nested,
    /// Off the first lane, where it would push aside the calls that straddle its end.
    Aside,
    /// Never inside another, since two kernels that overlap are not parent and child.
    Flat,
}

/// For each lane of a track, the ends of its open spans, outermost first.
#[derive(Default)]
pub struct Nesting(Vec<Vec<i64>>);

impl Nesting {
    /// The number of the span's lane. Spans must come by start, longest first.
    pub fn place(&mut self, start_ns: i64, end_ns: i64, placing: Placing) -> usize {
        let deepest = if placing == Placing::Flat { 1 } else { DEEPEST };
        let mut lane = usize::from(placing == Placing::Aside);
        loop {
            self.0.resize_with(self.0.len().max(lane + 1), Vec::new);
            let open = &mut self.0[lane];
            while open.pop_if(|open_end| *open_end <= start_ns).is_some() {}
            if open.len() < deepest && open.last().is_none_or(|&open_end| end_ns <= open_end) {
                open.push(end_ns);
                return lane;
            }
            lane += 1;
        }
    }
}
