//! A window that slides over a JSON file, which another thread unpacks.

use crate::import::input::{CutFlag, Input, MOST_RECORD_BYTES};
use crate::import::{Error, Result};
use serde::Deserialize;
use std::fmt::Write;
use std::io::{self, Read};
use std::path::Path;
use std::sync::mpsc::{Receiver, sync_channel};

pub const MOST_DEPTH: usize = 100;
const PIECE_BYTES: u64 = 256 << 10;
const MEND: &str = "mend or delete that event";

pub struct JsonText<'a> {
    pub path: &'a Path,
    pub cut: CutFlag,
    pieces: Receiver<io::Result<String>>,
    window: String,
    at: usize,
    lines_before: u64,
}

/// The file ends before what has begun.
pub struct Cut;

impl<'a> JsonText<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let Input { mut text, cut } = Input::open(path)?;
        let (sender, pieces) = sync_channel(4);
        std::thread::spawn(move || {
            let mut rest = Vec::new();
            while let Some(piece) = next_piece(&mut text, &mut rest).transpose()
                && sender.send(piece).is_ok()
            {}
        });
        Ok(Self { path, cut, pieces, window: String::new(), at: 0, lines_before: 0 })
    }

    pub fn rest(&self) -> &str {
        &self.window[self.at..]
    }

    /// Only over what [`Self::rest`] holds.
    pub fn advance(&mut self, bytes: usize) {
        self.at += bytes;
    }

    pub fn line(&self) -> u64 {
        self.lines_before + count_lines(&self.window[..self.at]) + 1
    }

    pub fn refuse(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(self.path, Some(self.line()), cause, MEND)
    }

    /// False at the end of the file.
    fn read_more(&mut self) -> Result<bool> {
        let Ok(piece) = self.pieces.recv() else { return Ok(false) };
        let piece = piece.map_err(|error| Error::unreadable(self.path, Some(self.line()), error))?;
        self.lines_before = self.line() - 1;
        self.window.drain(..std::mem::take(&mut self.at));
        self.window.push_str(&piece);
        Ok(true)
    }

    /// Passes over white space and the bytes of `ignored`, and gives the next one.
    pub fn peek_past(&mut self, ignored: &[u8]) -> Result<Option<u8>> {
        loop {
            let rest = self.rest().as_bytes();
            match rest.iter().position(|byte| !byte.is_ascii_whitespace() && !ignored.contains(byte)) {
                Some(place) => {
                    self.at += place;
                    return Ok(Some(self.window.as_bytes()[self.at]));
                }
                None => self.at = self.window.len(),
            }
            if !self.read_more()? {
                return Ok(None);
            }
        }
    }

    /// The value that comes next and its length, or `None` if the window holds only its beginning.
    pub fn parse<'b, T: Deserialize<'b>>(&'b self) -> Result<Option<(T, usize)>> {
        let mut values = serde_json::Deserializer::from_str(self.rest()).into_iter();
        match values.next() {
            Some(Ok(value)) => Ok(Some((value, values.byte_offset()))),
            // The parser takes a number that breaks off for a wrong one.
            Some(Err(error)) if !error.is_eof() && !self.is_at_end(&error) => {
                let cause = error.to_string();
                let cause: String = cause
                    .rsplit_once(" at line ")
                    .map_or(&*cause, |parts| parts.0)
                    .chars()
                    .take(200)
                    .collect();
                let line = self.line() + error.line().saturating_sub(1) as u64;
                Err(Error::new(
                    self.path,
                    Some(line),
                    format_args!("this is not a trace event: {cause}, near `{}`", self.near(&error)),
                    MEND,
                ))
            }
            _ => Ok(None),
        }
    }

    /// A whole trace may be one line.
    fn near(&self, error: &serde_json::Error) -> String {
        let line = self.rest().lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let [start, end] =
            [error.column().saturating_sub(40), error.column() + 10].map(|at| at.min(line.len()));
        String::from_utf8_lossy(&line.as_bytes()[start..end]).into()
    }

    fn is_at_end(&self, error: &serde_json::Error) -> bool {
        let last_line = self.rest().rsplit('\n').next().unwrap_or_default();
        let ends_in_number = last_line.ends_with(['-', '+', '.', 'e', 'E']);
        ends_in_number && error.line() as u64 > count_lines(self.rest()) && error.column() >= last_line.len()
    }

    /// Makes room for a value that [`Self::parse`] found no end of.
    pub fn widen(&mut self) -> Result<std::result::Result<(), Cut>> {
        let before = self.rest().len();
        if before >= MOST_RECORD_BYTES {
            return Err(self.refuse(format_args!("an event is longer than {} MiB", MOST_RECORD_BYTES >> 20)));
        }
        while self.read_more()? && self.rest().len() < (2 * before).min(MOST_RECORD_BYTES) {}
        Ok(if self.rest().len() > before { Ok(()) } else { Err(Cut) })
    }

    /// Passes over a value of any length, up to the comma or bracket that follows it.
    pub fn skip_value(&mut self) -> Result<std::result::Result<(), Cut>> {
        let mut nesting = Nesting::default();
        loop {
            let end = self.rest().bytes().position(|byte| nesting.is_ended_by(byte));
            self.at = end.map_or(self.window.len(), |end| self.at + end);
            match end {
                Some(_) if nesting.depth > MOST_DEPTH => return Err(self.refuse(too_deep())),
                Some(_) => return Ok(Ok(())),
                None if !self.read_more()? => return Ok(Err(Cut)),
                None => {}
            }
        }
    }
}

pub fn too_deep() -> String {
    format!("values are nested more than {MOST_DEPTH} deep")
}

pub fn is_too_deep(value: &str) -> bool {
    let mut nesting = Nesting::default();
    value.len() > MOST_DEPTH
        && value.starts_with(['[', '{'])
        && value.bytes().any(|byte| nesting.is_ended_by(byte))
}

#[derive(Default)]
struct Nesting {
    depth: usize,
    is_in_text: bool,
    is_escaped: bool,
}

impl Nesting {
    /// Also true once it is too deep.
    fn is_ended_by(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'"' => self.is_in_text = !self.is_in_text,
            _ if self.is_in_text => self.is_escaped = byte == b'\\',
            b',' | b']' | b'}' if self.depth == 0 => return true,
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth -= 1,
            _ => {}
        }
        self.depth > MOST_DEPTH
    }
}

fn count_lines(text: &str) -> u64 {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64
}

/// DFTracer copies a file's name as it is. A byte that is not UTF-8 becomes `\xNN`, as in our own traces.
fn next_piece(text: &mut impl Read, rest: &mut Vec<u8>) -> io::Result<Option<String>> {
    let mut bytes = std::mem::replace(rest, Vec::with_capacity(PIECE_BYTES as usize + 4));
    if text.take(PIECE_BYTES).read_to_end(&mut bytes)? == 0 {
        return Ok(None);
    }
    let last_begun = bytes.iter().rev().take(3).position(|byte| *byte >= 0xc0);
    rest.extend(last_begun.into_iter().flat_map(|back| bytes.split_off(bytes.len() - back - 1)));
    Ok(Some(String::from_utf8(bytes).unwrap_or_else(|error| {
        let mut piece = String::new();
        for chunk in error.as_bytes().utf8_chunks() {
            piece.push_str(chunk.valid());
            chunk.invalid().iter().for_each(|byte| _ = write!(piece, "\\\\x{byte:02x}"));
        }
        piece
    })))
}
