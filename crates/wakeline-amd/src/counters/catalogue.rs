//! The counters that one GPU has, and what a name means there.

use super::abi::*;
use super::api::{Api, collect, copy_text};
use super::name::Name;
use super::nature::{self, Nature};
use std::ffi::CString;
use std::mem;
use wakeline_gpu::counters::{Entry, Mode, Refusal, portable};

/// Of metrics that use one another. It ends a cycle.
const MAX_DEPTH: usize = 8;

pub struct Catalogue {
    pub(super) api: &'static Api,
    pub(super) agent: u64,
    pub(super) gpu: i64,
    counters: Vec<Counter>,
}

struct Counter {
    id: u64,
    name: String,
    description: String,
    /// Empty for one of the hardware's own.
    expression: String,
    is_constant: bool,
}

#[derive(Clone)]
pub struct Dimension {
    pub id: u64,
    pub name: String,
    pub size: u32,
}

/// What a name asks for.
pub struct Meaning {
    pub id: u64,
    pub nature: Nature,
    pub dimensions: Vec<Dimension>,
    /// For one value in place of each instance's: the sum of those at these places.
    pub sum_at: Option<Vec<(String, u32)>>,
    pub scale: f64,
    pub unit: Option<&'static str>,
}

impl Catalogue {
    /// Call once HSA has started. `gpu` is the agent's number in the trace.
    pub fn new(api: &'static Api, agent: u64, gpu: i64) -> Result<Self, Refusal> {
        let mut ids: Vec<u64> = Vec::new();
        // SAFETY: the callback gets the list that it expects.
        api.check("list the counters", unsafe {
            (api.functions.list)(agent, collect, (&raw mut ids).cast())
        })?;
        let describe = |id| {
            // SAFETY: zeros are a valid value, of the version that is named. The SDK's texts last.
            unsafe {
                let mut info: rocprofiler_counter_info_v0_t = mem::zeroed();
                let status = (api.functions.describe)(id, ROCPROFILER_COUNTER_INFO_VERSION_0, &mut info);
                api.check("describe a counter", status)?;
                let [name, description, expression] =
                    [info.name, info.description, info.expression].map(|text| copy_text(text));
                Ok(Counter { id, name, description, expression, is_constant: info.flags & 1 != 0 })
            }
        };
        Ok(Self { api, agent, gpu, counters: ids.into_iter().map(describe).collect::<Result<_, _>>()? })
    }

    /// AMD has both `LDSBankConflict` and `LdsBankConflict`.
    fn find(&self, name: &str) -> Option<&Counter> {
        let exact = self.counters.iter().find(|counter| counter.name == name);
        exact.or_else(|| self.counters.iter().find(|counter| counter.name.eq_ignore_ascii_case(name)))
    }

    fn nature(&self, counter: &Counter, depth: usize) -> Nature {
        let of_name = |name: &str| {
            let used = self.counters.iter().find(|used| used.name == name)?;
            Some(self.nature(used, depth + 1))
        };
        match () {
            _ if counter.is_constant => Nature::Constant,
            _ if counter.expression.is_empty() => Nature::Count,
            _ if depth == MAX_DEPTH => Nature::Level,
            _ => nature::of_expression(&counter.expression, &of_name),
        }
    }

    fn dimensions(&self, id: u64) -> Result<Vec<Dimension>, Refusal> {
        let mut all: Vec<rocprofiler_counter_record_dimension_info_t> = Vec::new();
        // SAFETY: the callback gets the list that it expects.
        let status = unsafe { (self.api.functions.list_dimensions)(id, collect, (&raw mut all).cast()) };
        self.api.check("give its dimensions", status)?;
        let dimensions = all.iter().filter(|one| one.instance_size > 0).map(|one| Dimension {
            id: one.id,
            // SAFETY: the SDK's texts last.
            name: unsafe { copy_text(one.name) },
            size: one.instance_size as u32,
        });
        Ok(dimensions.collect())
    }

