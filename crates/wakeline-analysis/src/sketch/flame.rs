//! The tree of all threads' stacks, without its narrowest branches.

use super::clipped;
use crate::runtime::Owner;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::rc::Rc;
use wakeline_trace::stack::{self, Frame, State};
use wakeline_trace::{Result, Table, Trace, file_name};

const KEPT: usize = 20_000;
/// Nodes held while summing. Past this the narrower half is forgotten.
const HELD: usize = 100_000;
const DEEPEST: usize = 200;

#[derive(Clone, Copy)]
pub enum Origin {
    Runtime,
    Native,
    Python,
}

pub struct FlameNode {
    /// The root, which comes first, is its own parent.
    pub parent: usize,
    pub name: Rc<str>,
    pub origin: Origin,
    /// With all that it called, listed or not.
    pub cpu_ns: i64,
    pub wall_ns: i64,
}

pub struct Flame {
    /// Each comes after its parent.
    pub nodes: Vec<FlameNode>,
    /// Some branches are left out.
    pub is_pruned: bool,
    /// False if branches were forgotten on the way: one that came back lacks its earlier time.
    pub exact: bool,
    children: HashMap<(usize, Rc<str>), usize>,
}

impl Flame {
    pub(super) fn of(trace: &Trace) -> Result<Self> {
        let root =
            FlameNode { parent: 0, name: "all".into(), origin: Origin::Runtime, cpu_ns: 0, wall_ns: 0 };
        let mut flame =
            Self { nodes: vec![root], is_pruned: false, exact: true, children: HashMap::default() };
        for rows in trace.scan(Table::Samples, &["weight_ns", "state", "stack", "device"]) {
            let rows = rows?;
            let (stacks, states) = (rows.texts("stack"), rows.texts("state"));
            let (weights, device) = (rows.integers("weight_ns"), rows.integers("device"));
            // In order, so that a trace always gives the same tree.
            let mut sums = BTreeMap::new();
            for row in rows.indices() {
                let Some(state) = State::of_thread(states.get(row), device.get(row)) else { continue };
                let (_, sum) = sums.entry((stacks.key(row), state)).or_insert((row, 0));
                *sum = weights.get(row).unwrap_or(0).max(0).saturating_add(*sum);
            }
            for ((_, state), (row, weight_ns)) in sums {
                flame.add(stacks.get(row), state, weight_ns);
                if flame.nodes.len() > HELD {
                    flame.prune(HELD / 2);
                    flame.exact = false;
                }
            }
        }
        if flame.nodes.len() > KEPT {
            flame.prune(KEPT);
        }
        Ok(flame)
    }

    fn add(&mut self, stack: Option<&str>, state: State, weight_ns: i64) {
        self.is_pruned |= stack.is_some_and(|stack| stack::lines(stack).nth(DEEPEST).is_some());
        let has_tag = state != State::Running && (stack.is_some() || state != State::Kernel);
        let tag = has_tag.then(|| format!("[{}]", state.name()));
        let frames = stack::lines(stack.unwrap_or(state.missing_stack())).take(DEEPEST);
        let mut at = 0;
        self.nodes[at].add(state, weight_ns);
        for frame in frames.chain(tag.as_deref()).map(Frame::parse) {
            at = *self.children.entry((at, label(frame))).or_insert_with_key(|(parent, name)| {
                self.nodes.push(FlameNode {
                    parent: *parent,
                    name: name.clone(),
                    origin: origin(&frame),
                    cpu_ns: 0,
                    wall_ns: 0,
                });
                self.nodes.len() - 1
            });
            self.nodes[at].add(state, weight_ns);
        }
    }

    /// Keeps the nodes that are widest in either graph. No node is wider than its parent, so they are a tree.
    fn prune(&mut self, count: usize) {
        let [cpu, wall] = [self.nodes[0].cpu_ns, self.nodes[0].wall_ns].map(|all| all.max(1) as f64);
        let width =
            |at: usize| f64::max(self.nodes[at].cpu_ns as f64 / cpu, self.nodes[at].wall_ns as f64 / wall);
        let mut order: Vec<_> = (0..self.nodes.len()).collect();
        order.select_nth_unstable_by(count, |&a, &b| width(b).total_cmp(&width(a)).then(a.cmp(&b)));
        order.truncate(count);
        order.sort_unstable();
        let moved = |&at: &usize| {
            let node = &self.nodes[at];
            let parent = order.binary_search(&node.parent).expect("a parent is kept before its children");
            FlameNode { parent, name: node.name.clone(), ..*node }
        };
        self.nodes = order.iter().map(moved).collect();
        let nodes = self.nodes.iter().enumerate().skip(1);
        self.children = nodes.map(|(at, node)| ((node.parent, node.name.clone()), at)).collect();
        self.is_pruned = true;
    }
}

impl FlameNode {
    fn add(&mut self, state: State, weight_ns: i64) {
        self.wall_ns = self.wall_ns.saturating_add(weight_ns);
        if state.is_on_cpu() {
            self.cpu_ns = self.cpu_ns.saturating_add(weight_ns);
        }
    }
}

fn origin(frame: &Frame) -> Origin {
    match Owner::of(frame) {
        Owner::NativeRuntime | Owner::PythonRuntime => Origin::Runtime,
        Owner::Native => Origin::Native,
        Owner::PythonPackage | Owner::PythonProgram => Origin::Python,
    }
}

/// A Python function is one node, whatever its line.
fn label(frame: Frame) -> Rc<str> {
    match frame {
        Frame { name, file: Some(file), .. } => clipped(&format!("{name} ({})", file_name(file))).into(),
        Frame { name, .. } => clipped(name).into(),
    }
}
