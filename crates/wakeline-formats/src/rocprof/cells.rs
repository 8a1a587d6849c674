//! Lines of CSV as AMD's tools write them: all text is quoted, and no number is.

use super::files::failed;
use crate::Result;
use std::io::{self, Write};
use wakeline_trace::formulas::inert;

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Unknown,
    Integer(i64),
    Real(f64),
    Text(&'a str),
    /// Needs no quotes.
    Bare(&'a str),
}

impl From<i64> for Cell<'_> {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<f64> for Cell<'_> {
    fn from(value: f64) -> Self {
        if value.is_finite() { Self::Real(value) } else { Self::Unknown }
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<T: Into<Self>> From<Option<T>> for Cell<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unknown, T::into)
    }
}

/// An array of cells from values of any of their types.
macro_rules! cells {
    ($($value:expr),* $(,)?) => { [$($crate::rocprof::cells::Cell::from($value)),*] };
}
pub(super) use cells;

pub fn write_line<'a>(out: &mut impl Write, cells: impl IntoIterator<Item = Cell<'a>>) -> Result<()> {
    let write = |(column, cell)| -> io::Result<()> {
        out.write_all(if column > 0 { b"," } else { b"" })?;
        match cell {
            Cell::Unknown => Ok(()),
            Cell::Integer(value) => write!(out, "{value}"),
            Cell::Real(value) if value.abs() >= 1.0 => write!(out, "{value:.6}"),
            Cell::Real(value) => out.write_all(scientific(value, 8).as_bytes()),
            Cell::Text(text) => write!(out, "\"{}\"", inert(text).replace('"', "\"\"")),
            Cell::Bare(text) => out.write_all(text.as_bytes()),
        }
    };
    cells.into_iter().enumerate().try_for_each(write).and_then(|()| out.write_all(b"\n")).map_err(failed)
}

/// As C's `%e`, whose exponent has a sign and at least two digits.
pub fn scientific(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$e}");
    let Some((digits, exponent)) = text.split_once('e') else { return text };
    format!("{digits}e{:+03}", exponent.parse().unwrap_or(0))
}
