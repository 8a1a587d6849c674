//! One JSON object at a time, in a buffer that is used again.

use serde::Serialize;
use serde_json::value::RawValue;
use std::io::Write;
use wakeline_trace::read::Value;

#[derive(Default)]
pub struct Json(Vec<u8>);

impl Json {
    /// Starts a new object, after `separator`.
    pub fn begin(&mut self, separator: &str) -> &mut Self {
        self.0.clear();
        self.raw(separator).raw("{")
    }

    pub fn field(&mut self, key: &str, value: impl Serialize) -> &mut Self {
        self.key(key).serialize(value)
    }

    /// Leaves out what is unknown.
    pub fn known(&mut self, key: &str, value: Option<impl Serialize>) -> &mut Self {
        match value {
            Some(value) => self.field(key, value),
            None => self,
        }
    }

    /// A column of a row. That named `args` holds JSON.
    pub fn column(&mut self, name: &str, value: Value) -> &mut Self {
        match value {
            Value::Null => self,
            Value::Integer(number) => self.field(name, number),
            Value::Double(number) => self.field(name, number),
            Value::Text(text) => match (name == "args").then(|| serde_json::from_str(text)) {
                Some(Ok(json)) => self.json(name, json),
                _ => self.field(name, text),
            },
        }
    }

    /// On one line. In JSON a line break can only be white space.
    pub fn json(&mut self, key: &str, json: &RawValue) -> &mut Self {
        self.key(key).0.extend(json.get().bytes().filter(|byte| !b"\r\n".contains(byte)));
        self
    }

    /// Exact, as a double would not be.
    pub fn microseconds(&mut self, key: &str, nanoseconds: i64) -> &mut Self {
        let (sign, size) = (if nanoseconds < 0 { "-" } else { "" }, nanoseconds.unsigned_abs());
        write!(self.key(key).0, "{sign}{}.{:03}", size / 1000, size % 1000).expect("memory takes any write");
        self
    }

    pub fn open(&mut self, key: &str) -> &mut Self {
        self.key(key).raw("{")
    }

    pub fn close(&mut self) -> &mut Self {
        self.raw("}")
    }

    pub fn key(&mut self, key: &str) -> &mut Self {
        let separator = if self.0.ends_with(b"{") { "" } else { "," };
        self.raw(separator).serialize(key).raw(":")
    }

    pub fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn serialize(&mut self, value: impl Serialize) -> &mut Self {
        serde_json::to_writer(&mut self.0, &value).expect("texts and numbers are JSON");
        self
    }
}
