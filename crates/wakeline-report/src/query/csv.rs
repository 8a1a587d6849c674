use super::RowWriter;
use crate::names::printable;
use crate::units::counted;
use std::io::{self, Write};
use wakeline_trace::formulas::{inert, is_formula};
use wakeline_trace::read::Value;

/// Who the text is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CsvReader {
    /// Gets every text exactly.
    Program,
    Terminal,
    Spreadsheet,
}

/// Quotes all text and nothing else, so that NULL differs from an empty text and 7 from "7". The
/// `csv` crate cannot tell either pair apart.
pub struct CsvWriter {
    /// Until it is written, which is once the query has shown that it runs.
    header: Option<Vec<String>>,
    reader: CsvReader,
    formulas: i64,
}

impl CsvWriter {
    pub fn new(columns: &[String], reader: CsvReader) -> Self {
        Self { header: Some(columns.into()), reader, formulas: 0 }
    }

    fn header(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let Some(names) = self.header.take() else { return Ok(()) };
        if self.reader == CsvReader::Spreadsheet {
            // Without this mark Excel does not take the file for UTF-8.
            out.write_all("\u{feff}".as_bytes())?;
        }
        self.line(&names.iter().map(|name| Value::Text(name)).collect::<Vec<_>>(), out)
    }

    fn line(&mut self, values: &[Value], out: &mut dyn Write) -> io::Result<()> {
        for (column, value) in values.iter().enumerate() {
            if column > 0 {
                out.write_all(b",")?;
            }
            match *value {
                Value::Null => {}
                Value::Integer(value) => write!(out, "{value}")?,
                Value::Double(value) => write!(out, "{value:?}")?,
                Value::Text(text) => {
                    let text = match self.reader {
                        CsvReader::Program => text.into(),
                        CsvReader::Terminal => printable(text),
                        CsvReader::Spreadsheet => inert(&printable(text)).into_owned().into(),
                    };
                    self.formulas += i64::from(is_formula(&text));
                    write!(out, "\"{}\"", text.replace('"', "\"\""))?;
                }
            }
        }
        out.write_all(b"\n")
    }
}

impl RowWriter for CsvWriter {
    fn row(&mut self, values: &[Value], out: &mut dyn Write) -> io::Result<()> {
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
                 hint: for a file to open in one, use --format spreadsheet\n",
                counted(self.formulas, "text starts", "texts start")
            )
        })
    }
}
