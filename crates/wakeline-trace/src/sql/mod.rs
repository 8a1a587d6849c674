//! SQLite over a trace. Each table is a virtual table that streams the columns a query uses.

mod cursor;
mod functions;
mod index;
mod table;

use crate::manifest::Manifest;
use crate::read::Value;
use crate::{Error, Result, Table, Trace};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode};
use std::sync::{Arc, Mutex};

/// Carries a reader's error past SQLite, which would keep only its text.
type Failure = Arc<Mutex<Option<Error>>>;

pub struct Database {
    connection: Connection,
    failure: Failure,
    manifest: Manifest,
}

impl Database {
    pub fn new(trace: &Trace) -> Result<Self> {
        let failure = Failure::default();
        let connect = || {
            let connection = Connection::open_in_memory()?;
            // Large sorts spill to disk.
            connection.execute_batch("pragma temp_store = file; pragma cache_size = -32768")?;
            functions::register(&connection)?;
            for &table in Table::ALL {
                table::register(&connection, trace, table, &failure)?;
            }
            Ok(connection)
        };
        let connection = connect().map_err(|error| explain(error, "", &failure))?;
        Ok(Self { connection, failure, manifest: trace.manifest.clone() })
    }

    pub fn prepare<'a>(&'a self, sql: &'a str) -> Result<Query<'a>> {
        let statement = self.connection.prepare(sql).map_err(|error| explain(error, sql, &self.failure))?;
        // SQLite calls ATTACH read-only although it creates a file; it gives no columns.
        if statement.column_count() == 0 || !statement.readonly() {
            return Err(not_one_select());
        }
        Ok(Query { statement, sql, failure: &self.failure })
    }

    /// For a query of our own, whose width is known.
    pub fn for_each_row<const COLUMNS: usize, E: From<Error>>(
        &self,
        sql: &str,
        mut visit: impl FnMut([Value; COLUMNS]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.prepare(sql)?.for_each_row(|row| visit(row.try_into().expect("the query has that many columns")))
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }
}

pub struct Query<'a> {
    statement: rusqlite::Statement<'a>,
    sql: &'a str,
    failure: &'a Failure,
}

impl Query<'_> {
    pub fn column_names(&self) -> Vec<String> {
        self.statement.column_names().map(String::from).collect()
    }

    /// Blobs, and text that is not UTF-8, come escaped as in [`crate::Text::escape`].
    pub fn for_each_row<E: From<Error>>(
        mut self,
        mut visit: impl FnMut(&[Value]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let explain = |error| explain(error, self.sql, self.failure);
        let width = self.statement.column_count();
        let mut rows = self.statement.query([]).map_err(explain)?;
        while let Some(row) = rows.next().map_err(explain)? {
            let mut escaped = Vec::new();
            let mut values = Vec::with_capacity(width);
            for column in 0..width {
                values.push(match row.get_ref(column).map_err(explain)? {
                    ValueRef::Null => Value::Null,
                    ValueRef::Integer(value) => Value::Integer(value),
                    ValueRef::Real(value) => Value::Double(value),
                    ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                        str::from_utf8(bytes).map(Value::Text).unwrap_or_else(|_| {
                            escaped.push((column, crate::Text::escape(bytes)));
                            Value::Null
                        })
                    }
                });
            }
            for (column, text) in &escaped {
                values[*column] = text.get().map_or(Value::Null, Value::Text);
            }
            visit(&values)?;
        }
        Ok(())
    }
}

fn not_one_select() -> Error {
    Error::Query {
        cause: "it is not a single statement that reads rows".into(),
        hint: "a trace is read-only; give one SELECT, as in \"select * from io limit 10\"".into(),
    }
}

fn explain(error: rusqlite::Error, sql: &str, failure: &Failure) -> Error {
    if let Some(error) = failure.lock().ok().and_then(|mut failure| failure.take()) {
        return error;
    }
    let out_of_space = matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DiskFull | ErrorCode::CannotOpen | ErrorCode::SystemIoFailure)
    );
    let cause = match error {
        rusqlite::Error::MultipleStatement => return not_one_select(),
        rusqlite::Error::SqlInputError { msg, .. } => msg,
        error => error.to_string(),
    };
    let hint = if out_of_space {
        "large sorts use temporary files; set TMPDIR to a folder with free space".into()
    } else if cause.ends_with("may not be modified") {
        return not_one_select();
    } else if cause.starts_with("no such column") && tables_named_in(sql).next().is_some() {
        tables_named_in(sql).map(columns_of).collect::<Vec<_>>().join("\n      ")
    } else {
        let tables: Vec<_> = Table::ALL.iter().map(|table| table.name()).collect();
        format!("write a SELECT in SQLite's dialect over {}", tables.join(", "))
    };
    Error::Query { cause, hint }
}

fn tables_named_in(sql: &str) -> impl Iterator<Item = Table> {
    let words = || sql.split(|character: char| !character.is_alphanumeric() && character != '_');
    Table::ALL
        .iter()
        .copied()
        .filter(move |table| words().any(|word| word.eq_ignore_ascii_case(table.name())))
}

fn columns_of(table: Table) -> String {
    let names: Vec<_> = table.columns().iter().map(|column| column.name).collect();
    format!("{} has {}", table.name(), names.join(", "))
}
