//! Hands rows to SQLite: from the files on a plan's first pass, and from an index on later ones.

use super::index::{Index, Key, Wanted};
use super::table::{VirtualTable, position_among};
use crate::read::{Rows, Scan, Value};
use rusqlite::Result;
use rusqlite::types::Null;
use rusqlite::vtab::{Context, Filters, VTabCursor, sqlite3_vtab_cursor};
use std::ffi::{CStr, c_int};
use std::mem;
use std::ops::Range;
use std::sync::Arc;

#[repr(C)]
pub(super) struct Cursor<'a> {
    base: sqlite3_vtab_cursor,
    table: &'a VirtualTable,
    used: u64,
    position: Position,
}

enum Position {
    Ended,
    Streaming(Box<Stream>),
    Indexed(Arc<Index>, Range<usize>),
}

struct Stream {
    scan: Scan,
    keys: Arc<[Key]>,
    wanted: Wanted,
    rows: Option<Rows>,
    row: usize,
    rows_before: i64,
}

impl Stream {
    /// Moves on until the row is a wanted one, or there are no more.
    fn settle(&mut self) -> crate::Result<()> {
        while let Some(rows) = &self.rows {
            let count = rows.indices().end;
            if let Some(row) = (self.row..count).find(|&row| self.wanted.includes(&self.keys, rows, row)) {
                self.row = row;
                break;
            }
            self.rows_before += count as i64;
            (self.rows, self.row) = (self.scan.next().transpose()?, 0);
        }
        Ok(())
    }
}

impl<'a> Cursor<'a> {
    pub fn new(table: &'a VirtualTable) -> Self {
        Self { base: Default::default(), table, used: 0, position: Position::Ended }
    }

    fn start(&mut self, plan: usize, arguments: &Filters) -> crate::Result<Position> {
        let plan = &mut self.table.plans.borrow_mut()[plan];
        let wanted = Wanted::new(&plan.keys, &**arguments);
        self.used = plan.used;
        if !mem::replace(&mut plan.has_run, true) {
            let (mut scan, keys) = (self.table.scan(plan.used), plan.keys.clone());
            let rows = scan.next().transpose()?;
            let mut stream = Stream { scan, keys, wanted, rows, row: 0, rows_before: 0 };
            stream.settle()?;
            return Ok(Position::Streaming(stream.into()));
        }
        let index = match &plan.index {
            Some(index) => index,
            None => plan.index.insert(Index::build(self.table.scan(plan.used), &plan.keys)?.into()),
        };
        Ok(Position::Indexed(index.clone(), index.find(wanted)))
    }

    fn current(&self) -> Option<(&Rows, usize, i64)> {
        match &self.position {
            Position::Streaming(stream) => Some((stream.rows.as_ref()?, stream.row, stream.rows_before)),
            Position::Indexed(index, entries) if !entries.is_empty() => Some(index.locate(entries.start)),
            _ => None,
        }
    }
}

// SAFETY: the struct is `repr(C)` and starts with `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for Cursor<'_> {
    fn filter(&mut self, plan: c_int, _: Option<&CStr>, arguments: &Filters) -> Result<()> {
        self.position = self.start(plan as usize, arguments).map_err(|error| self.table.fail(error))?;
        Ok(())
    }

    fn next(&mut self) -> Result<()> {
        match &mut self.position {
            Position::Ended => {}
            Position::Indexed(_, entries) => entries.start += 1,
            Position::Streaming(stream) => {
                stream.row += 1;
                stream.settle().map_err(|error| self.table.fail(error))?;
            }
        }
        Ok(())
    }

    fn eof(&self) -> bool {
        self.current().is_none()
    }

    fn column(&self, context: &mut Context, column: c_int) -> Result<()> {
        let current = self.current().filter(|_| self.used >> column & 1 == 1);
        match current.map_or(Value::Null, |(rows, row, _)| rows.value(position_among(self.used, column), row))
        {
            Value::Null => context.set_result(Null),
            Value::Integer(value) => context.set_result(value),
            Value::Double(value) => context.set_result(value),
            Value::Text(text) => context.set_result(text),
        }
    }

    fn rowid(&self) -> Result<i64> {
        Ok(self.current().map_or(0, |(_, row, rows_before)| rows_before + row as i64 + 1))
    }
}
