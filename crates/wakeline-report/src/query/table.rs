use super::RowWriter;
use crate::grid::grid;
use crate::names::printable;
use std::io::{self, Write};
use std::mem;
use wakeline_trace::read::Value;

/// Column widths need the rows in memory, so a long result comes as pages with a header each.
const PAGE_ROWS: usize = 1000;

pub struct TableWriter {
    header: Vec<String>,
    is_number: Vec<bool>,
    page: Vec<Vec<String>>,
}

impl TableWriter {
    pub fn new(columns: &[String]) -> Self {
        let header = columns.iter().map(|name| printable(name).into()).collect();
        Self { header, is_number: vec![false; columns.len()], page: Vec::new() }
    }
}

impl RowWriter for TableWriter {
    fn row(&mut self, values: &[Value], out: &mut dyn Write) -> io::Result<()> {
        if self.page.len() == PAGE_ROWS {
            self.finish(out)?;
            writeln!(out)?;
        }
        let cells = values.iter().zip(&mut self.is_number).map(|(value, is_number)| {
            *is_number |= matches!(value, Value::Integer(_) | Value::Double(_));
            match value {
                Value::Null => "NULL".into(),
                Value::Integer(value) => value.to_string(),
                Value::Double(value) => format!("{value:?}"),
                Value::Text(text) => printable(text).into(),
            }
        });
        self.page.push(cells.collect());
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(
            grid(&self.header, mem::take(&mut self.page), |column| self.is_number[column]).as_bytes(),
        )
    }
}
