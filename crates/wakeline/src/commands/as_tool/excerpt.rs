//! Copies of a trace with fewer rows, so that an exporter writes only what the other tool would have.

use anyhow::{Context, Result};
use std::ops::Deref;
use tempfile::TempDir;
use wakeline_settings::dialects::Omission;
use wakeline_trace::read::Rows;
use wakeline_trace::schema::{Column, ColumnType, Field, Row};
use wakeline_trace::write::{Batch, Cells, part_path, write_part};
use wakeline_trace::{Table, Text, Trace};

/// The rows that all excerpts together hold in memory, and the fewest that are worth a part.
const ROWS_HELD: usize = 128 << 10;
const FEWEST_IN_PART: usize = 2 << 10;

pub enum Excerpt<'a> {
    Whole(&'a Trace),
    /// It lies within the folder of the whole, and is deleted when it is dropped.
    Copy {
        trace: Box<Trace>,
        _folder: TempDir,
    },
}

impl Deref for Excerpt<'_> {
    type Target = Trace;

    fn deref(&self) -> &Trace {
        match self {
            Self::Whole(trace) => trace,
            Self::Copy { trace, .. } => trace,
        }
    }
}

/// Reads a trace of one host once, and deals its rows out by their process. Those of none go to all.
pub fn split<'a>(
    whole: &'a Trace,
    count: usize,
    index_of: impl Fn(i64) -> usize,
    omissions: &[Omission],
) -> Result<Vec<Excerpt<'a>>> {
    if count == 1 && omissions.is_empty() {
        return Ok(vec![Excerpt::Whole(whole)]);
    }
    let make_folder = |_| -> Result<TempDir> {
        let folder = tempfile::Builder::new().prefix(".excerpt").tempdir_in(&whole.path)?;
        Table::ALL.iter().try_for_each(|table| std::fs::create_dir(folder.path().join(table.name())))?;
        whole.manifest.write(folder.path())?;
        Ok(folder)
    };
    let folders = (0..count).map(make_folder).collect::<Result<Vec<_>>>();
    let folders = folders.with_context(|| format!("cannot write in {}", whole.path.display()))?;
    let rows_in_part = (ROWS_HELD / count.max(1)).max(FEWEST_IN_PART);
    for (&table, push) in Table::ALL.iter().zip(PUSH) {
        let (columns, mut parts) = (table.columns(), 0..);
        let mut batches: Vec<_> = folders.iter().map(|_| Batch::new(table)).collect();
        let mut seal = |index: usize, batch: &mut Batch| {
            let path = part_path(folders[index].path(), table, "excerpt", parts.next().unwrap_or_default());
            write_part(&path, table, [Ok(batch.take_parquet())])
        };
        for rows in whole.scan(table, &columns.iter().map(|column| column.name).collect::<Vec<_>>()) {
            let began_ns = whole.manifest.created_unix_ns;
            let rows =
                omissions.iter().fold(rows?, |rows, omission| without(rows, table, omission, began_ns));
            let keys = rows.integers("process");
            let readers: Vec<_> = columns.iter().map(|column| reader(&rows, column)).collect();
            for row in rows.indices() {
                for index in keys.get(row).map(&index_of).map_or(0..count, |index| index..index + 1) {
                    push(&mut batches[index], &readers, row);
                    if batches[index].rows() >= rows_in_part {
                        seal(index, &mut batches[index])?;
                    }
                }
            }
        }
        batches.iter_mut().enumerate().try_for_each(|(index, batch)| seal(index, batch))?;
    }
    let open =
        |folder: TempDir| Ok(Excerpt::Copy { trace: Trace::open(folder.path())?.into(), _folder: folder });
    folders.into_iter().map(open).collect()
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
