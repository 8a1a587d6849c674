//! Call trees of a process's regions and of its samples, one for each thread.

use super::super::processes::Process;
use anyhow::Result;
use std::collections::HashMap;
use wakeline_settings::dialects::omnitrace::Profiles;
use wakeline_trace::sql::Database;
use wakeline_trace::stack;

/// What a profile measures.
pub struct Component {
    pub name: &'static str,
    pub description: &'static str,
    pub unit: &'static str,
    /// How many of the values that are added make one unit.
    pub unit_value: i64,
}

const fn clock(name: &'static str, description: &'static str) -> Component {
    Component { name, description, unit: "sec", unit_value: 1_000_000_000 }
}

const WALL_CLOCK: Component = clock("wall_clock", "Real-clock timer (i.e. wall-clock timer)");

/// Each with the samples that it takes and a sample's value, in SQL.
const OF_SAMPLES: [(Component, &str, &str); 3] = [
    (clock("sampling_wall_clock", "Wall-clock timing (via sampling)"), "1", "weight_ns"),
    (
        clock("sampling_cpu_clock", "CPU-clock timing (via sampling)"),
        "state in ('running', 'kernel')",
        "weight_ns",
    ),
    (
        Component {
            name: "sampling_percent",
            description: "Percentage of samples",
            unit: "%",
            unit_value: 1,
        },
        "1",
        "weight_ns * 100.0 / sum(weight_ns) over (partition by tid)",
    ),
];

#[derive(Clone, Copy, Default)]
pub struct Stats {
    pub count: i64,
    pub sum: f64,
    pub squares: f64,
    pub min: f64,
    pub max: f64,
}

impl Stats {
    /// A folded row stands for `count` calls.
    fn add(&mut self, sum: f64, count: i64) {
        let each = sum / count.max(1) as f64;
        self.min = if self.count == 0 { each } else { self.min.min(each) };
        (self.count, self.sum) = (self.count + count, self.sum + sum);
        (self.squares, self.max) = (self.squares + each * sum, self.max.max(each));
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count.max(1) as f64
    }

    pub fn variance(&self) -> f64 {
        if self.count < 2 {
            0.0
        } else {
            (self.squares - self.sum * self.mean()).max(0.0) / (self.count - 1) as f64
        }
    }
}

#[derive(Default)]
pub struct Node {
    pub name: String,
    pub stats: Stats,
    pub children: Vec<usize>,
}

pub struct Profile {
    pub component: &'static Component,
    pub nodes: Vec<Node>,
    /// Each thread's number, from 0 in the order of their start, and its nameless root.
    pub threads: Vec<(usize, usize)>,
}

struct Builder<'a> {
    profile: Profile,
    wanted: &'a Profiles,
    numbers: &'a HashMap<i64, usize>,
    /// By their parent, or by a thread's number for a root.
    known: HashMap<(usize, Option<String>), usize>,
}

impl<'a> Builder<'a> {
    fn new(component: &'static Component, wanted: &'a Profiles, numbers: &'a HashMap<i64, usize>) -> Self {
        Self {
            profile: Profile { component, nodes: Vec::new(), threads: Vec::new() },
            wanted,
            numbers,
            known: HashMap::new(),
        }
    }

    fn root(&mut self, tid: Option<i64>) -> usize {
        let number = tid
            .and_then(|tid| self.numbers.get(&tid))
            .filter(|_| !self.wanted.joins_threads)
            .map_or(0, |number| *number);
        let Profile { nodes, threads, .. } = &mut self.profile;
        *self.known.entry((number, None)).or_insert_with(|| {
            threads.insert(threads.partition_point(|(other, _)| *other < number), (number, nodes.len()));
            nodes.push(Node::default());
            nodes.len() - 1
        })
    }

    /// Adds a call below `path`, which begins with a root, and gives its node. In a flat profile, a
    /// call that is within one of its own name is already counted.
    fn add(&mut self, path: &[usize], name: &str, value: f64, count: i64) -> usize {
        let innermost = path[path.len() - 1];
        if path.len() > self.wanted.max_depth + 1 {
            return innermost;
        }
        let (parent, nodes) =
            (if self.wanted.is_flat { path[0] } else { innermost }, &mut self.profile.nodes);
        let node = *self.known.entry((parent, Some(name.into()))).or_insert_with(|| {
            let node = nodes.len();
            nodes[parent].children.push(node);
            nodes.push(Node { name: name.into(), ..Node::default() });
            node
        });
        if !path.contains(&node) {
            nodes[node].stats.add(value / self.profile.component.unit_value as f64, count);
        }
        node
    }
}

/// Those that are wanted and not empty.
pub fn read_all(database: &Database, wanted: &Profiles, process: &Process) -> Result<Vec<Profile>> {
    let mut numbers = HashMap::from([(process.pid, 0)]);
    database.for_each_row("select tid from threads order by start_ns", |[tid]| -> Result<()> {
        let next = numbers.len();
        numbers.entry(tid.integer().unwrap_or(process.pid)).or_insert(next);
        Ok(())
    })?;
    let mut profiles = Vec::new();
    if wanted.of_calls {
        profiles.push(of_calls(database, Builder::new(&WALL_CLOCK, wanted, &numbers), process)?);
    }
    for (component, condition, value) in const { &OF_SAMPLES }.iter().filter(|_| wanted.of_samples) {
        let mut builder = Builder::new(component, wanted, &numbers);
        let sql =
            format!("select tid, stack, 1.0 * {value} from samples where device is null and {condition}");
        database.for_each_row(&sql, |[tid, frames, value]| -> Result<()> {
            let mut path = vec![builder.root(tid.integer())];
            for frame in stack::lines(frames.text().unwrap_or(stack::UNKNOWN)) {
                path.push(builder.add(&path, frame, value.double().unwrap_or(0.0), 1));
            }
            Ok(())
        })?;
        profiles.extend(Some(builder.profile).filter(|profile| !profile.nodes.is_empty()));
    }
    Ok(profiles)
}

/// The main thread's calls lie within one that is named after the program.
fn of_calls(database: &Database, mut builder: Builder, process: &Process) -> Result<Profile> {
    let program = process.program().unwrap_or_default();
    let main = [builder.root(Some(process.pid))];
    let whole = builder.add(&main, program, process.end_ns.map_or(0, |end| end - process.start_ns) as f64, 1);
    let sql = "select tid, start_ns, dur_ns, count, name from regions where depth is not null or dur_ns > 0
        union all select tid, start_ns, dur_ns, count, name from calls where api <> 'os' and op <> 'hold'
        order by 1, 2, 3 desc";
    let (mut thread, mut path, mut ends) = (None, Vec::new(), Vec::new());
    database.for_each_row(sql, |[tid, start, duration, count, name]| -> Result<()> {
        let (start_ns, dur_ns) = (start.integer().unwrap_or(0), duration.integer().unwrap_or(0));
        if thread.replace(tid.integer()) != Some(tid.integer()) {
            path = vec![builder.root(tid.integer())];
            path.extend((tid.integer() == Some(process.pid)).then_some(whole));
            ends.clear();
        }
        while ends.pop_if(|end_ns| *end_ns < start_ns + dur_ns.max(1)).is_some() {
            path.pop();
        }
        let count = count.integer().unwrap_or(1);
        let node = builder.add(&path, name.text().unwrap_or(stack::UNKNOWN), dur_ns as f64, count);
        if count == 1 {
            path.push(node);
            ends.push(start_ns + dur_ns);
        }
        Ok(())
    })?;
    Ok(builder.profile)
}
