//! Some rows of a table, as columns. A column that their part lacks is all NULL.

use crate::clocks::HostClock;
use crate::schema::{Column, ColumnType};
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, BooleanArray, Float64Array, Int32Array,
    Int64Array, PrimitiveArray, RecordBatch, StringArray,
};
use arrow_select::filter::filter;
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

pub(super) enum Values {
    Absent,
    Integers(Int64Array),
    Doubles(Float64Array),
    Booleans(BooleanArray),
    Texts(Int32Array, StringArray),
}

impl Rows {
    /// `constants` has an entry for each column, which stands in for one that `batch` leaves out.
    pub(super) fn new(
        batch: &RecordBatch,
        columns: Arc<[Column]>,
        constants: &[Option<Values>],
    ) -> Result<Self, &'static str> {
        let values = columns.iter().zip(constants).map(|(column, constant)| {
            match (constant, batch.column_by_name(column.name)) {
                (Some(constant), _) => Ok(constant.first(batch.num_rows())),
                (_, Some(array)) if array.null_count() < array.len() => Values::new(column.kind, array),
                _ => Ok(Values::Absent),
            }
        });
        Ok(Self { count: batch.num_rows(), values: values.collect::<Result<_, _>>()?, columns })
    }

    pub fn indices(&self) -> Range<usize> {
        0..self.count
    }

    pub fn integers(&self, name: &str) -> Numbers<'_, i64> {
        if let Values::Integers(array) = self.named(name) { Numbers::new(array) } else { Numbers::default() }
    }

    pub fn doubles(&self, name: &str) -> Numbers<'_, f64> {
        if let Values::Doubles(array) = self.named(name) { Numbers::new(array) } else { Numbers::default() }
    }

    /// Whether each row is true.
    pub fn booleans(&self, name: &str) -> impl Fn(usize) -> bool + use<'_> {
        let truths = match self.named(name) {
            Values::Booleans(array) => {
                Some(array.nulls().map_or(array.values().clone(), |nulls| nulls.inner() & array.values()))
            }
            _ => None,
        };
        #[inline(always)]
        move |row| truths.as_ref().is_some_and(|truths| truths.value(row))
    }

    pub fn only(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        let mask = BooleanArray::from(self.indices().map(is_kept).collect::<Vec<_>>());
        let kept = |array: &dyn Array| filter(array, &mask).expect("the mask has a bit for each row");
        let values = self.values.iter().map(|values| match values {
            Values::Absent => Values::Absent,
            Values::Integers(array) => Values::Integers(kept(array).as_primitive().clone()),
            Values::Doubles(array) => Values::Doubles(kept(array).as_primitive().clone()),
            Values::Booleans(array) => Values::Booleans(kept(array).as_boolean().clone()),
            Values::Texts(keys, entries) => Values::Texts(kept(keys).as_primitive().clone(), entries.clone()),
        });
        Self { count: mask.true_count(), columns: self.columns.clone(), values: values.collect() }
    }

    /// Moves the times onto the common time line. A duration follows its end, so that spans still nest.
    pub(super) fn align(&mut self, clock: &HostClock) {
        let starts = [self.integers("start_ns"), self.integers("time_ns")];
        let aligned = self.columns.iter().zip(&self.values).map(|(column, values)| {
            let Values::Integers(array) = values else { return None };
            let length = |(row, length): (usize, Option<i64>)| {
                let Some(start) = starts.iter().find_map(|starts| starts.get(row)) else { return length };
                Some(clock.align(start.saturating_add(length?)).saturating_sub(clock.align(start)))
            };
            match column.name {
                "start_ns" | "end_ns" | "time_ns" => Some(array.unary(|time_ns| clock.align(time_ns))),
                "dur_ns" => Some(array.iter().enumerate().map(length).collect()),
                _ => None,
            }
        });
        for (at, array) in aligned.collect::<Vec<_>>().into_iter().enumerate() {
            if let Some(array) = array {
                self.values[at] = Values::Integers(array);
            }
        }
    }

    pub fn texts(&self, name: &str) -> Texts<'_> {
        let Values::Texts(keys, entries) = self.named(name) else { return Texts::default() };
        Texts { keys: Numbers::new(keys), entries: Some(entries) }
    }

    /// For each row a hash of those columns of integers or texts. It stands for their values among these rows alone.
    pub fn shapes(&self, columns: &[&str]) -> Vec<u64> {
        fn blend<T: ArrowNativeTypeOp + Into<i64>>(shapes: &mut [u64], numbers: Numbers<T>) {
            if numbers.validity.is_some() || !numbers.is_constant() {
                for (row, shape) in shapes.iter_mut().enumerate() {
                    let number = numbers.get(row).map_or(i64::MIN, Into::into) as u64;
                    *shape = (shape.rotate_left(23) ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                }
            }
        }

        let mut shapes = vec![0; self.count];
        for name in columns {
            blend(&mut shapes, self.integers(name));
            blend(&mut shapes, self.texts(name).keys);
        }
        shapes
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
    fn first(&self, count: usize) -> Self {
        match self {
            Self::Absent => Self::Absent,
            Self::Integers(array) => Self::Integers(array.slice(0, count)),
            Self::Doubles(array) => Self::Doubles(array.slice(0, count)),
            Self::Booleans(array) => Self::Booleans(array.slice(0, count)),
            Self::Texts(keys, entries) => Self::Texts(keys.slice(0, count), entries.clone()),
        }
    }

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

/// Plain slices, which a loop over rows can keep in registers.
#[derive(Clone, Copy, Default)]
pub struct Numbers<'a, T> {
    /// Empty if every row is NULL.
    values: &'a [T],
    /// If some row is NULL: a bit for each row, and the position of the first.
    validity: Option<(&'a [u8], usize)>,
}

impl<'a, T: ArrowNativeTypeOp> Numbers<'a, T> {
    fn new(array: &'a PrimitiveArray<impl ArrowPrimitiveType<Native = T>>) -> Self {
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        Self { values: array.values(), validity: nulls.map(|nulls| (nulls.validity(), nulls.offset())) }
    }

    fn is_constant(self) -> bool {
        self.values
            .chunks(64)
            .all(|some| some.iter().fold(true, |same, value| same & (*value == self.values[0])))
    }

    #[inline(always)]
    pub fn get(self, row: usize) -> Option<T> {
        let value = *self.values.get(row)?;
        let is_valid =
            |(bits, first): (&[u8], usize)| bits[(first + row) / 8] >> ((first + row) % 8) & 1 == 1;
        self.validity.is_none_or(is_valid).then_some(value)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Texts<'a> {
    keys: Numbers<'a, i32>,
    entries: Option<&'a StringArray>,
}

impl<'a> Texts<'a> {
    /// Stands for the row's text among these [`Rows`] alone, and is far cheaper to compare or hash.
    #[inline(always)]
    pub fn key(self, row: usize) -> i64 {
        self.keys.get(row).map_or(-1, i64::from)
    }

    /// Every text that a row has, and maybe more, in the order of their keys.
    pub fn entries(self) -> impl Iterator<Item = &'a str> {
        self.entries.into_iter().flatten().map(Option::unwrap_or_default)
    }

    #[inline(always)]
    pub fn get(self, row: usize) -> Option<&'a str> {
        Some(self.entries?.value(self.keys.get(row)? as usize))
    }
}
