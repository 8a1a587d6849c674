use super::RowWriter;
use crate::json::harmless;
use std::collections::HashSet;
use std::io::{self, Write};
use wakeline_trace::read::Value;

/// One array of objects, an object a line.
pub struct JsonWriter {
    keys: Vec<String>,
    started: bool,
}

impl JsonWriter {
    /// Parsers keep one value a key, so a repeated name becomes `name:1`, as in SQLite's subqueries.
    pub fn new(columns: &[String]) -> Self {
        let mut taken = HashSet::new();
        let keys = columns.iter().map(|name| {
            let (mut key, mut repeats) = (name.clone(), 0);
            while !taken.insert(key.clone()) {
                repeats += 1;
                key = format!("{name}:{repeats}");
            }
            string(&key)
        });
        Self { keys: keys.collect(), started: false }
    }
}

fn string(text: &str) -> String {
    harmless(serde_json::to_string(text).expect("any text has a JSON form"))
}

impl RowWriter for JsonWriter {
    fn row(&mut self, values: &[Value], out: &mut dyn Write) -> io::Result<()> {
        out.write_all(if self.started { b",\n{" } else { b"[\n{" })?;
        self.started = true;
        for (column, (key, value)) in self.keys.iter().zip(values).enumerate() {
            write!(out, "{}{key}:", if column == 0 { "" } else { "," })?;
            match value {
                Value::Integer(value) => write!(out, "{value}")?,
                Value::Double(value) if value.is_finite() => write!(out, "{value:?}")?,
                Value::Text(text) => out.write_all(string(text).as_bytes())?,
                Value::Null | Value::Double(_) => out.write_all(b"null")?,
            }
        }
        out.write_all(b"}")
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(if self.started { b"\n]\n" } else { b"[]\n" })
    }
}
