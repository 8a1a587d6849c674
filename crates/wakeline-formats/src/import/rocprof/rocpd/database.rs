//! A database that we do not trust. Nothing in it is run: its real tables are read from start to end, and that is all.

use crate::import::input::MOST_RECORD_BYTES;
use crate::import::{Error, Result};
use rusqlite::config::DbConfig;
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags};
use std::collections::BTreeSet;
use std::fmt::{Display, Write};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use wakeline_trace::Text;

/// For all of SQLite, which holds a file's whole schema and each value that it reads.
const MOST_HEAP_BYTES: i64 = 96 << 20;
const HINT: &str = "give a database as rocprofv3 wrote it, or turn it into CSV files with `rocpd convert`";

pub struct Database<'a> {
    path: &'a Path,
    connection: Connection,
    bytes: u64,
    /// Whether it is truncated, or its writer never finished.
    pub is_cut: bool,
    pub tables: BTreeSet<String>,
}

pub enum Fault {
    /// As a row would also be if the file broke off in it, or before what it refers to.
    Malformed(String),
    Elsewhere(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Elsewhere(error)
    }
}

pub type Outcome<T> = std::result::Result<T, Fault>;

impl<'a> Database<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let unreadable = |error| Error::unreadable(path, None, error);
        let (file, mut header) = (File::open(path).map_err(unreadable)?, [0; 32]);
        let bytes = file.metadata().map_err(unreadable)?.len();
        file.read_at(&mut header, 0).map_err(unreadable)?;
        if !header.starts_with(b"SQLite") {
            return Err(Error::new(path, None, "a database cannot be read packed", "unpack it with gunzip"));
        }
        // A page size of 1 stands for 65,536.
        let page_bytes = u32::from_be_bytes([0, header[17], header[16], 0]);
        let pages = u32::from_be_bytes([header[28], header[29], header[30], header[31]]);
        let is_truncated = bytes < u64::from(page_bytes) * u64::from(pages);
        let real = path.canonicalize().map_err(unreadable)?;
        let is_unfinished = ["-journal", "-wal"].iter().any(|suffix| {
            let mut log = real.clone().into_os_string();
            log.push(suffix);
            Path::new(&log).metadata().is_ok_and(|log| log.len() > 0)
        });
        let connection = connect(&real, is_truncated).map_err(|error| Error::new(path, None, error, HINT))?;
        let is_cut = is_truncated || is_unfinished;
        let mut database = Self { path, connection, bytes, is_cut, tables: BTreeSet::new() };
        let mut tables = BTreeSet::new();
        database.select("sqlite_schema", &["type", "name", "rootpage"], "type, name, rootpage", |row| {
            // A virtual table has no page.
            if row.text("type") == Some("table") && row.integer("rootpage")? > Some(0) {
                tables.extend(row.text("name").filter(|name| name.starts_with("rocpd_")).map(String::from));
            }
            Ok(())
        })?;
        database.tables = tables;
        Ok(database)
    }

    pub fn refuse(&self, cause: impl Display) -> Error {
        Error::new(self.path, None, cause, HINT)
    }

    /// A table that is not there has no rows, and a column that is not there is NULL.
    pub fn scan(
        &self,
        table: &str,
        columns: &[&str],
        visit: impl FnMut(&Cells) -> Outcome<()>,
    ) -> Result<()> {
        if !self.tables.contains(table) {
            return Ok(());
        }
        let mut stored = Vec::new();
        let listed = self.connection.pragma(None, "table_xinfo", table, |column| {
            // A generated column is a program.
            if column.get::<_, i64>("hidden")? == 0 {
                stored.push(column.get::<_, String>("name")?);
            }
            Ok(())
        });
        listed.map_err(|error| self.refuse(format_args!("{table}: {error}")))?;
        let quoted =
            columns.iter().map(|name| match stored.iter().any(|own| own.eq_ignore_ascii_case(name)) {
                true => format!("`{name}`"),
                false => "null".into(),
            });
        self.select(table, columns, &quoted.collect::<Vec<_>>().join(", "), visit)
    }

    fn select(
        &self,
        table: &str,
        columns: &[&str],
        list: &str,
        mut visit: impl FnMut(&Cells) -> Outcome<()>,
    ) -> Result<()> {
        let mut number = 0_u64;
        let mut read = || -> Outcome<()> {
            let sql = format!("select {list} from `{}` not indexed", table.replace('`', "``"));
            let mut statement = self.connection.prepare(&sql).map_err(|error| self.fault(&error))?;
            let mut rows = statement.query([]).map_err(|error| self.fault(&error))?;
            // A damaged tree can lead to the same pages over and over. Text that is not UTF-8 grows by its escapes.
            let mut allowance = self.bytes.saturating_mul(8);
            loop {
                number += 1;
                let Some(row) = rows.next().map_err(|error| self.fault(&error))? else { return Ok(()) };
                let values = (0..columns.len()).map(|place| owned(row.get_ref_unwrap(place), columns[place]));
                let cells = Cells { columns, values: values.collect::<Outcome<_>>()? };
                allowance = allowance.checked_sub(16 + cells.text_bytes() as u64).ok_or_else(|| {
                    self.refuse(format_args!("{table} is larger than its file, so it is damaged"))
                })?;
                visit(&cells)?;
            }
        };
        match read() {
            Ok(()) => Ok(()),
            Err(Fault::Malformed(_)) if self.is_cut => Ok(()),
            Err(Fault::Malformed(cause)) => Err(self.refuse(format_args!("{table}, row {number}: {cause}"))),
            Err(Fault::Elsewhere(error)) => Err(error),
        }
    }

    fn fault(&self, error: &rusqlite::Error) -> Fault {
        match error.sqlite_error_code() {
            Some(ErrorCode::OutOfMemory) => self
                .refuse(format_args!("its schema or a value needs more than {} MiB", MOST_HEAP_BYTES >> 20))
                .into(),
            _ => Fault::Malformed(error.to_string()),
        }
    }
}

