//! One CSV file, row by row.

use super::columns::Column;
use super::header::{Header, lines_in};
use super::row::{Fault, Row};
use crate::import::input::{HEAD_BYTES, Input, MOST_RECORD_BYTES};
use crate::import::{Error, Result};
use foldhash::HashSet;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::Path;

/// The parser keeps a word for each.
const MOST_SEPARATORS: usize = 1 << 20;
const MOST_LAST_CELLS: usize = 4096;
const LONGEST_NUMBER: usize = 40;

pub struct Table<'a> {
    path: &'a Path,
    pub header: Header,
    input: Input,
    head: Vec<u8>,
    pub decimal_mark: Option<char>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Whole,
    Cut,
    /// The last line has no end, and its last number could be the start of a longer one.
    Doubtful,
}

impl<'a> Table<'a> {
    /// `None` if it breaks off within its header.
    pub fn open(path: &'a Path) -> Result<Option<Self>> {
        let mut input = Input::open(path)?;
        let head = input.head(path)?;
        let hint = "give rocprofv3's CSV files with the header that it wrote, or see docs/import.md for the other formats";
        let header =
            Header::find(&head).map_err(|(line, cause)| Error::new(path, Some(line), cause, hint))?;
        Ok(header.map(|header| {
            let decimal_mark = (header.separator == b',').then_some('.');
            Self { path, header, input, head, decimal_mark }
        }))
    }

    /// `visit` says whether to go on. It must keep nothing of a row that it finds fault with.
    pub fn each_row(
        mut self,
        mut visit: impl FnMut(&Row) -> std::result::Result<bool, Fault>,
    ) -> Result<Ending> {
        let (header, path) = (&self.header, self.path);
        let (above, head) = self.head.split_at(header.offset);
        let mut line = 1 + lines_in(above, header.line_end);
        let source = Cursor::new(head).chain(&mut self.input.text);
        let source = Kept { source, bytes: Vec::new(), start: 0, separator: header.separator, separators: 0 };
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(header.separator)
            .buffer_capacity(HEAD_BYTES)
            .from_reader(source);
        let (mut cells, mut last_cells) = (csv::ByteRecord::new(), LastCells::default());
        let (mut offset, mut ending, mut unended) = (0, Ending::Whole, None);
        loop {
            let outcome = reader.read_byte_record(&mut cells);
            let length = (reader.position().byte() - offset) as usize;
            let kept = reader.get_mut();
            let rest = &kept.bytes[kept.start..];
            let blank = rest.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
            let own_line = line + lines_in(&rest[..blank], header.line_end);
            if !outcome.map_err(|error| unparsed(path, own_line, &error))? {
                break;
            }
            if length > MOST_RECORD_BYTES {
                return Err(too_long(path, own_line));
            }
            offset += length as u64;
            let raw = kept.take_row(length);
            line += lines_in(raw, header.line_end);
            let raw = &raw[blank.min(length)..];
            if cells == header.cells || cells.iter().all(|cell| cell.trim_ascii().is_empty()) && raw != b"\""
            {
                continue;
            }
            let mended = mend_quotes(header, raw);
            let is_mended = mended.is_some();
            cells = mended.unwrap_or(cells);
            if !matches!(raw.last(), Some(b'\r' | b'\n')) {
                let is_in_quotes = !is_mended && memchr::memchr_iter(b'"', raw).count() % 2 == 1;
                // Otherwise the quote may have swallowed whole rows.
                if !is_in_quotes || lines_in(raw, header.line_end) == 0 {
                    unended = Some((own_line, is_in_quotes));
                    break;
                }
            }
            let row = Row::new(header, &cells, self.decimal_mark);
            if !row.and_then(|row| visit(&row)).map_err(|fault| fault.at(path, own_line))? {
                return Ok(Ending::Whole);
            }
            last_cells.add(header, &cells);
        }
        drop(reader);
        if self.input.cut.is_set() {
            return Ok(Ending::Cut);
        }
        if let Some((line, is_in_quotes)) = unended {
            ending = if is_in_quotes { Ending::Cut } else { last_cells.judge(header, &cells) };
            let is_last = |column| header.places[column as usize] == Some(cells.len() - 1);
            if ending != Ending::Cut {
                match Row::new(header, &cells, self.decimal_mark).and_then(|row| visit(&row)) {
                    Ok(_) => {}
                    Err(Fault::Malformed(column, _)) if column.is_none_or(is_last) => ending = Ending::Cut,
                    Err(fault) => return Err(fault.at(path, line)),
                }
            }
        }
        Ok(ending)
    }
}

