//! Finding what each name means, and joining a metric with the definitions that it uses.

use super::definitions::{Definition, Definitions};
use super::names::{Names, likeness};
use super::parse::{Parsed, Reference, parse};
use super::source::{Fault, Place, Source};
use super::step::{Step, is_among};
use super::value::{dimensions_differ, no_such_dimension};
use super::{Catalogue, DURATION, Input, Leaf, Metric, Operand};
use anyhow::{Result, anyhow};
use std::collections::HashMap;
use std::rc::Rc;

const MAX_CHAIN: usize = 64;
const MAX_STEPS: usize = 4096;

/// The properties of a GPU that AMD's files may use. They are names even where there is no such GPU.
const DEVICE_PROPERTIES: &str = "array_count caches_count cpu_core_id_base cpu_cores_count cu_count \
    cu_per_engine cu_per_simd_array device_id domain drm_render_minor gds_size_in_kb gfx_target_version \
    hive_id io_links_count lds_size_in_kb location_id max_engine_clk_ccompute max_engine_clk_fcompute \
    max_slots_scratch_cu max_waves_per_cu max_waves_per_simd mem_banks_count num_cp_queues num_gws \
    num_sdma_engines num_sdma_queues_per_engine num_sdma_xgmi_engines num_shader_banks num_xcc \
    simd_arrays_per_engine simd_count simd_id_base simd_per_cu vendor_id wave_front_size";

enum Meaning<'a> {
    Constant(String),
    /// Without an operand, it is known only from a file.
    Counter(Option<Operand>),
    Derived(usize, &'a Source),
}

pub struct Linker<'a> {
    definitions: &'a Definitions,
    catalogue: &'a dyn Catalogue,
    architecture: Option<String>,
    /// For each entry, its first definition whose operands can all be counted.
    countable: HashMap<usize, Option<&'a Definition>>,
    /// For each entry, the number of its source, and its steps.
    parsed: HashMap<usize, (usize, Rc<Parsed>)>,
    sources: Vec<Source>,
}

/// The names of a step's dimensions, if they are known.
type Shape = Option<Vec<String>>;

/// A metric under construction.
#[derive(Default)]
struct Draft {
    inputs: Vec<Input>,
    steps: Vec<(Step<Leaf>, Place)>,
    shapes: Vec<Shape>,
    /// An entry is worked out once, however often it is used.
    done: HashMap<usize, Linked>,
    open: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Linked {
    step: usize,
    /// The number of definitions in the longest chain that starts here.
    height: usize,
}

impl Names for Linker<'_> {
    fn knows(&self, name: &str) -> bool {
        self.definitions.has(name) || self.built_in(name).is_some() || self.catalogue.operand(name).is_some()
    }

    fn nearest(&self, name: &str) -> Option<String> {
        let defined = self.definitions.entries.iter().map(|entry| entry.name.as_str()).chain([DURATION]);
        let close = defined.filter(|known| likeness(name, known) >= 0.5).map(String::from);
        close
            .chain(self.catalogue.nearest(name))
            .max_by(|a, b| likeness(name, a).total_cmp(&likeness(name, b)))
    }
}

impl<'a> Linker<'a> {
    pub fn new(definitions: &'a Definitions, catalogue: &'a dyn Catalogue) -> Self {
        // Features may follow, as in gfx90a:xnack-.
        let architecture = catalogue.architecture().and_then(|full| full.split(':').next().map(String::from));
        let (countable, parsed, sources) = Default::default();
        Self { definitions, catalogue, architecture, countable, parsed, sources }
    }

    pub fn into_sources(self) -> Vec<Source> {
        self.sources
    }

    /// None if no expression defines it.
    pub fn metric(&mut self, name: &str) -> Result<Option<Metric>> {
        let plain = |Fault { cause, hint }| anyhow!("{cause}\nhint: {hint}");
        let Some(entry) = self.definitions.find(name).map_err(plain)? else { return Ok(None) };
        let Some(source) = &self.choose(entry).map_err(plain)?.expression else { return Ok(None) };
        let mut draft = Draft::default();
        let result = self.link(&mut draft, entry, source)?.step;
        Ok(Some(Metric { name: name.into(), inputs: draft.inputs, steps: draft.steps, result }))
    }

