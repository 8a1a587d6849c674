//! What rocprofv3 records, whichever kind of file held it.

use std::borrow::Cow;
use std::ops::Range;

/// Early enough that the sum of two times fits.
const LAST_NS: i64 = i64::MAX / 2;

/// Every time in an event has passed through here.
pub fn interval(start: i64, end: i64) -> Result<Range<i64>, String> {
    match [start, end].into_iter().find(|time| !(0..=LAST_NS).contains(time)) {
        Some(time) => Err(format!("the time {time} is not between 0 and {LAST_NS} ns")),
        None if end < start => Err(format!("it ends at {end}, before its start at {start}")),
        None => Ok(start..end),
    }
}

pub struct Event<'a> {
    pub tid: Option<i64>,
    /// Empty, and at 0, if the file has no times.
    pub during: Range<i64>,
    pub correlation: Option<i64>,
    pub what: What<'a>,
}

pub enum What<'a> {
    Call {
        api: Cow<'a, str>,
        name: Cow<'a, str>,
        bytes: Option<i64>,
    },
    Region {
        source: Cow<'a, str>,
        name: Cow<'a, str>,
        may_nest: bool,
    },
    Kernel(Kernel<'a>),
    Copy {
        direction: Cow<'a, str>,
        from: Option<i64>,
        to: Option<i64>,
        stream: Option<i64>,
        bytes: Option<i64>,
    },
    Memory {
        operation: Cow<'a, str>,
        device: Option<i64>,
        address: Option<i64>,
        bytes: Option<i64>,
    },
    /// It names its kernel, which may have an event of its own too.
    Counter {
        name: Cow<'a, str>,
        value: Option<f64>,
        kernel: Kernel<'a>,
    },
    Sample {
        dispatch: Option<i64>,
        instruction: Cow<'a, str>,
        place: Cow<'a, str>,
        stall: Option<String>,
    },
}

#[derive(Default)]
pub struct Kernel<'a> {
    pub name: Cow<'a, str>,
    pub dispatch: Option<i64>,
    pub device: Option<i64>,
    pub stream: Option<i64>,
    /// HSA counts a grid in threads.
    pub threads: [Option<i64>; 3],
    pub block: [Option<i64>; 3],
    pub shared_memory: Option<i64>,
    pub scratch_memory: Option<i64>,
    pub registers: Option<i64>,
}

impl Kernel<'_> {
    /// As a JSON object, with the keys of a recorded kernel's.
    pub fn args(&self) -> Option<String> {
        let known = |sizes: [Option<i64>; 3]| match sizes {
            [Some(x @ 1..), Some(y @ 1..), Some(z @ 1..)] => Some([x, y, z].map(i64::unsigned_abs)),
            _ => None,
        };
        let mut members = Vec::new();
        if let Some((threads, block)) = known(self.threads).zip(known(self.block)) {
            let grid = std::array::from_fn(|axis| threads[axis].div_ceil(block[axis]));
            for (key, [x, y, z]) in [("grid", grid), ("block", block)] {
                members.push(format!("\"{key}\":[{x},{y},{z}]"));
            }
        }
        let sizes = [
            ("registers", self.registers.filter(|&registers| registers > 0)),
            ("shared_memory", self.shared_memory),
            ("scratch_memory", self.scratch_memory.filter(|&bytes| bytes > 0)),
        ];
        members.extend(sizes.into_iter().filter_map(|(key, size)| Some(format!("\"{key}\":{}", size?))));
        (!members.is_empty()).then(|| format!("{{{}}}", members.join(",")))
    }
}
