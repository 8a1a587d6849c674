//! Writes records, and reads back the rows that they gave.

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use wakeline_spool::Owner;
use wakeline_spool::record::Fixed;
use wakeline_trace::Table;

pub const OWNER: Owner = Owner {
    image: 1,
    thread: 0,
    pid: 5,
    tid: 5,
    lane: 0,
    sequence: 0,
    opener: 1,
    namespace: 0,
    rank_plus_one: 0,
};

pub fn encode(record: impl Fixed, text: &[u8]) -> Vec<u8> {
    let mut bytes: Vec<u8> = record.words().as_ref().iter().flat_map(|word| word.to_le_bytes()).collect();
    bytes[1..3].copy_from_slice(&(text.len() as u16).to_le_bytes());
    bytes.extend(text);
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}

pub fn columns(tables: &[(Table, bytes::Bytes)], table: Table, names: &[&str]) -> Vec<Vec<Field>> {
    let Some((_, parquet)) = tables.iter().find(|(found, _)| *found == table) else { return Vec::new() };
    let reader = SerializedFileReader::new(parquet.clone()).unwrap();
    let rows = reader.get_row_iter(None).unwrap().map(|row| row.unwrap().into_columns());
    rows.map(|row| {
        row.into_iter().filter(|(name, _)| names.contains(&name.as_str())).map(|(_, field)| field).collect()
    })
    .collect()
}
