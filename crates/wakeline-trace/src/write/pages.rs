//! Turns column buffers into compressed Parquet pages.

use super::batch::{Batch, NULL, Values};
use super::dictionary::Dictionary;
use super::encoding::{pack, put_deltas, put_hybrid, put_run, put_same_deltas, width_for};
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
/// From so many rows on, a column that has one value gets statistics, and readers need not decode it.
const LEAST_DESCRIBED_ROWS: usize = 1024;
const LONGEST_DESCRIBED_TEXT: usize = 256;

pub(super) fn append_row_group<W: Write + Send>(
    writer: &mut SerializedFileWriter<W>,
    columns: &[Column],
    batch: &Batch,
) -> Result<()> {
    let descriptors = writer.schema_descr().columns().to_vec();
    let mut compressor = Compressor::new(ZSTD_LEVEL)?;
    // So that a damaged page is an error, and not other numbers.
    compressor.include_checksum(true)?;
    let mut scratch = Vec::new();
    let mut group = writer.next_row_group()?;
    for (place, (column, descriptor)) in columns.iter().zip(descriptors).enumerate() {
        let (values, dictionary) = batch.column(place, column.name, &mut scratch);
        let (bytes, metadata) = encode_column(column, values, dictionary, descriptor, &mut compressor)?;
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
    all: Values,
    dictionary: &Dictionary,
    descriptor: ColumnDescPtr,
    compressor: &mut Compressor,
) -> Result<(Bytes, ColumnChunkMetaData)> {
    let (rows, mut data) = (all.rows(), Vec::new());
    let (encoding, statistics) = match all {
        Values::Same(value, _) if rows >= LEAST_DESCRIBED_ROWS && column.kind != ColumnType::Double => {
            put_same(column.kind, value, rows, dictionary, &mut data)
        }
        Values::Same(value, _) => put_each(column, &vec![value; rows], dictionary, &mut data),
        Values::Each(values) => put_each(column, values, dictionary, &mut data),
    };

    let mut sink = TrackedWrite::new(Vec::new());
    let mut pages = SerializedPageWriter::new(&mut sink);
    let mut metadata = ColumnChunkMetaData::builder(descriptor);
    let mut encodings = vec![Encoding::RLE, encoding];
    let mut uncompressed = 0;
    if encoding == Encoding::RLE_DICTIONARY {
        let page = Page::DictionaryPage {
            buf: compressor.compress(&dictionary.page)?.into(),
            num_values: dictionary.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        uncompressed += pages.write_page(CompressedPage::new(page, dictionary.page.len()))?.uncompressed_size;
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
    if let Some(statistics) = statistics {
        metadata = metadata.set_statistics(statistics);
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

fn put_each(
    column: &Column,
    all: &[i64],
    dictionary: &Dictionary,
    page: &mut Vec<u8>,
) -> (Encoding, Option<Statistics>) {
    let nulls = all.iter().filter(|value| **value == NULL).count();
    let without_nulls: Vec<i64>;
    let values = if nulls == 0 {
        put_levels(page, |page| put_run(1, all.len(), 1, page));
        all
    } else {
        let levels: Vec<i64> = all.iter().map(|value| i64::from(*value != NULL)).collect();
        put_levels(page, |page| put_hybrid(&levels, 1, page));
        without_nulls = all.iter().copied().filter(|value| *value != NULL).collect();
        &without_nulls[..]
    };
    // Readers skip row groups by time; statistics on other columns would not repay their cost.
    let statistics = matches!(column.name, "start_ns" | "time_ns").then(|| {
        let (least, most) = (values.iter().min().copied(), values.iter().max().copied());
        Statistics::int64(least, most, None, Some(nulls as u64), false)
    });
    (put_values(column.kind, values, dictionary.len(), page), statistics)
}

fn put_same(
    kind: ColumnType,
    value: i64,
    rows: usize,
    dictionary: &Dictionary,
    page: &mut Vec<u8>,
) -> (Encoding, Option<Statistics>) {
    put_levels(page, |page| put_run(i64::from(value != NULL), rows, 1, page));
    let (known, nulls) =
        (Some(value).filter(|value| *value != NULL), Some(if value == NULL { rows as u64 } else { 0 }));
    match kind {
        ColumnType::Text => {
            let text = known.map(|_| dictionary.text(0));
            let bound = text.filter(|text| text.len() <= LONGEST_DESCRIBED_TEXT).map(Into::into);
            known.inspect(|_| page.push(1)).inspect(|_| put_run(0, rows, 1, page));
            let encoding = known.map_or(Encoding::PLAIN, |_| Encoding::RLE_DICTIONARY);
            (encoding, Some(Statistics::byte_array(bound.clone(), bound, None, nulls, false)))
        }
        ColumnType::Boolean => {
            page.resize(page.len() + rows.div_ceil(8), if value == 0 { 0 } else { u8::MAX });
            (
                Encoding::PLAIN,
                Some(Statistics::boolean(Some(value != 0), Some(value != 0), None, nulls, false)),
            )
        }
        _ => {
            known.inspect(|value| put_same_deltas(*value, rows, page));
            let encoding = known.map_or(Encoding::PLAIN, |_| Encoding::DELTA_BINARY_PACKED);
            (encoding, Some(Statistics::int64(known, known, None, nulls, false)))
        }
    }
}

/// One bit a row, clear for NULL, behind the length that a version 1 data page starts with.
fn put_levels(page: &mut Vec<u8>, put: impl FnOnce(&mut Vec<u8>)) {
    page.extend([0; 4]);
    put(page);
    let length = page.len() as u32 - 4;
    page[..4].copy_from_slice(&length.to_le_bytes());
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
