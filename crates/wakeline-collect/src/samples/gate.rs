//! Following the gate from the sampler's thread.

use crate::clock::monotonic_ns;
use crate::control::Clock;
use crate::spool::SpoolFile;

/// By then a program that has not looked at the gate never will.
const BEGIN_WITHIN_NS: u64 = 100_000_000;

pub struct GateReader {
    spool: SpoolFile,
    pub was_open: bool,
    moves_read: u64,
    /// Zero before the first reading.
    read_at: u64,
    begin_by: u64,
    next_edge: Option<u64>,
}

impl GateReader {
    /// Before the job starts, so that its first moments are judged as the gate then was.
    pub fn new(spool: SpoolFile) -> Self {
        let was_open = spool.header().is_some_and(|header| header.gate.is_open(&Clock));
        Self {
            spool,
            was_open,
            moves_read: 0,
            read_at: 0,
            begin_by: monotonic_ns() + BEGIN_WITHIN_NS,
            next_edge: None,
        }
    }
}

impl wakeline_sample::Gate for GateReader {
    fn read(&mut self, moved: &mut dyn FnMut(u64, bool)) -> u64 {
        let before = std::mem::replace(&mut self.read_at, monotonic_ns());
        if before == 0 {
            moved(0, self.was_open);
        }
        let Some(header) = self.spool.header() else { return 0 };
        if !header.gate.has_begun() && self.read_at > self.begin_by {
            self.begin_by = u64::MAX;
            self.spool.with_header(|header| header.gate.is_open(&Clock));
        }
        let new = header.journal.count().saturating_sub(self.moves_read);
        let mut found = 0;
        for (time, is_open) in header.journal.moves(self.moves_read) {
            moved(time.clamp(before, self.read_at), is_open);
            found += 1;
        }
        self.moves_read = header.journal.count();
        // The schedule and the deaths of holders are in no journal. This moves only our copy.
        let edge = self.next_edge.filter(|edge| found == 0 && (before..self.read_at).contains(edge));
        moved(edge.unwrap_or(self.read_at), header.gate.is_open(&Clock));
        self.next_edge = header.gate.next_edge();
        new.saturating_sub(found)
    }
}