fn connect(path: &Path, is_truncated: bool) -> rusqlite::Result<Connection> {
    let mut uri = String::from("file:");
    for byte in path.as_os_str().as_bytes() {
        let _ = write!(uri, "%{byte:02x}");
    }
    // Even a reader would otherwise make files beside one that has a write-ahead log.
    uri.push_str("?immutable=1");
    let connection =
        Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    // This writes nothing. It makes SQLite read a file that is shorter than its header says.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, is_truncated)?;
    connection.pragma_update_and_check(None, "hard_heap_limit", MOST_HEAP_BYTES, |_| Ok(()))?;
    connection.pragma_update(None, "cell_size_check", true)?;
    Ok(connection)
}

fn owned(value: ValueRef, column: &str) -> Outcome<Value> {
    Ok(match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(integer) => Value::Integer(integer),
        ValueRef::Real(real) => Value::Real(real),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) if bytes.len() > MOST_RECORD_BYTES => {
            return Err(Fault::Malformed(format!("{column} has more than {} MiB", MOST_RECORD_BYTES >> 20)));
        }
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Value::Text(match str::from_utf8(bytes) {
            Ok(text) => text.into(),
            Err(_) => Text::escape(bytes).get().unwrap_or_default().into(),
        }),
    })
}

/// The values of a row, in the order in which they were asked for.
pub struct Cells<'a> {
    pub columns: &'a [&'a str],
    pub values: Vec<Value>,
}

impl Cells<'_> {
    pub fn value(&self, column: &str) -> &Value {
        let place = self.columns.iter().position(|own| *own == column);
        &self.values[place.expect("the column was asked for")]
    }

    pub fn text(&self, column: &str) -> Option<&str> {
        if let Value::Text(text) = self.value(column) { Some(text) } else { None }
    }

    pub fn real(&self, column: &str) -> Outcome<Option<f64>> {
        match *self.value(column) {
            Value::Real(real) => Ok(Some(real)),
            _ => Ok(self.integer(column)?.map(|integer| integer as f64)),
        }
    }

    pub fn integer(&self, column: &str) -> Outcome<Option<i64>> {
        match *self.value(column) {
            Value::Null => Ok(None),
            Value::Integer(integer) => Ok(Some(integer)),
            _ => Err(Fault::Malformed(format!("{column} is not a whole number of 63 bits"))),
        }
    }

    pub fn needed(&self, column: &str) -> Outcome<i64> {
        self.integer(column)?.ok_or_else(|| Fault::Malformed(format!("it has no {column}")))
    }

    pub fn text_bytes(&self) -> usize {
        self.values.iter().map(|value| if let Value::Text(text) = value { text.len() } else { 0 }).sum()
    }
}
