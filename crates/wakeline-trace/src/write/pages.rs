//! Turns column buffers into compressed Parquet pages.

use super::batch::{ColumnBuffer, Dictionary, NULL};
use super::encoding::{pack, put_deltas, put_hybrid, put_run, width_for};
use crate::schema::{Column, ColumnType};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use std::io::Write;
use zstd::bulk::Compressor;

const ZSTD_LEVEL: i32 = 1;

pub(super) fn append_row_group<W: Write + Send>(
    writer: &mut SerializedFileWriter<W>,
    columns: &[Column],
    buffers: &[ColumnBuffer],
) -> Result<()> {
    let descriptors = writer.schema_descr().columns().to_vec();
    let mut compressor = Compressor::new(ZSTD_LEVEL)?;
    // So that a damaged page is an error, and not other numbers.
    compressor.include_checksum(true)?;
    let mut scratch = Vec::new();
    let mut group = writer.next_row_group()?;
    for ((column, buffer), descriptor) in columns.iter().zip(buffers).zip(descriptors) {
        let (bytes, metadata) = encode_column(
            column,
            buffer.values(&mut scratch),
            &buffer.dictionary,
            descriptor,
            &mut compressor,
        )?;
        group.append_column(&bytes, encoded_column(metadata))?;
    }
    group.close().map(drop)
}

pub(super) fn encoded_column(metadata: ColumnChunkMetaData) -> ColumnCloseResult {
    ColumnCloseResult {
        bytes_written: metadata.compressed_size() as u64,
        rows_written: metadata.num_values() as u64,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    }
}

fn encode_column(
    column: &Column,
    all: &[i64],
    dictionary: &Dictionary,
    descriptor: ColumnDescPtr,
    compressor: &mut Compressor,
) -> Result<(Bytes, ColumnChunkMetaData)> {
    let rows = all.len();
    let nulls = all.iter().filter(|value| **value == NULL).count();
    let mut data = definition_levels(all, nulls);
    let without_nulls: Vec<i64>;
    let values = match nulls {
        0 => all,
        _ if nulls == rows => &[],
        _ => {
            without_nulls = all.iter().copied().filter(|value| *value != NULL).collect();
            &without_nulls[..]
        }
    };
    let encoding = put_values(column.kind, values, dictionary.entries.len(), &mut data);

    let mut sink = TrackedWrite::new(Vec::new());
    let mut pages = SerializedPageWriter::new(&mut sink);
    let mut metadata = ColumnChunkMetaData::builder(descriptor);
    let mut encodings = vec![Encoding::RLE, encoding];
    let mut uncompressed = 0;
    if encoding == Encoding::RLE_DICTIONARY {
        let mut entries = Vec::new();
        for entry in &dictionary.entries {
            entries.extend_from_slice(&(entry.len() as u32).to_le_bytes());
            entries.extend_from_slice(entry.as_bytes());
        }
        let page = Page::DictionaryPage {
            buf: compressor.compress(&entries)?.into(),
            num_values: dictionary.entries.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        uncompressed += pages.write_page(CompressedPage::new(page, entries.len()))?.uncompressed_size;
        metadata = metadata.set_dictionary_page_offset(Some(0));
        encodings.push(Encoding::PLAIN);
    }
    let page = Page::DataPage {
        buf: compressor.compress(&data)?.into(),
        num_values: rows as u32,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    let written = pages.write_page(CompressedPage::new(page, data.len()))?;
    // Readers skip row groups by time; statistics on other columns would not repay their cost.
    if matches!(column.name, "start_ns" | "time_ns") {
        let (least, most) = (values.iter().min().copied(), values.iter().max().copied());
        metadata = metadata.set_statistics(Statistics::int64(least, most, None, Some(nulls as u64), false));
    }
    let bytes = sink.into_inner()?;
    let metadata = metadata
        .set_compression(Compression::ZSTD(Default::default()))
        .set_encodings(encodings)
        .set_num_values(rows as i64)
        .set_data_page_offset(written.offset as i64)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size((uncompressed + written.uncompressed_size) as i64)
        .build()?;
    Ok((bytes.into(), metadata))
}

/// One bit a row, clear for NULL, behind the length that a version 1 data page starts with.
fn definition_levels(values: &[i64], nulls: usize) -> Vec<u8> {
    let mut page = vec![0; 4];
    if nulls == 0 || nulls == values.len() {
        put_run(i64::from(nulls == 0), values.len(), 1, &mut page);
    } else {
        let levels: Vec<i64> = values.iter().map(|value| i64::from(*value != NULL)).collect();
        put_hybrid(&levels, 1, &mut page);
    }
    let length = page.len() as u32 - 4;
    page[..4].copy_from_slice(&length.to_le_bytes());
    page
}

fn put_values(kind: ColumnType, values: &[i64], dictionary_size: usize, page: &mut Vec<u8>) -> Encoding {
    match kind {
        _ if values.is_empty() => Encoding::PLAIN,
        ColumnType::Integer => {
            put_deltas(values, page);
            Encoding::DELTA_BINARY_PACKED
        }
        ColumnType::Text => {
            let width = width_for(dictionary_size as u64 - 1).max(1);
            page.push(width as u8);
            put_hybrid(values, width, page);
            Encoding::RLE_DICTIONARY
        }
        ColumnType::Double => {
            pack(values, values.len(), 64, page);
            Encoding::PLAIN
        }
        ColumnType::Boolean => {
            pack(values, values.len(), 1, page);
            Encoding::PLAIN
        }
    }
}
