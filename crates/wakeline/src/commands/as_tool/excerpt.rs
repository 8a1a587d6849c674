//! A copy of a trace with fewer rows, so that an exporter writes only what the other tool would have.

use anyhow::{Context, Result};
use std::ops::Deref;
use tempfile::TempDir;
use wakeline_settings::dialects::Omission;
use wakeline_trace::read::Rows;
use wakeline_trace::schema::{Column, ColumnType, Field, Row};
use wakeline_trace::write::{Batch, Cells, part_path, write_part};
use wakeline_trace::{Table, Text, Trace};

const ROWS_IN_PART: usize = 128 << 10;

/// It lies within the folder of the whole, and is deleted when it is dropped.
pub struct Excerpt {
    trace: Trace,
    _folder: TempDir,
}

impl Deref for Excerpt {
    type Target = Trace;

    fn deref(&self) -> &Trace {
        &self.trace
    }
}

impl Excerpt {
    /// Rows of no process are kept too. The trace must be of one host.
    pub fn new(whole: &Trace, has_process: impl Fn(i64) -> bool, omissions: &[Omission]) -> Result<Self> {
        let no_room = || format!("cannot write in {}", whole.path.display());
        let folder =
            tempfile::Builder::new().prefix(".excerpt").tempdir_in(&whole.path).with_context(no_room)?;
        whole.manifest.write(folder.path())?;
        for (&table, push) in Table::ALL.iter().zip(PUSH) {
            std::fs::create_dir(folder.path().join(table.name())).with_context(no_room)?;
            let (columns, mut batch, mut parts) = (table.columns(), Batch::new(table), 0..);
            let mut seal = |batch: &mut Batch| {
                let path = part_path(folder.path(), table, "excerpt", parts.next().unwrap_or_default());
                write_part(&path, table, [Ok(batch.take_parquet())])
            };
            for rows in whole.scan(table, &columns.iter().map(|column| column.name).collect::<Vec<_>>()) {
                let mut rows = rows?;
                let keys = rows.integers("process");
                rows = rows.only(|row| keys.get(row).is_none_or(&has_process));
                for omission in omissions {
                    rows = without(rows, table, omission, whole.manifest.created_unix_ns);
                }
                let readers: Vec<_> = columns.iter().map(|column| reader(&rows, column)).collect();
                rows.indices().for_each(|row| push(&mut batch, &readers, row));
                if batch.rows() >= ROWS_IN_PART {
                    seal(&mut batch)?;
                }
            }
            seal(&mut batch)?;
        }
        Ok(Self { trace: Trace::open(folder.path())?, _folder: folder })
    }
}

fn without(rows: Rows, table: Table, omission: &Omission, began_ns: i64) -> Rows {
    match omission {
        Omission::Rows(name, column, start) if *name == table.name() => {
            let texts = rows.texts(column);
            rows.only(|row| !texts.get(row).is_some_and(|text| text.starts_with(start)))
        }
        Omission::PathsOutside(starts) if table == Table::Io => {
            let paths = rows.texts("path");
            rows.only(|row| {
                paths.get(row).is_some_and(|path| starts.iter().any(|start| path.starts_with(start)))
            })
        }
        Omission::SamplesOutside(seconds) if table == Table::Samples => {
            let times = rows.integers("time_ns");
            rows.only(|row| {
                times.get(row).is_none_or(|time| seconds.contains(&((time - began_ns).max(0) as f64 / 1e9)))
            })
        }
        _ => rows,
    }
}

/// Copies one column's cell of a row.
type Reader<'a> = Box<dyn Fn(usize, &mut Cells) + 'a>;

fn reader<'a>(rows: &'a Rows, column: &Column) -> Reader<'a> {
    let (integers, doubles) = (rows.integers(column.name), rows.doubles(column.name));
    let (booleans, texts) = (rows.booleans(column.name), rows.texts(column.name));
    match column.kind {
        ColumnType::Integer => Box::new(move |row, cells| integers.get(row).store(cells)),
        ColumnType::Double => Box::new(move |row, cells| doubles.get(row).store(cells)),
        ColumnType::Boolean => Box::new(move |row, cells| booleans(row).store(cells)),
        ColumnType::Text => {
            Box::new(move |row, cells| texts.get(row).map_or(Text::NULL, Text::from).store(cells))
        }
    }
}

/// A row of the table with this index. A batch takes only rows whose type names its table.
struct Copied<'a, const TABLE: usize>(&'a [Reader<'a>], usize);

impl<const TABLE: usize> Field for Copied<'_, TABLE> {
    fn describe(_: &'static str, columns: &mut Vec<Column>) {
        columns.extend(Table::ALL[TABLE].columns());
    }

    fn store(&self, cells: &mut Cells) {
        self.0.iter().for_each(|copy| copy(self.1, cells));
    }
}

impl<const TABLE: usize> Row for Copied<'_, TABLE> {
    const TABLE: Table = Table::ALL[TABLE];
}

fn push<const TABLE: usize>(batch: &mut Batch, readers: &[Reader], row: usize) {
    batch.push(&Copied::<TABLE>(readers, row));
}

const PUSH: [fn(&mut Batch, &[Reader], usize); Table::ALL.len()] =
    [push::<0>, push::<1>, push::<2>, push::<3>, push::<4>, push::<5>, push::<6>, push::<7>, push::<8>];
