//! The counters that are read together on one GPU. No record is believed until all are there, and are ours.

use super::abi::rocprofiler_counter_record_t as Record;
use super::api::{Api, FAULT_HINT};
use super::catalogue::{Catalogue, Dimension, Meaning};
use super::nature::Nature;
use std::ops::Range;
use wakeline_gpu::Reading;
use wakeline_gpu::counters::{Refusal, place_in_grid};

/// What stands in an output before the SDK is to fill it.
pub const UNWRITTEN: Record =
    Record { id: u64::MAX, counter_value: f64::NAN, dispatch_id: 0, user_data: 0, agent_id: u64::MAX };

pub struct Selection {
    api: &'static Api,
    agent: u64,
    /// The SDK's handle for the set.
    pub config: u64,
    sources: Vec<Source>,
    outputs: Vec<Output>,
}

/// A counter of the SDK's, which several names may share.
struct Source {
    id: u64,
    /// The first that asked for it.
    name: String,
    nature: Nature,
    dimensions: Vec<Dimension>,
    /// Where its instances lie among all that are read.
    cells: Range<usize>,
}

struct Output {
    reading: Reading,
    /// It is their sum, times `scale`.
    cells: Vec<usize>,
    scale: f64,
}

impl Selection {
    /// Takes each name that fits with those before it. `None` if all went to `leave_out`.
    pub fn new(
        catalogue: &Catalogue,
        names: &[String],
        leave_out: &mut dyn FnMut(&str, Refusal),
    ) -> Option<Self> {
        let Catalogue { api, agent, .. } = *catalogue;
        let mut selection = Self { api, agent, config: 0, sources: Vec::new(), outputs: Vec::new() };
        for name in names {
            if let Err(refusal) = catalogue.meaning(name).and_then(|meaning| selection.add(name, meaning)) {
                leave_out(name, refusal);
            }
        }
        (selection.config != 0).then_some(selection)
    }

    fn add(&mut self, name: &str, meaning: Meaning) -> Result<(), Refusal> {
        let Meaning { id, nature, dimensions, sum_at, scale, unit } = meaning;
        let sizes: Vec<_> = dimensions.iter().map(|one| (one.name.clone(), one.size)).collect();
        let cells = match self.sources.iter().find(|source| source.id == id) {
            Some(source) => source.cells.clone(),
            None => {
                self.configure_with(id)?;
                let instances: usize = dimensions.iter().map(|one| one.size as usize).product();
                let cells = self.cell_count()..self.cell_count() + instances;
                self.sources.push(Source { id, name: name.into(), nature, dimensions, cells: cells.clone() });
                cells
            }
        };
        let output = |cells, dimensions| {
            let (unit, is_level) = (unit.map(Into::into), nature != Nature::Count);
            Output {
                reading: Reading { name: name.into(), value: None, unit, is_level, dimensions },
                cells,
                scale,
            }
        };
        let instances = cells.enumerate().map(|(number, cell)| (cell, place_in_grid(&sizes, number)));
        match sum_at {
            Some(wanted) => {
                let chosen = instances.filter(|(_, place)| wanted.iter().all(|at| place.contains(at)));
                self.outputs.push(output(chosen.map(|(cell, _)| cell).collect(), Vec::new()));
            }
            // A metric that has been reduced to one value still has a dimension.
            None if sizes.iter().all(|(_, size)| *size == 1) => {
                self.outputs.extend(instances.map(|(cell, _)| output(vec![cell], Vec::new())))
            }
            None => self.outputs.extend(instances.map(|(cell, place)| output(vec![cell], place))),
        }
        Ok(())
    }

    fn configure_with(&mut self, id: u64) -> Result<(), Refusal> {
        let ids: Vec<u64> = self.sources.iter().map(|source| source.id).chain([id]).collect();
        let mut config = 0;
        // SAFETY: the list has that length.
        let status =
            unsafe { (self.api.functions.create_config)(self.agent, ids.as_ptr(), ids.len(), &mut config) };
        self.api.check("set it up", status)?;
        if self.config != 0 {
            (self.api.functions.destroy_config)(self.config);
        }
        self.config = config;
        Ok(())
    }

    pub(super) fn cell_count(&self) -> usize {
        self.sources.last().map_or(0, |source| source.cells.end)
    }

    pub(super) fn natures(&self) -> impl Iterator<Item = Nature> {
        self.sources.iter().flat_map(|source| source.cells.clone().map(|_| source.nature))
    }

    /// Without values.
    pub(super) fn counters(&self) -> impl Iterator<Item = Reading> {
        self.outputs.iter().map(|output| output.reading.clone())
    }

    /// One for each of [`Self::counters`].
    pub(super) fn values(&self, cells: &[f64]) -> impl Iterator<Item = Option<f64>> {
        let sum = |output: &Output| output.scale * output.cells.iter().map(|cell| cells[*cell]).sum::<f64>();
        self.outputs.iter().map(move |output| Some(sum(output)).filter(|value| value.is_finite()))
    }

    /// For the records of one dispatch.
    pub fn readings(&self, records: &[Record]) -> Result<Vec<Reading>, Refusal> {
        let cells = self.cells(records)?;
        Ok(self
            .counters()
            .zip(self.values(&cells))
            .map(|(counter, value)| Reading { value, ..counter })
            .collect())
    }

    /// The value of each instance of each counter.
    pub(super) fn cells(&self, records: &[Record]) -> Result<Vec<f64>, Refusal> {
        let fault = |what: &str| Refusal::new(format!("rocprofiler-sdk {what}"), FAULT_HINT);
        let mut cells = vec![None; self.cell_count()];
        for record in records.iter().filter(|record| record.id != UNWRITTEN.id) {
            if record.agent_id != self.agent {
                return Err(fault("gave values of the wrong agent"));
            }
            let cell =
                self.cell_of(record.id).ok_or_else(|| fault("gave a counter that was not asked for"))?;
            if cells[cell].replace(record.counter_value).is_some() {
                return Err(fault("gave one instance twice"));
            }
        }
        match self.sources.iter().find(|source| cells[source.cells.clone()].contains(&None)) {
            None => Ok(cells.into_iter().flatten().collect()),
            Some(_) if cells.iter().all(Option::is_none) => Err(fault("wrote no values")),
            Some(source) => Err(fault(&format!("left out values of {}", source.name))),
        }
    }

    fn cell_of(&self, instance: u64) -> Option<usize> {
        let (functions, mut id) = (&self.api.functions, u64::MAX);
        ((functions.counter_of)(instance, &mut id) == 0).then_some(())?;
        // Some releases keep the agent in the upper half, and not in every copy of the id.
        let source = self.sources.iter().find(|source| source.id as u32 == id as u32)?;
        let number =
            source.dimensions.iter().filter(|one| one.size > 1).try_fold(0, |number, dimension| {
                let (size, mut index) = (dimension.size as usize, usize::MAX);
                ((functions.position_of)(instance, dimension.id, &mut index) == 0 && index < size)
                    .then(|| number * size + index)
            })?;
        Some(source.cells.start + number)
    }
}
