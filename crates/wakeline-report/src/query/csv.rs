use super::RowWriter;
use crate::names::printable;
use crate::units::counted;
use std::io::{self, Write};
use wakeline_trace::read::Value;

/// Quotes all text and nothing else, so that NULL differs from an empty text and 7 from "7". The
/// `csv` crate cannot tell either pair apart.
pub struct CsvWriter {
    /// Until it is written, which is once the query has shown that it runs.
    header: Option<Vec<String>>,
    to_terminal: bool,
    formulas: i64,
}

impl CsvWriter {
    pub fn new(columns: &[String], to_terminal: bool) -> Self {
        Self { header: Some(columns.into()), to_terminal, formulas: 0 }
    }

    fn header(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let Some(names) = self.header.take() else { return Ok(()) };
        self.line(&names.iter().map(|name| Value::Text(name)).collect::<Vec<_>>(), out)
    }

    fn line(&self, values: &[Value], out: &mut dyn Write) -> io::Result<()> {
        for (column, value) in values.iter().enumerate() {
            if column > 0 {
                out.write_all(b",")?;
            }
            match *value {
                Value::Null => {}
                Value::Integer(value) => write!(out, "{value}")?,
                Value::Double(value) => write!(out, "{value:?}")?,
                Value::Text(text) => {
                    let text = if self.to_terminal { printable(text) } else { text.into() };
                    write!(out, "\"{}\"", text.replace('"', "\"\""))?;
                }
            }
        }
        out.write_all(b"\n")
    }
}

impl RowWriter for CsvWriter {
    fn row(&mut self, values: &[Value], out: &mut dyn Write) -> io::Result<()> {
        let texts = values.iter().filter_map(|value| value.text());
        self.formulas +=
            texts.filter(|text| text.trim_start().starts_with(['=', '+', '-', '@'])).count() as i64;
        self.header(out)?;
        self.line(values, out)
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.header(out)
    }

    /// The usual defence, a leading apostrophe, would change the text for every program that reads it.
    fn note(&self) -> Option<String> {
        (self.formulas > 0).then(|| {
            format!(
                "note: {} with =, +, - or @, which a spreadsheet may run as a formula\n\
                 hint: import the file with those columns as text; do not just open it\n",
                counted(self.formulas, "text starts", "texts start")
            )
        })
    }
}
