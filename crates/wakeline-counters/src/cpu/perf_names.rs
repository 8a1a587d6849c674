//! The kernel's generic events, as perf and libpfm4 spell them. Names arrive in lower case.

use super::Event;
use perf_event_open_sys::bindings as perf;

pub struct Generic {
    /// Perf's name, and then its aliases.
    pub names: &'static [&'static str],
    pub constant: &'static str,
    pub event: Event,
    pub description: &'static str,
}

macro_rules! generic {
    ($($kind:ident { $($constant:ident $names:tt $description:literal,)* })*) => {
        &[$($(Generic {
            names: &$names,
            constant: stringify!($constant),
            event: Event::new(perf::$kind, perf::$constant as u64),
            description: $description,
        },)*)*]
    };
}

pub const GENERIC: &[Generic] = generic! {
    PERF_TYPE_SOFTWARE {
        PERF_COUNT_SW_TASK_CLOCK ["task-clock"] "Time on a CPU",
        PERF_COUNT_SW_CPU_CLOCK ["cpu-clock"] "Time on a CPU, by that CPU's timer",
        PERF_COUNT_SW_PAGE_FAULTS ["page-faults", "faults"] "Page faults",
        PERF_COUNT_SW_PAGE_FAULTS_MIN ["minor-faults"] "Page faults that needed no I/O",
        PERF_COUNT_SW_PAGE_FAULTS_MAJ ["major-faults"] "Page faults that needed I/O",
        PERF_COUNT_SW_CONTEXT_SWITCHES ["context-switches", "cs"] "Times that the thread left a CPU",
        PERF_COUNT_SW_CPU_MIGRATIONS ["cpu-migrations", "migrations"] "Moves to another CPU",
        PERF_COUNT_SW_CGROUP_SWITCHES ["cgroup-switches"] "Switches to a thread of another cgroup",
        PERF_COUNT_SW_ALIGNMENT_FAULTS ["alignment-faults"] "Unaligned accesses that the kernel mended",
        PERF_COUNT_SW_EMULATION_FAULTS ["emulation-faults"] "Instructions that the kernel emulated",
    }
    PERF_TYPE_HARDWARE {
        PERF_COUNT_HW_CPU_CYCLES ["cycles", "cpu-cycles"] "Core cycles",
        PERF_COUNT_HW_INSTRUCTIONS ["instructions"] "Instructions retired",
        PERF_COUNT_HW_CACHE_REFERENCES ["cache-references"] "Cache accesses, usually of the last level",
        PERF_COUNT_HW_CACHE_MISSES ["cache-misses"] "Cache misses, usually of the last level",
        PERF_COUNT_HW_BRANCH_INSTRUCTIONS ["branches", "branch-instructions"] "Branches retired",
        PERF_COUNT_HW_BRANCH_MISSES ["branch-misses"] "Mispredicted branches",
        PERF_COUNT_HW_BUS_CYCLES ["bus-cycles"] "Bus cycles",
        PERF_COUNT_HW_REF_CPU_CYCLES ["ref-cycles"] "Cycles at the nominal frequency",
        PERF_COUNT_HW_STALLED_CYCLES_FRONTEND ["stalled-cycles-frontend", "idle-cycles-frontend"] "Cycles stalled in fetch or decode",
        PERF_COUNT_HW_STALLED_CYCLES_BACKEND ["stalled-cycles-backend", "idle-cycles-backend"] "Cycles stalled in execution",
    }
};

/// In the kernel's order: perf's name, libpfm4's suffix, what it is, and the operations that it has.
const CACHES: [(&str, &str, &str, &[usize]); 7] = [
    ("L1-dcache", "l1d", "level 1 data cache", &[0, 1, 2]),
    ("L1-icache", "l1i", "level 1 instruction cache", &[0, 2]),
    ("LLC", "ll", "last-level cache", &[0, 1, 2]),
    ("dTLB", "dtlb", "data TLB", &[0, 1, 2]),
    ("iTLB", "itlb", "instruction TLB", &[0]),
    ("branch", "bpu", "branch predictor", &[0]),
    ("node", "node", "local NUMA node", &[0, 1, 2]),
];
/// Perf's singular and plural, and libpfm4's word.
const OPERATIONS: [[&str; 3]; 3] =
    [["load", "loads", "read"], ["store", "stores", "write"], ["prefetch", "prefetches", "prefetch"]];

fn cache_event(cache: usize, operation: usize, misses: bool) -> Event {
    Event::new(perf::PERF_TYPE_HW_CACHE, (cache | operation << 8 | usize::from(misses) << 16) as u64)
}

/// Each with its name and description.
pub fn cache_events() -> impl Iterator<Item = (String, String, Event)> {
    CACHES.into_iter().enumerate().flat_map(|(cache, (name, _, what, operations))| {
        operations.iter().flat_map(move |&operation| {
            let [one, many, _] = OPERATIONS[operation];
            let event = |misses| cache_event(cache, operation, misses);
            [
                (format!("{name}-{many}"), format!("Accesses to the {what} by {many}"), event(false)),
                (format!("{name}-{one}-misses"), format!("Misses of the {what} by {many}"), event(true)),
            ]
        })
    })
}

pub fn find(name: &str) -> Option<Event> {
    let is_named =
        |generic: &&Generic| generic.names.contains(&name) || generic.constant.eq_ignore_ascii_case(name);
    (GENERIC.iter().find(is_named).map(|generic| generic.event))
        .or_else(|| {
            cache_events().find(|(known, ..)| known.eq_ignore_ascii_case(name)).map(|(.., event)| event)
        })
        .or_else(|| cache_by_masks(name))
        .or_else(|| raw(name))
}

/// `perf_count_hw_cache_l1d:read:miss`. Reads and misses are libpfm4's defaults.
fn cache_by_masks(name: &str) -> Option<Event> {
    let mut parts = name.strip_prefix("perf_count_hw_cache_")?.split(':');
    let suffix = parts.next()?;
    let cache = CACHES.iter().position(|cache| cache.1 == suffix)?;
    let (mut operation, mut misses) = (None, None);
    for part in parts {
        let is_repeated = match part {
            "access" | "miss" => misses.replace(part == "miss").is_some(),
            _ => operation.replace(OPERATIONS.iter().position(|words| words[2] == part)?).is_some(),
        };
        if is_repeated {
            return None;
        }
    }
    Some(cache_event(cache, operation.unwrap_or(0), misses.unwrap_or(true)))
}

fn raw(name: &str) -> Option<Event> {
    let digits = name.strip_prefix("r0x").or(name.strip_prefix('r'))?;
    let config = u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
    Some(Event::new(perf::PERF_TYPE_RAW, config))
}