    pub(super) fn meaning(&self, typed: &str) -> Result<Meaning, Refusal> {
        let (name, portable) = (Name::parse(typed)?, portable::find(typed));
        let counter = match portable {
            Some(portable) => self.find(portable.amd.0).ok_or_else(|| {
                Refusal::new(
                    format!("this GPU lacks {}", portable.amd.0),
                    "see `wakeline list counters --gpu`",
                )
            }),
            None => self.find(name.counter()).ok_or_else(|| self.misspelt(name.counter())),
        }?;
        let id = match name {
            Name::Accumulated { resolution, .. } => self.define_accumulated(counter, resolution)?,
            _ => counter.id,
        };
        // Some releases cannot give those of a new metric, and accumulating changes none.
        let dimensions = self.dimensions(counter.id)?;
        let sum_at = match name {
            Name::Papi { places, .. } => {
                let place = |(key, index)| check_place(&counter.name, &dimensions, key, index);
                Some(places.into_iter().map(place).collect::<Result<_, _>>()?)
            }
            _ => portable.map(|_| Vec::new()),
        };
        let (scale, unit) = portable.map_or((1.0, None), |portable| (portable.amd.1, Some(portable.unit)));
        Ok(Meaning { id, nature: self.nature(counter, 0), dimensions, sum_at, scale, unit })
    }

    /// The hardware sums a level only for a metric of the SDK's, so we give it one.
    fn define_accumulated(&self, counter: &Counter, resolution: &str) -> Result<u64, Refusal> {
        let unable = || Refusal::new("this rocprofiler-sdk takes no new metrics", "use one of its own");
        let defining = self.api.defining.as_ref().ok_or_else(unable)?;
        let (name, gpu) = (&counter.name, self.gpu);
        let [name, expression] =
            [format!("wakeline_{gpu}_{name}_{resolution}"), format!("accumulate({name},{resolution})")]
                .map(|text| CString::new(text).unwrap_or_default());
        let (lengths, mut id) = ([name.count_bytes(), expression.count_bytes()], 0);
        // SAFETY: each text has the length that follows it.
        let status = unsafe {
            let (name, expression) = (name.as_ptr(), expression.as_ptr());
            (defining.define)(name, lengths[0], expression, lengths[1], c"".as_ptr(), 0, self.agent, &mut id)
        };
        self.api.check("accumulate it", status).map(|()| id)
    }

    fn misspelt(&self, name: &str) -> Refusal {
        Refusal::misspelt(name, self.counters.iter().map(|counter| &*counter.name).chain(portable::names()))
    }

    pub(super) fn find_mistake(&self, typed: &str) -> Option<Refusal> {
        let name = Name::parse(typed).ok().filter(|_| portable::find(typed).is_none())?;
        let Some(counter) = self.find(name.counter()) else { return Some(self.misspelt(name.counter())) };
        let Name::Papi { places, .. } = name else { return None };
        let dimensions = self.dimensions(counter.id).ok()?;
        places.into_iter().find_map(|(key, index)| check_place(&counter.name, &dimensions, key, index).err())
    }

    pub(super) fn entries(&self, with_every_name: bool) -> Vec<Entry> {
        let entry = |name: &str, unit: Option<&str>, description: &str| Entry {
            name: name.into(),
            unit: unit.map(Into::into),
            description: description.into(),
            modes: vec![Mode::Device, Mode::Kernel],
        };
        let shared = portable::ALL.iter().filter(|portable| self.find(portable.amd.0).is_some());
        let shared = shared.map(|portable| entry(portable.name, Some(portable.unit), portable.description));
        let own = self.counters.iter().filter(|_| with_every_name);
        shared.chain(own.map(|counter| entry(&counter.name, None, &counter.description))).collect()
    }
}

fn check_place(counter: &str, all: &[Dimension], key: &str, index: u32) -> Result<(String, u32), Refusal> {
    let found = all.iter().find(|one| one.name.eq_ignore_ascii_case(key) && index < one.size);
    found.map(|one| (one.name.clone(), index)).ok_or_else(|| {
        let ranges: Vec<_> = all.iter().map(|one| format!("{} (0 to {})", one.name, one.size - 1)).collect();
        let hint = format!("its qualifiers are {}", [ranges, vec!["device".into()]].concat().join(", "));
        Refusal::new(format!("{counter} has no instance at {key}={index}"), hint)
    })
}
