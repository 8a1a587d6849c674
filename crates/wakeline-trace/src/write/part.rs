//! The files of a table.

use super::pages::encoded_column;
use super::replace_file;
use crate::manifest::file_name_of;
use crate::schema::ColumnType;
use crate::{Result, Table};
use bytes::Bytes;
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Parallel file systems want few, large writes.
const WRITE_BYTES: usize = 4 << 20;

pub fn part_path(trace: &Path, table: Table, host: &str, number: u32) -> PathBuf {
    trace.join(table.name()).join(format!("{}-{number:06}.parquet", file_name_of(host)))
}

/// The host and number in the name of a part that a collector wrote.
pub fn parse_part_name(name: &str) -> Option<(&str, u32)> {
    let (host, number) = name.strip_suffix(".parquet")?.rsplit_once('-')?;
    Some((host, number.parse().ok().filter(|_| number.len() >= 6)?))
}

/// Writes the row groups of `pieces`, which are Parquet files of `table`, as one part.
pub fn write_part(
    path: &Path,
    table: Table,
    pieces: impl IntoIterator<Item = io::Result<Bytes>>,
) -> Result<()> {
    replace_file(path, |file| {
        let mut writer = file_writer(table, BufWriter::with_capacity(WRITE_BYTES, file))?;
        for piece in pieces {
            let piece = piece?;
            for group in ParquetMetaDataReader::new().parse_and_finish(&piece)?.row_groups() {
                let mut copy = writer.next_row_group()?;
                for column in group.columns() {
                    copy.append_column(&piece, encoded_column(column.clone()))?;
                }
                copy.close()?;
            }
        }
        Ok(writer.into_inner()?.flush()?)
    })
}

pub(super) fn file_writer<W: Write + Send>(
    table: Table,
    sink: W,
) -> parquet::errors::Result<SerializedFileWriter<W>> {
    let mut fields = Vec::new();
    for column in table.columns() {
        let (physical, logical) = match column.kind {
            ColumnType::Integer => (Physical::INT64, None),
            ColumnType::Double => (Physical::DOUBLE, None),
            ColumnType::Boolean => (Physical::BOOLEAN, None),
            ColumnType::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        let field = Type::primitive_type_builder(column.name, physical)
            .with_repetition(Repetition::OPTIONAL)
            .with_logical_type(logical);
        fields.push(Arc::new(field.build()?));
    }
    let schema = Type::group_type_builder(table.name()).with_fields(fields).build()?;
    SerializedFileWriter::new(sink, Arc::new(schema), Arc::new(WriterProperties::new()))
}
