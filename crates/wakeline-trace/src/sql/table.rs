//! A table as SQLite's planner sees it.

use super::Failure;
use super::cursor::Cursor;
use super::index::{Index, Key};
use crate::read::Scan;
use crate::schema::{Column, ColumnType};
use crate::{Error, Table, Trace};
use rusqlite::vtab::{IndexConstraintOp, IndexInfo, Module, VTab, VTabConnection, sqlite3_vtab};
use rusqlite::{Connection, Result};
use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::ffi::{CStr, CString, c_int};
use std::sync::Arc;

/// Every table claims this many rows. Given the true sizes the planner would loop over the smaller
/// side of a join, and we would hold the larger one in memory.
const CLAIMED_ROWS: i64 = 1_000_000;

pub(super) fn register(
    connection: &Connection,
    trace: &Trace,
    table: Table,
    failure: &Failure,
) -> Result<()> {
    const MODULE: Module<VirtualTable> = Module::eponymous_only_module();
    let source = Source { trace: trace.clone(), table, failure: failure.clone() };
    connection.create_module(table.name(), &MODULE, Some(source))
}

#[derive(Clone)]
pub(super) struct Source {
    trace: Trace,
    table: Table,
    failure: Failure,
}

#[repr(C)]
pub(super) struct VirtualTable {
    base: sqlite3_vtab,
    source: Source,
    columns: Vec<Column>,
    rows: OnceCell<i64>,
    /// Every plan offered to SQLite, which names the chosen one by its position.
    pub plans: RefCell<Vec<Plan>>,
}

// SAFETY: only `base` is not `Send`; its pointers are SQLite's, which move with the connection.
unsafe impl Send for VirtualTable {}

/// How one mention of a table in a query is read.
pub(super) struct Plan {
    /// A bit for each of the table's columns that is read.
    pub used: u64,
    pub keys: Arc<[Key]>,
    pub has_run: bool,
    pub index: Option<Arc<Index>>,
}

/// Where the table's `column` stands among the `used` ones.
pub(super) fn position_among(used: u64, column: c_int) -> usize {
    (used & ((1 << column) - 1)).count_ones() as usize
}

impl VirtualTable {
    pub fn scan(&self, used: u64) -> Scan {
        let columns = self.columns.iter().enumerate().filter(|(number, _)| used >> number & 1 == 1);
        self.source.trace.scan(self.source.table, &columns.map(|(_, column)| column.name).collect::<Vec<_>>())
    }

    pub fn fail(&self, error: Error) -> rusqlite::Error {
        let message = error.to_string();
        if let Ok(mut failure) = self.source.failure.lock() {
            *failure = Some(error);
        }
        rusqlite::Error::ModuleError(message)
    }

    fn count_rows(&self) -> Result<i64> {
        if let Some(&rows) = self.rows.get() {
            return Ok(rows);
        }
        let rows = self.source.trace.count_rows(self.source.table).map_err(|error| self.fail(error))?;
        Ok(*self.rows.get_or_init(|| rows))
    }
}

// SAFETY: the struct is `repr(C)` and starts with `sqlite3_vtab`.
unsafe impl VTab for VirtualTable {
    type Aux = Source;
    type Cursor<'a> = Cursor<'a>;

    fn connect(
        _: &mut VTabConnection,
        source: Option<&Source>,
        _: &str,
        _: &str,
        _: &str,
        _: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        let source = source.expect("`register` passes the source").clone();
        let columns = source.table.columns();
        let declared: Vec<_> =
            columns.iter().map(|column| format!("\"{}\" {}", column.name, sql_type(column.kind))).collect();
        let declaration = CString::new(format!("create table x({})", declared.join(", ")))?;
        let (base, rows, plans) = Default::default();
        Ok((declaration.into(), Self { base, source, columns, rows, plans }))
    }

    /// SQLite builds no automatic index on a virtual table, so we take on the equalities of a join.
    /// It checks each of them again, which leaves us free to give rows that do not match.
    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        use IndexConstraintOp::{SQLITE_INDEX_CONSTRAINT_EQ as EQUALS, SQLITE_INDEX_CONSTRAINT_IS as IS};

        let mut joined = Vec::new();
        for (number, constraint) in info.constraints().enumerate() {
            if constraint.is_usable()
                && constraint.column() >= 0
                && matches!(constraint.operator(), EQUALS | IS)
                && info.collation(number)?.eq_ignore_ascii_case("binary")
                // Constants and lists need only one pass, and no index.
                && info.rhs_value(number)?.is_none()
                && !info.is_in_constraint(number)?
            {
                joined.push((number, constraint.column(), constraint.operator() == IS));
            }
        }

        let used = joined.iter().fold(info.col_used(), |used, (_, column, _)| used | 1 << column);
        let mut keys = Vec::new();
        for (number, column, matches_null) in joined {
            let is_text = self.columns[column as usize].kind == ColumnType::Text;
            keys.push(Key { position: position_among(used, column), is_text, matches_null });
            info.constraint_usage(number).set_argv_index(keys.len() as c_int);
        }
        if keys.is_empty() {
            info.set_estimated_cost(CLAIMED_ROWS as f64);
            info.set_estimated_rows(CLAIMED_ROWS);
        } else {
            // Grows with the table, so that the smaller side is the one indexed.
            let cost = (self.count_rows()?.clamp(1, 10_000 * CLAIMED_ROWS) as f64).sqrt();
            info.set_estimated_cost(1.0 + cost / keys.len() as f64);
            info.set_estimated_rows(1 + 8 / keys.len() as i64);
        }

        let mut plans = self.plans.borrow_mut();
        info.set_idx_num(plans.len() as c_int);
        plans.push(Plan { used, keys: keys.into(), has_run: false, index: None });
        Ok(true)
    }

    fn open(&self) -> Result<Cursor<'_>> {
        Ok(Cursor::new(self))
    }
}

fn sql_type(kind: ColumnType) -> &'static str {
    match kind {
        ColumnType::Integer | ColumnType::Boolean => "integer",
        ColumnType::Double => "real",
        ColumnType::Text => "text",
    }
}
