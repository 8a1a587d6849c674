//! Rows as `wakeline_records`.

use foldhash::HashMap;
use serde_json::Value as Json;
use std::ffi::{CString, c_char};
use std::ptr::{from_ref, null};
use wakeline_spool::tool::{Column, Records, TYPE_DOUBLE, TYPE_INTEGER, TYPE_TEXT};
use wakeline_trace::Table;
use wakeline_trace::read::Rows;
use wakeline_trace::schema::ColumnType::{self, Boolean, Double, Integer, Text};

/// The columns of each list are public surface. They are keys of `wakeline list --json`.
pub const LISTS: [(&str, &[(&str, ColumnType)]); 2] = [
    (
        "devices",
        &[
            ("kind", Text),
            ("index", Integer),
            ("vendor", Text),
            ("name", Text),
            ("memory_bytes", Integer),
            ("problem", Text),
        ],
    ),
    (
        "counters",
        &[
            ("name", Text),
            ("family", Text),
            ("unit", Text),
            ("description", Text),
            ("available", Boolean),
            ("problem", Text),
        ],
    ),
];

enum Values {
    Integers(Vec<i64>),
    Doubles(Vec<f64>),
    /// With what the pointers point at.
    Texts {
        pointers: Vec<*const c_char>,
        _entries: HashMap<i64, CString>,
    },
}

struct Cells {
    name: CString,
    is_known: Vec<u8>,
    values: Values,
}

pub struct Batch {
    table: CString,
    pub rows: usize,
    columns: Vec<Cells>,
}

fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

impl Cells {
    fn numbers<T: Default>(
        name: &str,
        cells: impl Iterator<Item = Option<T>>,
        kind: fn(Vec<T>) -> Values,
    ) -> Self {
        let (is_known, values) =
            cells.map(|cell| (u8::from(cell.is_some()), cell.unwrap_or_default())).unzip();
        Self { name: c_string(name), is_known, values: kind(values) }
    }

    /// Cells with the same key have the same text.
    fn texts<'a>(name: &str, cells: impl Iterator<Item = (i64, Option<&'a str>)>) -> Self {
        let mut entries = HashMap::default();
        let cell = |(key, text): (i64, Option<&str>)| {
            let entry = entries.entry(key).or_insert_with(|| c_string(text.unwrap_or_default()));
            (u8::from(text.is_some()), entry.as_ptr())
        };
        let (is_known, pointers) = cells.map(cell).unzip();
        Self { name: c_string(name), is_known, values: Values::Texts { pointers, _entries: entries } }
    }

    fn column(&self) -> Column {
        let (r#type, integers, doubles, texts) = match &self.values {
            Values::Integers(values) => (TYPE_INTEGER, values.as_ptr(), null(), null()),
            Values::Doubles(values) => (TYPE_DOUBLE, null(), values.as_ptr(), null()),
            Values::Texts { pointers, .. } => (TYPE_TEXT, null(), null(), pointers.as_ptr()),
        };
        let (name, is_known) = (self.name.as_ptr(), self.is_known.as_ptr());
        Column { size: size_of::<Column>(), name, is_known, integers, doubles, texts, r#type }
    }
}

impl Batch {
    pub fn of_table(table: Table, rows: &Rows) -> Self {
        let columns = table.columns().into_iter().map(|column| {
            let (name, all) = (column.name, rows.indices());
            let (integers, doubles, texts) = (rows.integers(name), rows.doubles(name), rows.texts(name));
            let is_true = rows.booleans(name);
            match column.kind {
                Integer => Cells::numbers(name, all.map(|row| integers.get(row)), Values::Integers),
                Boolean => Cells::numbers(name, all.map(|row| Some(is_true(row).into())), Values::Integers),
                Double => Cells::numbers(name, all.map(|row| doubles.get(row)), Values::Doubles),
                Text => Cells::texts(name, all.map(|row| (texts.key(row), texts.get(row)))),
            }
        });
        Self { table: c_string(table.name()), rows: rows.indices().len(), columns: columns.collect() }
    }

    pub fn of_list(list: &str, columns: &[(&str, ColumnType)], rows: &[Json]) -> Self {
        let columns = columns.iter().map(|&(name, kind)| {
            let cells = rows.iter().map(|row| &row[name]);
            let integer = |cell: &Json| cell.as_i64().or(cell.as_bool().map(i64::from));
            match kind {
                Integer | Boolean => Cells::numbers(name, cells.map(integer), Values::Integers),
                Double => Cells::numbers(name, cells.map(Json::as_f64), Values::Doubles),
                Text => Cells::texts(name, (0..).zip(cells.map(Json::as_str))),
            }
        });
        Self { table: c_string(list), rows: rows.len(), columns: columns.collect() }
    }

    pub fn show(&self, to: impl FnOnce(&Records)) {
        let columns: Vec<Column> = self.columns.iter().map(Cells::column).collect();
        let pointers: Vec<*const Column> = columns.iter().map(from_ref).collect();
        to(&Records {
            size: size_of::<Records>(),
            table: self.table.as_ptr(),
            row_count: self.rows,
            column_count: pointers.len(),
            columns: pointers.as_ptr(),
        });
    }
}
