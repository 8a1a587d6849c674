//! The time of each distinct stack, for the formats that have no timeline.

use crate::{Result, Window};
use foldhash::HashMap;
use wakeline_trace::stack::State;
use wakeline_trace::{Table, Trace};

/// Past this the sums are handed on, and start again. Readers add up a stack that comes twice.
const HELD_BYTES: usize = 64 << 20;
const ENTRY_BYTES: usize = 256;

/// The fields after `state` are `None` unless their columns were asked for.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stack {
    pub text: String,
    pub state: State,
    pub file: Option<String>,
    pub line: Option<i64>,
    pub rank: Option<i64>,
    pub pid: Option<i64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Weight {
    pub time_ns: i64,
    /// Of the counter that `--sample-on` named, if the column was asked for.
    pub events: i64,
}

impl Weight {
    fn add(&mut self, other: Self) {
        self.time_ns = self.time_ns.saturating_add(other.time_ns);
        self.events = self.events.saturating_add(other.events);
    }
}

/// Gives `visit` sorted stacks with their weight inside `window`; more than once if they are many.
pub fn sum_stacks(
    trace: &Trace,
    window: Window,
    further_columns: &[&str],
    mut visit: impl FnMut(Vec<(Stack, Weight)>) -> Result<()>,
) -> Result<()> {
    let mut hand_on = |sums: &mut HashMap<Stack, Weight>| {
        let mut sorted: Vec<_> = sums.drain().collect();
        sorted.sort_unstable();
        visit(sorted)
    };
    let (mut sums, mut bytes) = (HashMap::default(), 0);
    let columns =
        [&["time_ns", "weight_ns", "state", "function", "stack", "device"], further_columns].concat();
    for rows in trace.scan(Table::Samples, &columns) {
        let rows = rows?;
        let [state, function, stack, file] =
            ["state", "function", "stack", "file"].map(|name| rows.texts(name));
        let [time, weight, device, line, rank, pid, events] =
            ["time_ns", "weight_ns", "device", "line", "rank", "pid", "events"]
                .map(|name| rows.integers(name));
        // Dictionary keys first, so that a long stack is copied and hashed once for all its rows.
        let mut groups = HashMap::default();
        for row in rows.indices() {
            let Some(state) = State::of_thread(state.get(row), device.get(row)) else { continue };
            let inside = window.clip(time.get(row), weight.get(row));
            let begins_inside =
                |_: &i64| time.get(row).is_some_and(|time| (window.from..window.to).contains(&time));
            let events = events.get(row).filter(begins_inside);
            if inside.is_none() && events.is_none() {
                continue;
            }
            let texts = [function, stack, file].map(|column| column.key(row));
            let group = (state, texts, [line, rank, pid].map(|column| column.get(row)));
            let (_, sum) = groups.entry(group).or_insert((row, Weight::default()));
            let time_ns = inside.map_or(0, |inside| inside.end - inside.start);
            sum.add(Weight { time_ns, events: events.unwrap_or(0) });
        }
        for ((state, _, [line, rank, pid]), (row, weight)) in groups {
            let (text, file) =
                (stack.get(row).or(function.get(row)).unwrap_or(state.missing_stack()), file.get(row));
            let key = Stack { text: text.into(), state, file: file.map(String::from), line, rank, pid };
            let sum = sums.entry(key).or_insert_with(|| {
                bytes += ENTRY_BYTES + text.len() + file.map_or(0, str::len);
                Weight::default()
            });
            sum.add(weight);
        }
        if bytes > HELD_BYTES {
            hand_on(&mut sums)?;
            bytes = 0;
        }
    }
    hand_on(&mut sums)
}
