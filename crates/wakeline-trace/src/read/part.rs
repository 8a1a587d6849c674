//! One Parquet file of a table.

use super::guard::decoding;
use super::rows::{Rows, Values};
use super::shared_file::SharedFile;
use crate::Result;
use crate::schema::{Column, ColumnType};
use arrow_schema::{DataType, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::{ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::statistics::Statistics;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Small enough that a few columns stay in the processor's cache.
const BATCH_ROWS: usize = 8192;

pub(super) struct Part {
    path: PathBuf,
    /// Opened once: the collector may rename a longer part over this one at any time.
    file: SharedFile,
    metadata: ArrowReaderMetadata,
    /// The place in the file of each of `columns`.
    roots: Vec<Option<usize>>,
    columns: Arc<[Column]>,
    next_group: usize,
    group: Option<ParquetRecordBatchReader>,
    /// For each of `columns` that has one value throughout the group, a batch of it.
    constants: Vec<Option<Values>>,
}

impl Part {
    /// `None` if a job that keeps only its last rows has deleted it since the folder was listed.
    pub fn open(path: &Path, columns: &[Column]) -> Result<Option<Self>> {
        Self::open_existing(path, columns)
            .map(Some)
            .or_else(|error| path.symlink_metadata().map_or(Ok(None), |_| Err(error)))
    }

    fn open_existing(path: &Path, columns: &[Column]) -> Result<Self> {
        decoding(path, || {
            let file = SharedFile::open(path)?;
            let footer = Arc::new(ParquetMetaDataReader::new().parse_and_finish(&file)?);
            let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
            let stored = ArrowReaderMetadata::try_new(footer.clone(), options.clone())?;

            let (mut fields, mut roots) = (stored.schema().fields().to_vec(), Vec::new());
            for column in columns {
                let found = stored.schema().column_with_name(column.name);
                roots.push(found.map(|(root, _)| root));
                let Some((root, field)) = found else { continue };
                let expected = stored_type(column.kind);
                if *field.data_type() != expected {
                    return Err(
                        format!("`{}` holds {}, not {expected}", column.name, field.data_type()).into()
                    );
                }
                if column.kind == ColumnType::Text {
                    let dictionary = DataType::Dictionary(DataType::Int32.into(), expected.into());
                    fields[root] = field.clone().with_data_type(dictionary).into();
                }
            }
            Ok(Self {
                path: path.into(),
                file,
                roots,
                metadata: ArrowReaderMetadata::try_new(
                    footer,
                    options.with_schema(Schema::new(fields).into()),
                )?,
                columns: columns.into(),
                next_group: 0,
                group: None,
                constants: Vec::new(),
            })
        })
    }

    pub fn count_rows(&self) -> i64 {
        self.metadata.metadata().file_metadata().num_rows()
    }

    /// Skips row groups in which no row starts within `starts`.
    pub fn next_rows(&mut self, starts: &RangeInclusive<i64>) -> Result<Option<Rows>> {
        decoding(&self.path, || {
            loop {
                if let Some(batch) = self.group.as_mut().and_then(Iterator::next) {
                    return Ok(Some(Rows::new(&batch?, self.columns.clone(), &self.constants)?));
                }
                let number = self.next_group;
                let Some(group) = self.metadata.metadata().row_groups().get(number) else { return Ok(None) };
                self.next_group += 1;
                if may_start_within(group, starts) {
                    self.constants = self.columns.iter().map(|column| constant(group, column.name)).collect();
                    let varied =
                        self.roots.iter().zip(&self.constants).filter(|(_, constant)| constant.is_none());
                    let projection = ProjectionMask::roots(
                        self.metadata.parquet_schema(),
                        varied.filter_map(|(root, _)| *root),
                    );
                    // A reader for each group: a batch that spanned two would have its dictionary rebuilt.
                    let (file, metadata) = (self.file.clone(), self.metadata.clone());
                    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata)
                        .with_projection(projection)
                        .with_row_groups(vec![number])
                        .with_batch_size(BATCH_ROWS);
                    self.group = Some(reader.build()?);
                }
            }
        })
    }
}

fn stored_type(kind: ColumnType) -> DataType {
    match kind {
        ColumnType::Integer => DataType::Int64,
        ColumnType::Double => DataType::Float64,
        ColumnType::Boolean => DataType::Boolean,
        ColumnType::Text => DataType::Utf8,
    }
}

fn statistics<'a>(group: &'a RowGroupMetaData, name: &str) -> Option<&'a Statistics> {
    group.columns().iter().find(|column| column.column_path().parts() == [name])?.statistics()
}

/// Most columns of a busy thread's rows have one value, which their statistics give.
fn constant(group: &RowGroupMetaData, name: &str) -> Option<Values> {
    let (known, rows) = (statistics(group, name)?, usize::try_from(group.num_rows()).ok()?);
    let length = rows.min(BATCH_ROWS);
    match known {
        _ if known.null_count_opt()? == rows as u64 => Some(Values::Absent),
        _ if known.null_count_opt()? > 0 || known.min_bytes_opt()? != known.max_bytes_opt()? => None,
        Statistics::Int64(value) => Some(Values::Integers(vec![*value.min_opt()?; length].into())),
        Statistics::Boolean(value) => Some(Values::Booleans(vec![*value.min_opt()?; length].into())),
        Statistics::ByteArray(value) => {
            Some(Values::Texts(vec![0; length].into(), vec![value.min_opt()?.as_utf8().ok()?].into()))
        }
        _ => None,
    }
}

fn may_start_within(group: &RowGroupMetaData, starts: &RangeInclusive<i64>) -> bool {
    let Some(Statistics::Int64(known)) = statistics(group, "start_ns") else { return true };
    known.min_opt().is_none_or(|least| least <= starts.end())
        && known.max_opt().is_none_or(|most| most >= starts.start())
}