    fn link(&mut self, draft: &mut Draft, entry: usize, source: &Source) -> Result<Linked> {
        let (number, parsed) = self.parse_once(entry, source)?;
        draft.open.push(entry);
        let (mut moved, mut height): (Vec<usize>, usize) = (Vec::new(), 1);
        for (step, offset) in parsed.iter() {
            let here = |fault| source.error(*offset, fault);
            let (step, shape) = match step {
                Step::Leaf(reference) => match self.meaning(reference, entry).map_err(here)? {
                    Meaning::Constant(name) => (Step::Leaf(Leaf::Constant(name)), Some(Vec::new())),
                    Meaning::Counter(operand) => {
                        let input = draft.input(reference, operand.is_none());
                        (Step::Leaf(Leaf::Input(input)), operand.and_then(|operand| operand.dimensions))
                    }
                    Meaning::Derived(used, text) => {
                        self.check_chain(draft, used).map_err(here)?;
                        let known = draft.done.get(&used).copied();
                        let linked = known.map_or_else(|| self.link(draft, used, text), Ok)?;
                        height = height.max(linked.height + 1);
                        moved.push(linked.step);
                        continue;
                    }
                },
                Step::Number(bits) => (Step::Number(*bits), Some(Vec::new())),
                Step::Negate(inner) => (Step::Negate(moved[*inner]), draft.shapes[moved[*inner]].clone()),
                Step::Binary(operator, left, right) => {
                    let (left, right) = (moved[*left], moved[*right]);
                    let shape = joined(&draft.shapes[left], &draft.shapes[right]).map_err(here)?;
                    (Step::Binary(*operator, left, right), shape)
                }
                Step::Reduce(inner, how, over) => {
                    let shape =
                        narrowed(&draft.shapes[moved[*inner]], over.iter(), |name| is_among(over, name));
                    let shape = if over.is_empty() { Some(Vec::new()) } else { shape.map_err(here)? };
                    (Step::Reduce(moved[*inner], *how, over.clone()), shape)
                }
                Step::Select(inner, selections) => {
                    let named = selections.iter().map(|selection| &selection.dimension);
                    let is_dropped = |name: &str| selections.iter().any(|selection| selection.drops(name));
                    let shape = narrowed(&draft.shapes[moved[*inner]], named, is_dropped).map_err(here)?;
                    (Step::Select(moved[*inner], selections.clone()), shape)
                }
            };
            if draft.steps.len() == MAX_STEPS {
                let root = &self.definitions.entries[draft.open[0]].name;
                let cause = format!("{root} has more than {MAX_STEPS} operands and operations");
                return Err(here(Fault::new(
                    cause,
                    "record its parts, and combine them with `wakeline query`",
                )));
            }
            moved.push(draft.steps.len());
            draft.steps.push((step, Place { source: number, offset: *offset }));
            draft.shapes.push(shape);
        }
        draft.open.pop();
        let linked = Linked { step: moved[moved.len() - 1], height };
        draft.done.insert(entry, linked);
        Ok(linked)
    }

    fn parse_once(&mut self, entry: usize, source: &Source) -> Result<(usize, Rc<Parsed>)> {
        if !self.parsed.contains_key(&entry) {
            self.parsed.insert(entry, (self.sources.len(), Rc::new(parse(source, self)?)));
            self.sources.push(source.clone());
        }
        Ok(self.parsed[&entry].clone())
    }

    fn check_chain(&self, draft: &Draft, used: usize) -> Result<(), Fault> {
        let name = |entry: &usize| self.definitions.entries[*entry].name.as_str();
        if let Some(start) = draft.open.iter().position(|&open| open == used) {
            let circle: Vec<&str> = draft.open[start..].iter().chain([&used]).map(name).collect();
            let cause = format!("the definitions form a cycle: {}", circle.join(" -> "));
            return Err(Fault::new(cause, "define one of them by counters alone"));
        }
        if draft.open.len() + draft.done.get(&used).map_or(1, |linked| linked.height) > MAX_CHAIN {
            let cause =
                format!("the definitions of {} nest more than {MAX_CHAIN} deep", name(&draft.open[0]));
            return Err(Fault::new(cause, "write some of them into the expressions that use them"));
        }
        Ok(())
    }

