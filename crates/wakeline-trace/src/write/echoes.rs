//! Rows that repeat an earlier one but for their times, file, offset and size, as those of a loop do.
//! Storing one takes a tenth of the time of a whole row.

use super::batch::{NULL, Values};

/// The columns in which an echo has values of its own.
const OWN: [&str; 5] = ["start_ns", "dur_ns", "path", "file_offset", "bytes"];

/// A whole row, until its batch is emptied.
#[derive(Clone, Copy)]
pub struct Model(pub(super) u32);

/// A path's place in its column's dictionary, until the batch is emptied.
#[derive(Clone, Copy)]
pub struct PathEntry(pub(super) i64);

/// What tells a row from its model. A table ignores those that it has no column for.
#[derive(Default)]
pub struct Echo {
    pub start_ns: i64,
    pub dur_ns: i64,
    pub path: Option<PathEntry>,
    pub file_offset: Option<i64>,
    pub bytes: Option<i64>,
}

#[derive(Default)]
pub(super) struct Echoes {
    models: Vec<Model>,
    own: [Vec<i64>; OWN.len()],
    /// For each run of echoes, how many whole rows and how many echoes come before it.
    runs: Vec<(usize, usize)>,
}

impl Echoes {
    #[inline(always)]
    pub fn push(&mut self, model: Model, whole_rows: usize, echo: Echo) {
        if self.runs.last().is_none_or(|(before, _)| *before != whole_rows) {
            self.runs.push((whole_rows, self.len()));
        }
        self.models.push(model);
        let [starts, durations, paths, offsets, sizes] = &mut self.own;
        starts.push(echo.start_ns);
        durations.push(echo.dur_ns);
        paths.push(echo.path.map_or(NULL, |path| path.0));
        offsets.push(echo.file_offset.unwrap_or(NULL));
        sizes.push(echo.bytes.unwrap_or(NULL));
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
        let is_echoed = |value| own.is_none_or(|own| own.iter().all(|echoed| *echoed == value));
        match whole {
            _ if self.runs.is_empty() => return whole,
            Values::Same(value, rows) if is_echoed(value) => return Values::Same(value, rows + self.len()),
            _ => all.clear(),
        }
        let ends = self.runs.iter().copied().chain([(whole.rows(), self.len())]);
        let mut done = (0, 0);
        for end in ends {
            let models = self.models[done.1..end.1].iter();
            match (own, whole) {
                (Some(own), _) => all.extend_from_slice(&own[done.1..end.1]),
                (None, Values::Each(values)) => all.extend(models.map(|model| values[model.0 as usize])),
                (None, Values::Same(value, _)) => all.extend(models.map(|_| value)),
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
