use super::reading::open;
use super::streams::{print, remark};
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use wakeline_report::{CsvReader, CsvWriter, JsonWriter, RowWriter, TableWriter, incomplete_note, loss_note};
use wakeline_trace::sql::Database;

/// Runs SQL over a trace's tables
#[derive(clap::Args)]
pub struct Query {
    /// The trace's folder
    trace: PathBuf,

    /// One SELECT in SQLite's dialect, such as "select path, sum(dur_ns) from io group by 1"
    // It may begin with a comment.
    #[arg(allow_hyphen_values = true)]
    sql: String,

    /// How to write the rows
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Aligned columns
    Table,
    /// For programs: every text exactly as it is
    Csv,
    /// CSV in which no text can run as a formula
    Spreadsheet,
    /// One array of objects
    Json,
}

impl Query {
    pub fn execute(self) -> anyhow::Result<()> {
        let trace = open(&self.trace)?;
        let database = Database::new(&trace)?;
        let query = database.prepare(&self.sql)?;
        let columns = query.column_names();
        let mut writer: Box<dyn RowWriter> = match if self.json { Format::Json } else { self.format } {
            Format::Table => Box::new(TableWriter::new(&columns)),
            Format::Csv if io::stdout().is_terminal() => {
                Box::new(CsvWriter::new(&columns, CsvReader::Terminal))
            }
            Format::Csv => Box::new(CsvWriter::new(&columns, CsvReader::Program)),
            Format::Spreadsheet => Box::new(CsvWriter::new(&columns, CsvReader::Spreadsheet)),
            Format::Json => Box::new(JsonWriter::new(&columns)),
        };
        print(|out| {
            query.for_each_row(|row| anyhow::Ok(writer.row(row, out)?))?;
            Ok(writer.finish(out)?)
        })?;
        remark(writer.note());
        remark(loss_note(&trace));
        remark(incomplete_note(&trace));
        Ok(())
    }
}
