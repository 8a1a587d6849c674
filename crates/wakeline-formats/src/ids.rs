//! Viewers have one space of pids and tids, where a job has one for each host and pid namespace.

use foldhash::{HashMap, HashSet};
use std::hash::Hash;

/// No Linux pid reaches this.
pub const FIRST_SPARE: i32 = 1 << 22;

pub struct Ids<Process> {
    given: HashMap<(Process, i64), i32>,
    taken: HashSet<i32>,
    spares: i32,
}

impl<Process> Default for Ids<Process> {
    fn default() -> Self {
        Self { given: HashMap::default(), taken: HashSet::default(), spares: 0 }
    }
}

impl<Process: Copy + Eq + Hash> Ids<Process> {
    /// The real pid or tid, unless another process has used it.
    pub fn of(&mut self, process: Process, real: i64) -> i32 {
        if let Some(&id) = self.given.get(&(process, real)) {
            return id;
        }
        let id = match i32::try_from(real) {
            Ok(id @ 1..FIRST_SPARE) if self.taken.insert(id) => id,
            _ => self.spare(),
        };
        self.given.insert((process, real), id);
        id
    }

    pub fn spare(&mut self) -> i32 {
        self.spares += 1;
        FIRST_SPARE + self.spares - 1
    }

    pub fn reserve(&mut self, id: i32) {
        self.taken.insert(id);
    }
}
