//! Our own copy of the rows that events refer to. A join in the file itself would depend on its keys being sound.

use super::database::{Cells, Database, Fault, Outcome};
use crate::import::Result;
use crate::import::scratch::Scratch;
use foldhash::HashMap;
use rusqlite::params_from_iter;
use rusqlite::types::Value;
use std::cell::RefCell;
use std::hash::BuildHasher;
use std::rc::Rc;

const SCHEMA: &str = "
    create table known(source, guid, id, a, b, c, d, e, f, primary key(source, guid, id)) without rowid;
    create table readings(guid, event, counter, value)";
const MOST_COLUMNS: usize = 6;
const MOST_CACHED_BYTES: usize = 4 << 20;

/// A table, and what we keep of each row.
pub struct Source {
    number: i64,
    pub table: &'static str,
    pub columns: &'static [&'static str],
}

pub const STRINGS: Source = Source { number: 0, table: "string", columns: &["string"] };
pub const NODES: Source = Source { number: 1, table: "info_node", columns: &["hostname"] };
pub const THREADS: Source = Source { number: 2, table: "info_thread", columns: &["tid"] };
pub const AGENTS: Source = Source { number: 3, table: "info_agent", columns: &["type", "type_index"] };
pub const COUNTERS: Source = Source { number: 4, table: "info_pmc", columns: &["name", "agent_id"] };
pub const SYMBOLS: Source = Source {
    number: 5,
    table: "info_kernel_symbol",
    columns: &["display_name", "kernel_name", "arch_vgpr_count"],
};
pub const TRACKS: Source = Source { number: 6, table: "track", columns: &["pid", "tid", "name_id"] };
pub const EVENTS: Source =
    Source { number: 7, table: "event", columns: &["category_id", "stack_id", "correlation_id", "extdata"] };
/// The rest are by their event, and are added as they are met.
pub const SIZES: Source = Source { number: 8, table: "arg", columns: &["value"] };
pub const KERNELS: Source = Source {
    number: 9,
    table: "kernel_dispatch",
    columns: &["pid", "tid", "agent_id", "start", "end", "event_id"],
};
pub const MOMENTS: Source = Source { number: 10, table: "sample", columns: &["track_id", "timestamp"] };
pub const READ: Source = Source { number: 11, table: "pmc_event", columns: &[] };

/// Stands for a row's `guid`. Ids are unique only within one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Guid(pub i64);

type Found = Option<Rc<Cells<'static>>>;

pub struct Index {
    pub scratch: Scratch,
    hasher: foldhash::quality::RandomState,
    cache: RefCell<Cache>,
}

#[derive(Default)]
struct Cache {
    rows: HashMap<(i64, Guid, i64), Rc<Cells<'static>>>,
    bytes: usize,
}

impl Index {
    pub fn of(database: &Database, suffix: &str) -> Result<Self> {
        let index =
            Self { scratch: Scratch::new(SCHEMA)?, hasher: Default::default(), cache: RefCell::default() };
        for source in [&STRINGS, &NODES, &THREADS, &AGENTS, &COUNTERS, &SYMBOLS, &TRACKS, &EVENTS] {
            let columns = [source.columns, &["id", "guid"]].concat();
            database.scan(&format!("rocpd_{}{suffix}", source.table), &columns, |row| {
                index.add(source, index.guid(row), Some(row.needed("id")?), row)
            })?;
        }
        Ok(index)
    }

    pub fn guid(&self, row: &Cells) -> Guid {
        Guid(self.hasher.hash_one(row.text("guid")).cast_signed())
    }

    pub fn add(&self, source: &Source, guid: Guid, id: Option<i64>, row: &Cells) -> Outcome<()> {
        let Some(id) = id else { return Ok(()) };
        let key = [source.number, guid.0, id].map(Value::Integer);
        let kept =
            source.columns.iter().map(|column| row.value(column)).chain(std::iter::repeat(&Value::Null));
        let values = params_from_iter(key.iter().chain(kept.take(MOST_COLUMNS)));
        self.scratch.change("insert or ignore into known values (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)?;
        Ok(())
    }

    pub fn find(&self, source: &Source, guid: Guid, id: Option<i64>) -> Result<Found> {
        let Some(id) = id else { return Ok(None) };
        let cache = &mut *self.cache.borrow_mut();
        if let Some(row) = cache.rows.get(&(source.number, guid, id)) {
            return Ok(Some(row.clone()));
        }
        let found: Option<(Value, Value, Value, Value, Value, Value)> = self.scratch.find(
            "select a, b, c, d, e, f from known where source = ? and guid = ? and id = ?",
            [source.number, guid.0, id],
        )?;
        let Some(values) = found else { return Ok(None) };
        let row =
            Rc::new(Cells { columns: source.columns, values: <[Value; MOST_COLUMNS]>::from(values).into() });
        if cache.bytes > MOST_CACHED_BYTES {
            *cache = Cache::default();
        }
        cache.bytes += row.text_bytes() + 256;
        cache.rows.insert((source.number, guid, id), row.clone());
        Ok(Some(row))
    }

    /// The row that a column names, which must be there unless the column is NULL.
    pub fn follow(&self, source: &Source, guid: Guid, row: &Cells, column: &str) -> Outcome<Found> {
        let id = row.integer(column)?;
        match (id, self.find(source, guid, id)?) {
            (Some(id), None) => {
                Err(Fault::Malformed(format!("its {column} {id} is not in rocpd_{}", source.table)))
            }
            (_, found) => Ok(found),
        }
    }

    pub fn string(&self, guid: Guid, row: &Cells, column: &str) -> Outcome<String> {
        let found = self.follow(&STRINGS, guid, row, column)?;
        Ok(found.as_ref().and_then(|found| found.text("string")).unwrap_or_default().into())
    }
}
