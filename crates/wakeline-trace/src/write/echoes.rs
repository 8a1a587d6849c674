//! Rows that repeat an earlier one but for their times, offset and size, as those of a loop do.
//! Storing one takes a tenth of the time of a whole row.

use super::batch::{NULL, Values};

/// The columns in which an echo has values of its own.
const OWN: [&str; 4] = ["start_ns", "dur_ns", "file_offset", "bytes"];

/// A whole row, until its batch is emptied.
#[derive(Clone, Copy)]
pub struct Model(pub(super) u32);

#[derive(Default)]
pub(super) struct Echoes {
    models: Vec<u32>,
    own: [Vec<i64>; OWN.len()],
    /// For each run of echoes, how many whole rows and how many echoes come before it.
    runs: Vec<(usize, usize)>,
}

impl Echoes {
    #[inline(always)]
    pub fn push(&mut self, model: Model, whole_rows: usize, own: [Option<i64>; OWN.len()]) {
        if self.runs.last().is_none_or(|(before, _)| *before != whole_rows) {
            self.runs.push((whole_rows, self.len()));
        }
        self.models.push(model.0);
        for (column, value) in self.own.iter_mut().zip(own) {
            column.push(value.unwrap_or(NULL));
        }
    }

    pub fn len(&self) -> usize {
        self.models.len()
    }

    pub fn clear(&mut self) {
        self.models.clear();
        self.own.iter_mut().for_each(Vec::clear);
        self.runs.clear();
    }

    /// A column of all rows, from that of the whole ones.
    pub fn among<'a>(&self, column: &str, whole: Values<'a>, all: &'a mut Vec<i64>) -> Values<'a> {
        let own = OWN.iter().position(|name| *name == column).map(|place| &self.own[place]);
        match whole {
            _ if self.runs.is_empty() => return whole,
            Values::Same(value, rows) if own.is_none() => return Values::Same(value, rows + self.len()),
            _ => all.clear(),
        }
        let ends = self.runs.iter().copied().chain([(whole.rows(), self.len())]);
        let mut done = (0, 0);
        for end in ends {
            match (own, whole) {
                (None, Values::Each(values)) => {
                    all.extend(self.models[done.1..end.1].iter().map(|&model| values[model as usize]))
                }
                _ => all.extend_from_slice(own.map_or(&[], |own| &own[done.1..end.1])),
            }
            match whole {
                Values::Same(value, _) => all.resize(all.len() + end.0 - done.0, value),
                Values::Each(values) => all.extend_from_slice(&values[done.0..end.0]),
            }
            done = end;
        }
        Values::Each(all)
    }
}
