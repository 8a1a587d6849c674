//! A temporary database for what does not fit in memory. SQLite sorts it on disk, and deletes it.

use crate::import::{Error, Result};
use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension, Params, Row};
use std::cell::RefCell;
use std::path::Path;

const MOST_REMEMBERED_BYTES: usize = 4 << 20;

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let cause = format_args!("cannot keep a temporary file: {error}");
        Self::new(Path::new("import"), None, cause, "set TMPDIR to a folder with more free space")
    }
}

pub struct Scratch {
    database: Connection,
    /// The numbers of recent texts, and their size.
    numbers: RefCell<(HashMap<Box<str>, i64>, usize)>,
}

impl Scratch {
    pub fn new(schema: &str) -> Result<Self> {
        let database = Connection::open("")?;
        database.set_prepared_statement_cache_capacity(32);
        database.execute_batch(
            "pragma journal_mode = off; pragma temp_store = file; pragma cache_size = -8192;
             begin; create table texts(text)",
        )?;
        database.execute_batch(schema)?;
        Ok(Self { database, numbers: RefCell::default() })
    }

    /// Whether it changed a row.
    pub fn change(&self, sql: &str, values: impl Params) -> Result<bool> {
        Ok(self.database.prepare_cached(sql)?.execute(values)? > 0)
    }

    pub fn find<T>(&self, sql: &str, key: impl Params) -> Result<Option<T>>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
    {
        Ok(self.database.prepare_cached(sql)?.query_row(key, |row| T::try_from(row)).optional()?)
    }

    pub fn each<T>(&self, sql: &str, mut visit: impl FnMut(T) -> Result<()>) -> Result<()>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
    {
        let mut statement = self.database.prepare(sql)?;
        statement.query_map([], |row| T::try_from(row))?.try_for_each(|row| visit(row?))
    }

    /// Stands for a text in other tables, since a kernel's name may have thousands of bytes.
    pub fn number(&self, text: &str) -> Result<i64> {
        let (numbers, bytes) = &mut *self.numbers.borrow_mut();
        if let Some(&number) = numbers.get(text) {
            return Ok(number);
        }
        if *bytes > MOST_REMEMBERED_BYTES {
            numbers.clear();
            *bytes = 0;
        }
        self.change("insert into texts values (?)", [text])?;
        *bytes += text.len() + 64;
        Ok(*numbers.entry(text.into()).or_insert(self.database.last_insert_rowid()))
    }

    pub fn text(&self, number: Option<i64>) -> Result<Option<String>> {
        let Some(number) = number else { return Ok(None) };
        Ok(self.find("select text from texts where rowid = ?", [number])?.map(|(text,)| text))
    }
}
