//! A query's rows, written as they come.

mod csv;
mod json;
mod table;

pub use csv::{CsvReader, CsvWriter};
pub use json::JsonWriter;
pub use table::TableWriter;

use std::io::{self, Write};
use wakeline_trace::read::Value;

pub trait RowWriter {
    fn row(&mut self, values: &[Value], out: &mut dyn Write) -> io::Result<()>;
    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()>;

    /// What the user should know about the rows that were written.
    fn note(&self) -> Option<String> {
        None
    }
}
