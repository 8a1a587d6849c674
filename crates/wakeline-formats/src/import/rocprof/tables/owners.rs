//! Only calls and counters have a `Process_Id`. The process of another row is found through theirs.

use foldhash::HashMap;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::path::Path;

const MOST_CLUES: usize = 500_000;
/// What rocprofv3 puts after a file's prefix.
const TABLES: [&str; 14] = [
    "kernel_trace",
    "hip_api",
    "hsa_api",
    "marker_api",
    "rccl_api",
    "rocdecode_api",
    "rocjpeg_api",
    "memory_copy",
    "memory_fill",
    "memory_allocation",
    "scratch_memory",
    "counter_collection",
    "pc_sampling",
    "agent_info",
];

/// What the files of one process share, by default its pid. `None` if the file was renamed.
pub fn prefix(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    let end = TABLES.iter().filter_map(|table| name.rfind(table)).max()?;
    Some(name[..end].trim_end_matches('_'))
}

/// A pid, and which of the processes with that pid it is: our export calls the second `PID-2`.
pub fn pid_in(prefix: Option<&str>) -> Option<(i64, u32)> {
    let (pid, repeat) = prefix?.split_once('-').unwrap_or((prefix?, "1"));
    Some((pid.parse::<u32>().ok()?.into(), repeat.parse().ok()?))
}

/// What a row has that others of its process have too.
pub struct Clues<'a> {
    pub guid: &'a str,
    pub tid: Option<i64>,
    pub prefix: Option<&'a str>,
}

#[derive(Hash)]
enum Clue<'a> {
    Guid(&'a str),
    Thread(Option<&'a str>, i64),
    Prefix(&'a str),
    Folder,
}

/// Of one folder.
#[derive(Default)]
pub struct Owners {
    /// By a clue's hash, so that a long one takes no room. `None` if several processes have it.
    pids: HashMap<u64, Option<i64>>,
    /// Whether `pids` has only what `find` made up.
    is_guesswork: bool,
}

impl Owners {
    fn keys(&self, clues: &Clues) -> [Option<u64>; 4] {
        let guid = (!clues.guid.is_empty()).then_some(Clue::Guid(clues.guid));
        let thread = clues.tid.map(|tid| Clue::Thread(clues.prefix, tid));
        [guid, thread, clues.prefix.map(Clue::Prefix), Some(Clue::Folder)]
            .map(|clue| clue.map(|clue| self.pids.hasher().hash_one(clue)))
    }

    pub fn learn(&mut self, clues: &Clues, pid: i64) {
        let renamed = Clues { prefix: None, ..*clues };
        for key in self.keys(clues).into_iter().chain([self.keys(&renamed)[1]]).flatten() {
            let has_room = self.pids.len() < MOST_CLUES;
            match self.pids.entry(key) {
                Entry::Occupied(mut known) if *known.get() != Some(pid) => *known.get_mut() = None,
                Entry::Vacant(unknown) if has_room => *unknown.insert(None) = Some(pid),
                _ => {}
            }
        }
    }

    pub fn find(&self, clues: &Clues) -> Option<i64> {
        let [guid, thread, prefix, folder] = self.keys(clues).map(|key| *self.pids.get(&key?)?);
        let any_thread =
            self.keys(&Clues { prefix: None, ..*clues })[1].and_then(|key| *self.pids.get(&key)?);
        if !clues.guid.is_empty() {
            return guid.or(thread);
        }
        // Two renamed files with threads of their own may be of two processes.
        let has_no_prefix = clues.prefix.is_none_or(str::is_empty);
        let folder = folder.filter(|_| clues.tid.is_none() || (has_no_prefix && !self.is_guesswork));
        thread.or(prefix).or(pid_in(clues.prefix).map(|(pid, _)| pid)).or(any_thread).or(folder)
    }

    /// A process's first thread has its pid.
    pub fn guess(&mut self, clues: &Clues, first_tid: Option<i64>) -> i64 {
        self.is_guesswork |= self.pids.is_empty();
        let pid = if clues.guid.is_empty() { first_tid } else { clues.tid }.unwrap_or(0);
        self.learn(clues, pid);
        pid
    }
}
