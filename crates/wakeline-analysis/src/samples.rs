//! Where the threads' time went. A row counts for its weight, never as one.

use crate::groups::{Blocker, Function, Site, owned};
use crate::merge::{Merge, merge_fields};
use crate::runtime::Owner;
use crate::tally::{Ranking, Tally, Totals};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wakeline_trace::read::Rows;
use wakeline_trace::stack::{self, Frame, State};
use wakeline_trace::{Result, Table, Trace};

/// The threads' time in each state.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct States {
    times_ns: [i64; State::ALL.len()],
    pub running_without_stack_ns: i64,
}

impl States {
    pub fn time_ns(&self, state: State) -> i64 {
        self.times_ns[state as usize]
    }

    /// `None` if no thread was sampled.
    pub fn all_ns(&self) -> Option<i64> {
        Some(self.times_ns.into_iter().fold(0, i64::saturating_add)).filter(|&all| all > 0)
    }
}

impl Merge for States {
    fn merge(&mut self, later: Self) {
        self.times_ns.iter_mut().zip(later.times_ns).for_each(|(sum, time_ns)| sum.merge(time_ns));
        self.running_without_stack_ns.merge(later.running_without_stack_ns);
    }
}

pub struct Profile {
    pub states: States,
    /// By the CPU time in which each was the leaf.
    pub functions: Ranking<Function>,
}

/// What only whole stacks can tell.
pub struct Stacks {
    /// One for each of `Profile::functions.top`: its CPU time with that of all it called.
    pub function_total_ns: Vec<i64>,
    pub blocked: Ranking<Blocker>,
}

