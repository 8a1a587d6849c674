//! A record's text: a name and then, if there are arguments, a zero and a JSON object.

use std::fmt::{self, Display, Write as _};
use std::io::Write as _;
use wakeline_spool::record::MAX_TEXT_BYTES;

// The spool cuts long text at the end, which would leave half a JSON object. These limits leave room for
// two strings in which every byte needs an escape.
const MAX_NAME_BYTES: usize = MAX_TEXT_BYTES - 4096;
const MAX_STRING_BYTES: usize = 256;

/// Builds the text in a buffer that is used again for the next record.
pub struct Label<'a> {
    text: &'a mut Vec<u8>,
    has_arguments: bool,
}

impl<'a> Label<'a> {
    pub fn new(buffer: &'a mut Vec<u8>, name: &[u8]) -> Self {
        buffer.clear();
        buffer.extend_from_slice(name.get(..MAX_NAME_BYTES).unwrap_or(name));
        Self { text: buffer, has_arguments: false }
    }

    /// `json` must print as a JSON value.
    pub fn argument(&mut self, key: &str, json: impl Display) {
        self.text.extend_from_slice(if self.has_arguments { b"," } else { b"\0{" });
        self.has_arguments = true;
        // Writing to a vector cannot fail.
        let _ = write!(self.text, "\"{key}\":{json}");
    }

    pub fn finish(self) -> &'a [u8] {
        if self.has_arguments {
            self.text.push(b'}');
        }
        self.text
    }
}

/// Prints any bytes as a JSON string.
pub struct JsonString<'a>(pub &'a [u8]);

impl Display for JsonString<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_char('"')?;
        for character in String::from_utf8_lossy(self.0.get(..MAX_STRING_BYTES).unwrap_or(self.0)).chars() {
            match character {
                '"' | '\\' => write!(out, "\\{character}")?,
                ..' ' => write!(out, "\\u{:04x}", character as u32)?,
                _ => out.write_char(character)?,
            }
        }
        out.write_char('"')
    }
}

/// Prints a float as JSON, which has no number for NaN or infinity.
pub struct JsonFloat<F>(pub F);

impl<F: Copy + Into<f64> + fmt::Debug> Display for JsonFloat<F> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let quote = if self.0.into().is_finite() { "" } else { "\"" };
        write!(out, "{quote}{:?}{quote}", self.0)
    }
}
