use super::part::Part;
use super::rows::Rows;
use crate::Result;
use crate::clocks::{Clocks, HostClock};
use crate::schema::Column;
use crate::write::parse_part_name;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static ROWS_SCANNED: AtomicUsize = AtomicUsize::new(0);

/// By all of this process's scans. A row counts again in each pass over it.
pub fn rows_scanned() -> usize {
    ROWS_SCANNED.load(Relaxed)
}

/// One pass over a table. It ends at the first error.
pub struct Scan {
    paths: Arc<[PathBuf]>,
    columns: Vec<Column>,
    starts: RangeInclusive<i64>,
    next_part: usize,
    part: Option<Part>,
    clocks: Arc<Clocks>,
    /// That of `part`, if it moves its times.
    clock: Option<HostClock>,
}

impl Scan {
    pub(super) fn new(paths: Arc<[PathBuf]>, columns: Vec<Column>, clocks: Arc<Clocks>) -> Self {
        Self { paths, columns, starts: i64::MIN..=i64::MAX, next_part: 0, part: None, clocks, clock: None }
    }

    /// Lets the rest of the scan leave out rows whose `start_ns` is not in `starts`. Some still come.
    pub fn narrow(&mut self, starts: RangeInclusive<i64>) {
        self.starts = starts;
    }

    fn next_rows(&mut self) -> Result<Option<Rows>> {
        loop {
            // A part's statistics are of its host's own times.
            let starts = if self.clock.is_some() { &(i64::MIN..=i64::MAX) } else { &self.starts };
            if let Some(part) = &mut self.part
                && let Some(mut rows) = part.next_rows(starts)?
            {
                self.clock.iter().for_each(|clock| rows.align(clock));
                ROWS_SCANNED.fetch_add(rows.indices().len(), Relaxed);
                return Ok(Some(rows));
            }
            self.part = None;
            let Some(path) = self.paths.get(self.next_part) else { return Ok(None) };
            self.next_part += 1;
            let clock = host_of(path).and_then(|host| self.clocks.of_parts(host));
            self.clock = clock.filter(|clock| clock.knots.iter().any(|knot| knot.offset_ns != 0)).cloned();
            self.part = Part::open(path, &self.columns)?;
        }
    }
}

/// As the part's name spells it.
pub(super) fn host_of(part: &Path) -> Option<&str> {
    Some(parse_part_name(part.file_name()?.to_str()?)?.0)
}

impl Iterator for Scan {
    type Item = Result<Rows>;

    fn next(&mut self) -> Option<Result<Rows>> {
        self.next_rows().inspect_err(|_| (self.part, self.next_part) = (None, self.paths.len())).transpose()
    }
}