fn unparsed(path: &Path, line: u64, error: &csv::Error) -> Error {
    match error.kind() {
        csv::ErrorKind::Io(error) if error.kind() == ErrorKind::QuotaExceeded => too_long(path, line),
        _ => Error::unreadable(path, Some(line), error),
    }
}

fn too_long(path: &Path, line: u64) -> Error {
    let cause =
        format!("the row has more than {} MiB or {MOST_SEPARATORS} separators", MOST_RECORD_BYTES >> 20);
    Error::new(path, Some(line), cause, "look there for a quote that is not closed")
}

/// Keeps the text of the row that is being parsed, and refuses to feed one that is too long.
struct Kept<R> {
    source: R,
    bytes: Vec<u8>,
    start: usize,
    separator: u8,
    separators: usize,
}

impl<R> Kept<R> {
    fn take_row(&mut self, length: usize) -> &[u8] {
        self.start += length;
        self.separators = 0;
        &self.bytes[self.start - length..self.start]
    }
}

impl<R: Read> Read for Kept<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.drain(..std::mem::take(&mut self.start));
        if self.bytes.len() > MOST_RECORD_BYTES || self.separators > MOST_SEPARATORS {
            return Err(ErrorKind::QuotaExceeded.into());
        }
        let length = self.source.read(buffer)?;
        self.bytes.extend_from_slice(&buffer[..length]);
        self.separators += memchr::memchr_iter(self.separator, &buffer[..length]).count();
        Ok(length)
    }
}

/// rocprofv3 does not escape the quotes in a marker's message. No other cell of its row can have a comma.
fn mend_quotes(header: &Header, raw: &[u8]) -> Option<csv::ByteRecord> {
    let before = header.places[Column::Function as usize]?;
    let is_as_written = header.is_quoted && header.places.iter().flatten().count() == header.cells.len();
    let is_comma = |byte: &u8| *byte == b',';
    let mut cells: Vec<_> = raw.trim_ascii_end().splitn(before + 1, is_comma).collect();
    let mut after: Vec<_> = cells.pop()?.rsplitn(header.cells.len() - before, is_comma).collect();
    let message = after.pop()?.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    let has_lone_quote =
        message.chunk_by(|one, other| one == other).any(|run| run[0] == b'"' && run.len() % 2 == 1);
    // Otherwise a quote that was never closed has swallowed the next row.
    let is_one_row = !message.windows(2).any(|pair| pair == b"\n\"");
    (is_as_written && has_lone_quote && is_one_row)
        .then(|| cells.into_iter().chain([message]).chain(after.into_iter().rev()).collect())
}

/// Numbers that ended earlier rows. They are all there is to tell whether the last row's is whole.
#[derive(Default)]
struct LastCells(HashSet<Box<[u8]>>);

impl LastCells {
    /// An end time that is cut shows by being before its start.
    fn of<'a>(header: &Header, cells: &'a csv::ByteRecord) -> Option<&'a [u8]> {
        let (column, place) = header.last;
        let is_number =
            |cell: &&[u8]| cell.len() < LONGEST_NUMBER && cell.first().is_some_and(u8::is_ascii_digit);
        cells.get(place).filter(is_number).filter(|_| column != Column::End && place + 1 == cells.len())
    }

    fn add(&mut self, header: &Header, cells: &csv::ByteRecord) {
        if let Some(cell) = Self::of(header, cells).filter(|&cell| !self.0.contains(cell)) {
            if self.0.len() == MOST_LAST_CELLS {
                self.0.clear();
            }
            self.0.insert(cell.into());
        }
    }

    fn judge(&self, header: &Header, cells: &csv::ByteRecord) -> Ending {
        if cells.len() < header.cells.len() && header.is_quoted
            || cells.get(header.last.1) == Some(b"") && !self.0.is_empty()
        {
            return Ending::Cut;
        }
        let Some(cell) = Self::of(header, cells) else { return Ending::Whole };
        let begins_another = self.0.iter().any(|seen| seen.len() > cell.len() && seen.starts_with(cell));
        let is_shortest = self.0.iter().all(|seen| seen.len() > cell.len());
        match (self.0.contains(cell), begins_another) {
            _ if self.0.is_empty() => Ending::Doubtful,
            (true, true) => Ending::Doubtful,
            (false, true) => Ending::Cut,
            _ if is_shortest => Ending::Cut,
            _ => Ending::Whole,
        }
    }
}