impl Profile {
    /// Leaves the stacks unread, and so cannot tell apart Python functions of one name.
    pub(crate) fn quick(trace: &Trace) -> Result<Self> {
        let (mut states, mut functions) = (States::default(), Tally::new());
        for rows in trace.scan(Table::Samples, &["weight_ns", "state", "function", "device"]) {
            let rows = rows?;
            for Sum { row, state, weight_ns } in sum(&rows, &mut states).filter(|sum| sum.state.is_on_cpu()) {
                let name = owned(rows.texts("function"), row).unwrap_or(state.missing_stack().into());
                functions.add_one(Function { name, file: None }, Totals::of_time(weight_ns));
            }
        }
        Ok(Self { states, functions: functions.finish() })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StackTally {
    states: States,
    own: Tally<Function>,
    inclusive: Tally<Function>,
    blocked: Tally<Blocker>,
}
merge_fields!(StackTally { states, own, inclusive, blocked });

impl StackTally {
    pub fn of(trace: &Trace) -> Result<Self> {
        let mut states = States::default();
        let (mut own, mut inclusive, mut blocked) = (Tally::new(), Tally::new(), Tally::new());
        for rows in trace.scan(Table::Samples, &["weight_ns", "state", "function", "stack", "device"]) {
            let rows = rows?;
            let (stacks, leaves) = (rows.texts("stack"), rows.texts("function"));
            let (mut functions, mut owners) = (Functions::default(), HashMap::default());
            let mut blockers = Vec::new();
            for Sum { row, state, weight_ns } in sum(&rows, &mut states) {
                let frames =
                    stack::lines(stacks.get(row).or(leaves.get(row)).unwrap_or(state.missing_stack()))
                        .map(Frame::parse);
                if state.is_on_cpu() {
                    functions.add(row, frames, weight_ns);
                } else if state == State::Blocked {
                    blockers.push((blocker(frames.collect(), &mut owners), Totals::of_time(weight_ns)));
                }
            }
            blocked.add_all(blockers);
            let entry = |frame: &Frame, time_ns| {
                (
                    Function { name: frame.name.into(), file: frame.file.map(String::from) },
                    Totals::of_time(time_ns),
                )
            };
            inclusive.add_all(functions.0.iter().map(|(frame, times)| entry(frame, times.total_ns)));
            let leaves = functions.0.iter().filter(|(_, times)| times.self_ns > 0);
            own.add_all(leaves.map(|(frame, times)| entry(frame, times.self_ns)));
        }
        Ok(Self { states, own, inclusive, blocked })
    }

    pub fn finish(self) -> (Profile, Stacks) {
        let Self { states, own, inclusive, blocked } = self;
        // A caller such as `main` belongs in the list though it has no time of its own.
        let mut functions = own.finish_with(inclusive.heaviest_keys());
        functions.exact &= inclusive.is_exact();
        let total = |(key, own): &(Function, Totals)| inclusive.get(key).time_ns.max(own.time_ns);
        functions.top.sort_by_cached_key(|entry| std::cmp::Reverse((entry.1.time_ns, total(entry))));
        let function_total_ns = functions.top.iter().map(total).collect();
        (Profile { states, functions }, Stacks { function_total_ns, blocked: blocked.finish() })
    }
}

/// Of the rows that share their state and stack with `row`.
struct Sum {
    row: usize,
    state: State,
    weight_ns: i64,
}

fn sum(rows: &Rows, states: &mut States) -> impl Iterator<Item = Sum> + use<> {
    let [state, function, stack] = ["state", "function", "stack"].map(|name| rows.texts(name));
    let [weight, device] = ["weight_ns", "device"].map(|name| rows.integers(name));
    let mut sums = HashMap::default();
    for row in rows.indices() {
        let Some(state) = State::of_thread(state.get(row), device.get(row)) else { continue };
        let Some(weight_ns @ 1..) = weight.get(row) else { continue };
        if state == State::Running && function.get(row).is_none() {
            states.running_without_stack_ns = states.running_without_stack_ns.saturating_add(weight_ns);
        }
        let sum = sums.entry((state, function.key(row), stack.key(row)));
        for total in [
            &mut sum.or_insert(Sum { row, state, weight_ns: 0 }).weight_ns,
            &mut states.times_ns[state as usize],
        ] {
            *total = total.saturating_add(weight_ns);
        }
    }
    sums.into_values()
}

/// Sums under names that are still borrowed from their rows, since a stack has many.
#[derive(Default)]
struct Functions<'a>(HashMap<Frame<'a>, Times>);

#[derive(Default)]
struct Times {
    self_ns: i64,
    total_ns: i64,
    /// The last stack that added to the total, so that recursion adds once.
    counted_row: Option<usize>,
}

impl<'a> Functions<'a> {
    fn add(&mut self, row: usize, frames: impl DoubleEndedIterator<Item = Frame<'a>>, weight_ns: i64) {
        for (height, frame) in frames.rev().enumerate() {
            if height > 0 && frame.is_pseudo() {
                continue;
            }
            let times = self.0.entry(Frame { line: None, ..frame }).or_default();
            if height == 0 {
                times.self_ns = times.self_ns.saturating_add(weight_ns);
            }
            if times.counted_row.replace(row) != Some(row) {
                times.total_ns = times.total_ns.saturating_add(weight_ns);
            }
        }
    }
}

/// The leaf of a blocked stack is nearly always the C library's, so this looks further up.
fn blocker<'a>(frames: Vec<Frame<'a>>, owners: &mut HashMap<Frame<'a>, Owner>) -> Blocker {
    let mut owner = |at: &usize| *owners.entry(frames[*at]).or_insert_with_key(Owner::of);
    // Of equals, `max_by_key` gives the last: the innermost.
    let at = (0..frames.len()).max_by_key(&mut owner).expect("a stack has a line");
    let (Frame { name, file, line }, beneath) = (frames[at], &frames[at + 1..]);
    let call = beneath.last().filter(|leaf| leaf.is_pseudo()).or(beneath.first());
    Blocker {
        site: Site { function: Some(name.into()), file: file.map(String::from), line },
        call: call.map(|frame| frame.name.into()),
    }
}

impl Function {
    /// Whether it seems to be the C library's, an interpreter's or the like.
    pub fn is_runtime(&self) -> bool {
        let frame = Frame { name: &self.name, file: self.file.as_deref(), line: None };
        matches!(Owner::of(&frame), Owner::NativeRuntime | Owner::PythonRuntime)
    }
}
