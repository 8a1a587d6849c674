//! Some rows of a table, as columns. A column that their part lacks is all NULL.

use crate::schema::{Column, ColumnType};
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray,
};
use std::ops::Range;
use std::sync::Arc;

/// One cell. As in SQL, a boolean is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Double(f64),
    Text(&'a str),
}

impl<'a> Value<'a> {
    pub fn integer(self) -> Option<i64> {
        if let Self::Integer(value) = self { Some(value) } else { None }
    }

    pub fn double(self) -> Option<f64> {
        if let Self::Double(value) = self { Some(value) } else { None }
    }

    pub fn text(self) -> Option<&'a str> {
        if let Self::Text(value) = self { Some(value) } else { None }
    }
}

pub struct Rows {
    count: usize,
    columns: Arc<[Column]>,
    values: Vec<Values>,
}

enum Values {
    Absent,
    Integers(Int64Array),
    Doubles(Float64Array),
    Booleans(BooleanArray),
    Texts(Int32Array, StringArray),
}

impl Rows {
    pub(super) fn new(batch: &RecordBatch, columns: Arc<[Column]>) -> Result<Self, &'static str> {
        let values = columns.iter().map(|column| match batch.column_by_name(column.name) {
            Some(array) if array.null_count() < array.len() => Values::new(column.kind, array),
            _ => Ok(Values::Absent),
        });
        Ok(Self { count: batch.num_rows(), values: values.collect::<Result<_, _>>()?, columns })
    }

    pub fn indices(&self) -> Range<usize> {
        0..self.count
    }

    pub fn integers(&self, name: &str) -> Integers<'_> {
        Integers(if let Values::Integers(array) = self.named(name) { Some(array) } else { None })
    }

    pub fn texts(&self, name: &str) -> Texts<'_> {
        Texts(if let Values::Texts(keys, entries) = self.named(name) { Some((keys, entries)) } else { None })
    }

    /// `column` counts the scanned columns, in the table's order.
    #[inline]
    pub(crate) fn value(&self, column: usize, row: usize) -> Value<'_> {
        match &self.values[column] {
            Values::Integers(array) if array.is_valid(row) => Value::Integer(array.value(row)),
            Values::Doubles(array) if array.is_valid(row) => Value::Double(array.value(row)),
            Values::Booleans(array) if array.is_valid(row) => Value::Integer(array.value(row).into()),
            Values::Texts(keys, entries) if keys.is_valid(row) => {
                Value::Text(entries.value(keys.value(row) as usize))
            }
            _ => Value::Null,
        }
    }

    /// A column that was not scanned is NULL too, so one reader can serve scans of different widths.
    fn named(&self, name: &str) -> &Values {
        self.columns
            .iter()
            .position(|column| column.name == name)
            .map_or(&Values::Absent, |at| &self.values[at])
    }
}

impl Values {
    fn new(kind: ColumnType, array: &ArrayRef) -> Result<Self, &'static str> {
        Ok(match kind {
            ColumnType::Integer => Self::Integers(array.as_primitive().clone()),
            ColumnType::Double => Self::Doubles(array.as_primitive().clone()),
            ColumnType::Boolean => Self::Booleans(array.as_boolean().clone()),
            ColumnType::Text => {
                let dictionary = array.as_dictionary::<Int32Type>();
                let (keys, entries) = (dictionary.keys(), dictionary.values().as_string());
                // Checked here so that damage is an error now, and not a panic at a later lookup.
                let largest = keys.values().iter().map(|&key| key as u32).max().unwrap_or(0);
                if largest as usize >= entries.len() {
                    return Err("a text is missing from its dictionary");
                }
                Self::Texts(keys.clone(), entries.clone())
            }
        })
    }
}

#[derive(Clone, Copy)]
pub struct Integers<'a>(Option<&'a Int64Array>);

impl Integers<'_> {
    #[inline(always)]
    pub fn get(self, row: usize) -> Option<i64> {
        self.0.filter(|array| array.is_valid(row)).map(|array| array.values()[row])
    }
}

#[derive(Clone, Copy)]
pub struct Texts<'a>(Option<(&'a Int32Array, &'a StringArray)>);

impl<'a> Texts<'a> {
    /// Stands for the row's text among these [`Rows`] alone, and is far cheaper to compare or hash.
    #[inline(always)]
    pub fn key(self, row: usize) -> u32 {
        self.0.filter(|(keys, _)| keys.is_valid(row)).map_or(0, |(keys, _)| keys.values()[row] as u32 + 1)
    }

    #[inline]
    pub fn get(self, row: usize) -> Option<&'a str> {
        Some(self.0?.1.value(self.key(row).checked_sub(1)? as usize))
    }
}
