use super::dictionary::Dictionary;
use super::echoes::{Echo, Echoes, Model, PathEntry};
use super::{pages, part};
use crate::schema::Row;
use crate::{Table, Text};
use bytes::Bytes;

/// Stands for NULL in a column's values.
pub(super) const NULL: i64 = i64::MIN;

/// A batch that gets this far is likely to fill a row group.
const BUSY_ROWS: usize = 4096;
const FULL_ROWS: usize = 144 << 10;

/// Rows of one table, held as columns.
pub struct Batch {
    table: Table,
    columns: Vec<ColumnBuffer>,
    path_column: Option<usize>,
    echoes: Echoes,
}

impl Batch {
    pub fn new(table: Table) -> Self {
        Self {
            table,
            columns: table.columns().iter().map(|_| ColumnBuffer::default()).collect(),
            path_column: table.columns().iter().position(|column| column.name == "path"),
            echoes: Echoes::default(),
        }
    }

    #[inline(always)]
    pub fn push<R: Row>(&mut self, row: &R) {
        debug_assert_eq!(R::TABLE, self.table);
        row.store(&mut Cells(self.columns.iter_mut()));
        if self.whole_rows() == BUSY_ROWS {
            self.reserve();
        }
    }

    /// The row that [`Self::push`] has just stored.
    pub fn last(&self) -> Model {
        Model(self.whole_rows() as u32 - 1)
    }

    #[inline(always)]
    pub fn push_like(&mut self, model: Model, echo: Echo) {
        self.echoes.push(model, self.whole_rows(), echo);
    }

    /// `None` if it is NULL, or the table has no paths.
    pub fn path_entry(&mut self, path: &Text) -> Option<PathEntry> {
        Some(PathEntry(self.columns[self.path_column?].dictionary.index_by_content(path.get()?)))
    }

    /// Room that is never touched costs no memory, and growing into it moves nothing.
    #[cold]
    fn reserve(&mut self) {
        for column in self.columns.iter_mut().filter(|column| !column.values.is_empty()) {
            column.values.reserve(FULL_ROWS);
        }
    }

    pub fn rows(&self) -> usize {
        self.whole_rows() + self.echoes.len()
    }

    #[inline(always)]
    fn whole_rows(&self) -> usize {
        self.columns[0].repeats + self.columns[0].values.len()
    }

    /// The column at that place in the table, and its dictionary.
    pub(super) fn column<'a>(
        &'a self,
        place: usize,
        name: &str,
        scratch: &'a mut Vec<i64>,
    ) -> (Values<'a>, &'a Dictionary) {
        let buffer = &self.columns[place];
        let whole = if buffer.values.is_empty() {
            Values::Same(buffer.first, buffer.repeats)
        } else {
            Values::Each(&buffer.values)
        };
        (self.echoes.among(name, whole, scratch), &buffer.dictionary)
    }

    /// The latest time that any span or reading reaches.
    pub fn latest_ns(&self) -> i64 {
        let columns = self.table.columns();
        let values = |name: &str| {
            let place = columns.iter().position(|column| column.name == name);
            place.map_or(Vec::new(), |place| match self.column(place, name, &mut Vec::new()).0 {
                Values::Same(value, rows) => vec![value; rows],
                Values::Each(values) => values.to_vec(),
            })
        };
        let ends = values("start_ns")
            .into_iter()
            .zip(values("dur_ns"))
            .map(|(start, duration)| start.saturating_add(duration));
        ends.chain(values("time_ns")).max().unwrap_or(NULL)
    }

    /// Empties the batch into a Parquet file in memory.
    pub fn take_parquet(&mut self) -> Bytes {
        let mut file = Vec::new();
        let mut encode = || -> parquet::errors::Result<()> {
            let mut writer = part::file_writer(self.table, &mut file)?;
            if self.rows() > 0 {
                pages::append_row_group(&mut writer, &self.table.columns(), self)?;
            }
            writer.close().map(drop)
        };
        encode().expect("the schema is fixed and the output is memory");
        self.columns.iter_mut().for_each(ColumnBuffer::clear);
        self.echoes.clear();
        file.into()
    }
}

/// The cells of the row being stored, from left to right.
pub struct Cells<'a>(std::slice::IterMut<'a, ColumnBuffer>);

impl Cells<'_> {
    #[inline(always)]
    pub(crate) fn number(&mut self, value: Option<i64>) {
        if let Some(column) = self.0.next() {
            column.push(value.unwrap_or(NULL));
        }
    }

    #[inline(always)]
    pub(crate) fn text(&mut self, value: &Text) {
        if let Some(column) = self.0.next() {
            let index = match &value.0 {
                Some(text) => column.dictionary.index_of(text),
                None => NULL,
            };
            column.push(index);
        }
    }
}

/// Integers, the bits of doubles, or indices into a dictionary.
#[derive(Clone, Copy)]
pub(super) enum Values<'a> {
    /// A value, and the number of rows that all have it.
    Same(i64, usize),
    Each(&'a [i64]),
}

impl Values<'_> {
    pub fn rows(self) -> usize {
        match self {
            Self::Same(_, rows) => rows,
            Self::Each(values) => values.len(),
        }
    }
}

#[derive(Default)]
struct ColumnBuffer {
    /// Half the columns hold one value throughout. While this one does, it only counts `first`.
    first: i64,
    repeats: usize,
    values: Vec<i64>,
    dictionary: Dictionary,
}

impl ColumnBuffer {
    #[inline(always)]
    fn push(&mut self, value: i64) {
        if !self.values.is_empty() {
            self.values.push(value);
        } else if value == self.first {
            self.repeats += 1;
        } else {
            self.push_different(value);
        }
    }

    #[cold]
    fn push_different(&mut self, value: i64) {
        if self.repeats == 0 {
            (self.first, self.repeats) = (value, 1);
            return;
        }
        self.values.resize(std::mem::take(&mut self.repeats), self.first);
        self.values.push(value);
    }

    fn clear(&mut self) {
        self.repeats = 0;
        self.values.clear();
        self.dictionary.clear();
    }
}
