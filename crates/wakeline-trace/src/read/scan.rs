use super::part::Part;
use super::rows::Rows;
use crate::Result;
use crate::schema::Column;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

/// One pass over a table. It ends at the first error.
pub struct Scan {
    paths: Arc<[PathBuf]>,
    columns: Vec<Column>,
    starts: RangeInclusive<i64>,
    next_part: usize,
    part: Option<Part>,
}

impl Scan {
    pub(super) fn new(paths: Arc<[PathBuf]>, columns: Vec<Column>) -> Self {
        Self { paths, columns, starts: i64::MIN..=i64::MAX, next_part: 0, part: None }
    }

    /// Lets the rest of the scan leave out rows whose `start_ns` is not in `starts`. Some still come.
    pub fn narrow(&mut self, starts: RangeInclusive<i64>) {
        self.starts = starts;
    }

    fn next_rows(&mut self) -> Result<Option<Rows>> {
        loop {
            if let Some(part) = &mut self.part
                && let Some(rows) = part.next_rows(&self.starts)?
            {
                return Ok(Some(rows));
            }
            self.part = None;
            let Some(path) = self.paths.get(self.next_part) else { return Ok(None) };
            self.next_part += 1;
            self.part = Part::open(path, &self.columns)?;
        }
    }
}

impl Iterator for Scan {
    type Item = Result<Rows>;

    fn next(&mut self) -> Option<Result<Rows>> {
        self.next_rows().inspect_err(|_| (self.part, self.next_part) = (None, self.paths.len())).transpose()
    }
}