    fn meaning(&mut self, reference: &Reference, within: usize) -> Result<Meaning<'a>, Fault> {
        let name = &reference.name;
        let operand = self.catalogue.operand(name);
        let mut can_accumulate = operand.as_ref().is_some_and(|operand| operand.can_accumulate);
        let meaning = match (self.entry_for(name, operand.as_ref(), within)?, self.built_in(name)) {
            (Some(entry), _) => match &self.choose(entry)?.expression {
                Some(source) => Meaning::Derived(entry, source),
                None => {
                    can_accumulate = true;
                    Meaning::Counter(operand)
                }
            },
            (None, Some(constant)) if constant == DURATION || operand.is_none() => {
                Meaning::Constant(constant.into())
            }
            _ => Meaning::Counter(operand),
        };
        if reference.accumulate.is_some() && !(can_accumulate && matches!(meaning, Meaning::Counter(_))) {
            let cause = format!("{name} cannot be accumulated: only an AMD GPU's own counters can");
            return Err(Fault::new(cause, "use it without accumulate()"));
        }
        Ok(meaning)
    }

    /// A definition hides a counter of its name, except from itself.
    fn entry_for(
        &self,
        name: &str,
        operand: Option<&Operand>,
        within: usize,
    ) -> Result<Option<usize>, Fault> {
        Ok(self.definitions.find(name)?.filter(|&entry| operand.is_none() || entry != within))
    }

    fn built_in(&self, name: &str) -> Option<&'static str> {
        let properties = if self.definitions.has_files() { DEVICE_PROPERTIES } else { "" };
        properties
            .split(' ')
            .chain([DURATION])
            .find(|known| !name.is_empty() && known.eq_ignore_ascii_case(name))
    }

    fn choose(&mut self, entry: usize) -> Result<&'a Definition, Fault> {
        let listed = &self.definitions.entries[entry];
        let all = &listed.definitions;
        let Some(architecture) = &self.architecture else {
            let countable = if all.len() > 1 { self.first_countable(entry, 0) } else { None };
            return Ok(countable.unwrap_or(&all[0]));
        };
        let fits =
            |one: &&Definition| one.architectures.is_empty() || is_among(&one.architectures, architecture);
        all.iter().find(fits).ok_or_else(|| {
            let others: Vec<String> = all.iter().map(|one| one.architectures.join(", ")).collect();
            let hint = format!("add one to its file, which has it for {}", others.join(", "));
            Fault::new(format!("{} has no definition for {architecture}", listed.name), hint)
        })
    }

    fn first_countable(&mut self, entry: usize, depth: usize) -> Option<&'a Definition> {
        if self.countable.contains_key(&entry) || depth == MAX_CHAIN {
            return self.countable.get(&entry).copied().flatten();
        }
        // Noted beforehand, which ends a cycle.
        self.countable.insert(entry, None);
        let listed = &self.definitions.entries[entry];
        let found = listed.definitions.iter().find(|definition| match &definition.expression {
            None => self.catalogue.operand(&listed.name).is_some_and(|operand| !operand.is_unavailable),
            Some(source) => parse(source, self).is_ok_and(|steps| {
                steps.iter().all(|(step, _)| match step {
                    Step::Leaf(reference) => self.is_countable(&reference.name, entry, depth),
                    _ => true,
                })
            }),
        });
        self.countable.insert(entry, found);
        found
    }

    fn is_countable(&mut self, name: &str, within: usize, depth: usize) -> bool {
        let operand = self.catalogue.operand(name);
        match self.entry_for(name, operand.as_ref(), within) {
            Ok(Some(entry)) => self.first_countable(entry, depth + 1).is_some(),
            Ok(None) => {
                operand.map_or(name.eq_ignore_ascii_case(DURATION), |operand| !operand.is_unavailable)
            }
            Err(_) => false,
        }
    }
}

impl Draft {
    fn input(&mut self, reference: &Reference, is_only_in_file: bool) -> usize {
        let Reference { name: counter, accumulate } = reference.clone();
        let name = match accumulate {
            Some(resolution) => format!("accumulate({counter},{resolution})"),
            None => counter,
        };
        self.inputs.iter().position(|input| input.name.eq_ignore_ascii_case(&name)).unwrap_or_else(|| {
            self.inputs.push(Input { name, is_only_in_file });
            self.inputs.len() - 1
        })
    }
}

fn joined(left: &Shape, right: &Shape) -> Result<Shape, Fault> {
    let (Some(a), Some(b)) = (left, right) else { return Ok(None) };
    if a.is_empty() || b.is_empty() || a.len() == b.len() && a.iter().all(|name| is_among(b, name)) {
        return Ok(Some(if a.is_empty() { b } else { a }.clone()));
    }
    Err(dimensions_differ(&format!("[{}]", a.join(", ")), &format!("[{}]", b.join(", "))))
}

fn narrowed<'a>(
    shape: &Shape,
    mut named: impl Iterator<Item = &'a String>,
    is_dropped: impl Fn(&str) -> bool,
) -> Result<Shape, Fault> {
    let Some(names) = shape else { return Ok(None) };
    match named.find(|name| !is_among(names, name)) {
        Some(absent) => Err(no_such_dimension(absent, names.iter().map(String::as_str))),
        None => Ok(Some(names.iter().filter(|name| !is_dropped(name)).cloned().collect())),
    }
}
