//! What rows are grouped by, and how they are measured. A key's fields are also its keys in JSON.

use crate::ordered::by_runs;
use crate::tally::{Tally, Totals};
use serde::{Deserialize, Serialize};
use wakeline_trace::read::{Rows, Texts};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct File {
    pub path: Option<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Call {
    /// `io.layer` or `calls.api`.
    pub api: Option<String>,
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Site {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Region {
    pub name: Option<String>,
    /// A mark has no duration, and is kept apart from ranges of its name.
    pub mark: bool,
}

/// A kernel, copy or fill.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Kernel {
    pub kind: Option<String>,
    pub name: Option<String>,
}

/// The region in which work was launched.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LaunchRegion {
    pub name: Option<String>,
}

/// A function on a stack. Only a Python function has a file, which tells it from others of its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub file: Option<String>,
}

/// The program's innermost function on a blocked stack, and what it had called.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Blocker {
    #[serde(flatten)]
    pub site: Site,
    pub call: Option<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Wait {
    #[serde(flatten)]
    pub site: Site,
    #[serde(flatten)]
    pub call: Call,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Lock {
    pub object: Option<String>,
}

pub(crate) fn owned(texts: Texts, row: usize) -> Option<String> {
    texts.get(row).map(String::from)
}

pub(crate) fn is_mark(rows: &Rows) -> impl Fn(usize) -> bool {
    let [duration, depth] = ["dur_ns", "depth"].map(|name| rows.integers(name));
    move |row| duration.get(row) == Some(0) && depth.get(row).is_none()
}

pub(crate) fn with_op(rows: &Rows, wanted: &'static str) -> impl Iterator<Item = usize> {
    rows_where(rows, "op", move |op| op == Some(wanted))
}

/// A `hold` row is the stretch between two calls, and none itself.
fn without_holds(rows: &Rows) -> impl Iterator<Item = usize> {
    rows_where(rows, "op", |op| op != Some("hold"))
}

pub(crate) fn rows_where(
    rows: &Rows,
    column: &'static str,
    holds: impl Fn(Option<&str>) -> bool,
) -> impl Iterator<Item = usize> {
    let texts = rows.texts(column);
    let mut is_chosen = by_runs(move |row| texts.key(row), move |row| holds(texts.get(row)));
    rows.indices().filter(move |&row| is_chosen(row))
}

pub(crate) fn site_group(rows: &Rows) -> impl Fn(usize) -> [i64; 3] {
    let (function, file, line) = (rows.texts("site"), rows.texts("site_file"), rows.integers("site_line"));
    move |row| [function.key(row), file.key(row), line.get(row).unwrap_or(i64::MIN)]
}

pub(crate) fn site_of(rows: &Rows, row: usize) -> Site {
    let [function, file] = ["site", "site_file"].map(|name| owned(rows.texts(name), row));
    Site { function, file, line: rows.integers("site_line").get(row) }
}

/// Measures as much of a row as was scanned.
pub(crate) fn measure(rows: &Rows) -> impl Fn(usize) -> Totals {
    let [count, duration, bytes, errno] =
        ["count", "dur_ns", "bytes", "errno"].map(|name| rows.integers(name));
    let op = rows.texts("op");
    let directions: Vec<_> = op.entries().map(|op| [op == "read", op == "write"]).collect();
    #[inline(always)]
    move |row| {
        let (count, bytes) = (count.get(row).unwrap_or(1), bytes.get(row).unwrap_or(0));
        let [is_read, is_write] = directions.get(op.key(row) as usize).copied().unwrap_or_default();
        Totals {
            count,
            time_ns: duration.get(row).unwrap_or(0),
            bytes,
            read_bytes: if is_read { bytes } else { 0 },
            written_bytes: if is_write { bytes } else { 0 },
            errors: if errno.get(row).unwrap_or(0) == 0 { 0 } else { count },
        }
    }
}

impl Tally<File> {
    pub fn add_files(&mut self, rows: &Rows) {
        let path = rows.texts("path");
        self.add(rows, rows.indices(), |row| [path.key(row)], |row| File { path: owned(path, row) });
    }
}

impl Tally<Call> {
    pub fn add_calls(&mut self, rows: &Rows, api_column: &str) {
        let (api, name) = (rows.texts(api_column), rows.texts("name"));
        let key = |row| Call { api: owned(api, row), name: owned(name, row) };
        self.add(rows, without_holds(rows), |row| [api.key(row), name.key(row)], key);
    }
}

impl Tally<Site> {
    pub fn add_sites(&mut self, rows: &Rows) {
        self.add(rows, without_holds(rows), site_group(rows), |row| site_of(rows, row));
    }
}

impl Tally<Wait> {
    pub fn add_waits(&mut self, rows: &Rows) {
        let (api, name, site_group) = (rows.texts("api"), rows.texts("name"), site_group(rows));
        let group = |row| {
            let [function, file, line] = site_group(row);
            [api.key(row), name.key(row), function, file, line]
        };
        let call = |row| Call { api: owned(api, row), name: owned(name, row) };
        self.add(rows, with_op(rows, "wait"), group, |row| Wait {
            site: site_of(rows, row),
            call: call(row),
        });
    }
}

impl Tally<Region> {
    pub fn add_regions(&mut self, rows: &Rows) {
        self.add_chosen(rows, rows.indices());
    }

    /// Without traced functions, whose recursion a plain sum would count many times over.
    pub fn add_marked_regions(&mut self, rows: &Rows) {
        self.add_chosen(rows, rows_where(rows, "source", |source| source != Some("function")));
    }

    fn add_chosen(&mut self, rows: &Rows, chosen: impl Iterator<Item = usize>) {
        let name = rows.texts("name");
        let is_mark = is_mark(rows);
        let key = |row| Region { name: owned(name, row), mark: is_mark(row) };
        self.add(rows, chosen, |row| [name.key(row), is_mark(row).into()], key);
    }
}

impl Tally<LaunchRegion> {
    pub fn add_launch_regions(&mut self, rows: &Rows) {
        let name = rows.texts("region");
        self.add(rows, rows.indices(), |row| [name.key(row)], |row| LaunchRegion { name: owned(name, row) });
    }
}

impl Tally<Kernel> {
    pub fn add_kernels(&mut self, rows: &Rows) {
        let (kind, name) = (rows.texts("kind"), rows.texts("name"));
        let key = |row| Kernel { kind: owned(kind, row), name: owned(name, row) };
        self.add(rows, rows.indices(), |row| [kind.key(row), name.key(row)], key);
    }
}
