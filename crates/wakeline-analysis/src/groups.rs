//! What rows are grouped by, and how they are measured. A key's fields are also its keys in JSON.

use crate::tally::{Tally, Totals};
use serde::Serialize;
use wakeline_trace::read::{Rows, Texts};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct File {
    pub path: Option<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Call {
    /// `io.layer` or `calls.api`.
    pub api: Option<String>,
    pub name: Option<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Site {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<i64>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Region {
    pub name: Option<String>,
    /// A mark has no duration, and is kept apart from ranges of its name.
    pub mark: bool,
}

/// A kernel, copy or fill.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Kernel {
    pub kind: Option<String>,
    pub name: Option<String>,
}

pub(crate) fn owned(texts: Texts, row: usize) -> Option<String> {
    texts.get(row).map(String::from)
}

pub(crate) fn is_mark(rows: &Rows) -> impl Fn(usize) -> bool {
    let [duration, depth] = ["dur_ns", "depth"].map(|name| rows.integers(name));
    move |row| duration.get(row) == Some(0) && depth.get(row).is_none()
}

/// Measures as much of a row as was scanned.
fn measure(rows: &Rows) -> impl Fn(usize) -> Totals {
    let [count, duration, bytes, errno] =
        ["count", "dur_ns", "bytes", "errno"].map(|name| rows.integers(name));
    let op = rows.texts("op");
    #[inline(always)]
    move |row| {
        let (count, bytes) = (count.get(row).unwrap_or(1), bytes.get(row).unwrap_or(0));
        let op = if bytes == 0 { None } else { op.get(row) };
        Totals {
            count,
            time_ns: duration.get(row).unwrap_or(0),
            bytes,
            read_bytes: if op == Some("read") { bytes } else { 0 },
            written_bytes: if op == Some("write") { bytes } else { 0 },
            errors: if errno.get(row).unwrap_or(0) == 0 { 0 } else { count },
        }
    }
}

impl Tally<File> {
    pub fn add_files(&mut self, rows: &Rows) {
        let path = rows.texts("path");
        self.add(rows, |row| [path.key(row)], |row| File { path: owned(path, row) }, measure(rows));
    }
}

impl Tally<Call> {
    pub fn add_calls(&mut self, rows: &Rows, api_column: &str) {
        let (api, name) = (rows.texts(api_column), rows.texts("name"));
        let key = |row| Call { api: owned(api, row), name: owned(name, row) };
        self.add(rows, |row| [api.key(row), name.key(row)], key, measure(rows));
    }
}

impl Tally<Site> {
    pub fn add_sites(&mut self, rows: &Rows) {
        let (function, file, line) =
            (rows.texts("site"), rows.texts("site_file"), rows.integers("site_line"));
        let key = |row| Site { function: owned(function, row), file: owned(file, row), line: line.get(row) };
        self.add(
            rows,
            |row| [function.key(row), file.key(row), line.get(row).unwrap_or(i64::MIN)],
            key,
            measure(rows),
        );
    }
}

impl Tally<Region> {
    pub fn add_regions(&mut self, rows: &Rows) {
        let name = rows.texts("name");
        let is_mark = is_mark(rows);
        let key = |row| Region { name: owned(name, row), mark: is_mark(row) };
        self.add(rows, |row| [name.key(row), is_mark(row).into()], key, measure(rows));
    }
}

impl Tally<Kernel> {
    pub fn add_kernels(&mut self, rows: &Rows) {
        let (kind, name) = (rows.texts("kind"), rows.texts("name"));
        let key = |row| Kernel { kind: owned(kind, row), name: owned(name, row) };
        self.add(rows, |row| [kind.key(row), name.key(row)], key, measure(rows));
    }
}
