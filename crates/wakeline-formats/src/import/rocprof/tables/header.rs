//! Finds a table's header and separator, below whatever a spreadsheet or a person has put above it.

use super::columns::{Column, Kind};
use crate::import::input::HEAD_BYTES;

const MOST_LINES_ABOVE: usize = 100;
const FIRST_COLUMNS: [&str; 8] =
    ["Kind", "Domain", "Guid", "Pid", "Correlation_Id", "Sample_Timestamp", "Name", "Node_Id"];

pub struct Header {
    pub kind: Kind,
    pub separator: u8,
    pub cells: csv::ByteRecord,
    /// By `Column`.
    pub places: Vec<Option<usize>>,
    /// The last of our columns, and its place.
    pub last: (Column, usize),
    /// Where its line starts in the file.
    pub offset: usize,
    pub line_end: &'static [u8],
    /// Whether it is still as rocprofv3 wrote it.
    pub is_quoted: bool,
}

impl Header {
    /// `None` if the file breaks off before its first row.
    pub fn find(head: &[u8]) -> Result<Option<Self>, (u64, String)> {
        let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let starts_like =
            |name: &&str| format!("\"{name}\"").bytes().zip(head).all(|(one, other)| one == *other);
        if !head.iter().any(is_end) && head.len() < HEAD_BYTES && FIRST_COLUMNS.iter().any(starts_like) {
            return Ok(None);
        }
        let (mut offset, mut complaint) = (0, None);
        for line in head.split(is_end).take(2 * MOST_LINES_ABOVE) {
            let rest = &head[offset + line.len()..];
            let line_end =
                [&b"\r\n"[..], b"\r"].into_iter().find(|end| rest.starts_with(end)).unwrap_or(b"\n");
            for separator in *b",;\t|" {
                match Self::read(line, separator, offset, line_end) {
                    Ok(Some(header)) => return Ok(Some(header)),
                    Ok(None) => {}
                    Err(cause) => {
                        complaint = complaint.or(Some((1 + lines_in(&head[..offset], line_end), cause)))
                    }
                }
            }
            offset += line.len() + 1;
        }
        Err(complaint.unwrap_or((1, "it has no header with the columns of one of rocprofv3's tables".into())))
    }

    fn read(
        line: &[u8],
        separator: u8,
        offset: usize,
        line_end: &'static [u8],
    ) -> Result<Option<Self>, String> {
        let mut reader = csv::ReaderBuilder::new().delimiter(separator).from_reader(line);
        let Ok(cells) = reader.byte_headers().cloned() else { return Ok(None) };
        let named: Vec<_> =
            cells.iter().zip(0..).filter_map(|(cell, place)| Some((Column::named(cell)?, place))).collect();
        let has = |wanted: &Column| named.iter().any(|(column, _)| column == wanted);
        let found = Kind::ALL.iter().find(|(_, telling, _)| telling.iter().any(has));
        let (Some(&(kind, telling, needed)), Some(&last), 2..) = (found, named.last(), cells.len()) else {
            return Ok(None);
        };
        if let Some(missing) = telling.iter().chain(needed).find(|column| !has(column)) {
            return Err(format!("the header has no column {}", missing.name()));
        }
        let mut places = vec![None; Column::ALL.len()];
        for (column, place) in named {
            if places[column as usize].replace(place).is_some() {
                return Err(format!("the header has two columns {}", column.name()));
            }
        }
        let is_quoted = separator == b',' && line.starts_with(b"\"") && line.ends_with(b"\"");
        Ok(Some(Self { kind, separator, cells, places, last, offset, line_end, is_quoted }))
    }
}

pub fn lines_in(text: &[u8], line_end: &[u8]) -> u64 {
    memchr::memchr_iter(line_end[line_end.len() - 1], text).count() as u64
}
