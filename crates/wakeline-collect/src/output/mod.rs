//! Where rows go: into batches, from there into pieces beside the spool, and at last into parts.
//!
//! A part's name follows from the saved state, and it is always written whole. So a collector that
//! takes over after a crash writes the same part again, and no row is there twice.

mod rows;

pub use rows::Rows;

use crate::job::Job;
use crate::spool::SpoolFolder;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::path::PathBuf;
use wakeline_trace::Table;
use wakeline_trace::manifest::file_name_of;
use wakeline_trace::write::{part_path, write_part};

/// Room kept in the trace for saying that it ran out of room.
const RESERVE_BYTES: u64 = 128 << 10;

/// Encoded rows that are not in the trace yet.
#[derive(Serialize, Deserialize)]
struct Piece {
    number: u64,
    rows: usize,
    bytes: usize,
    checksum: u64,
    /// Kept here if the spool's disk had no room for it.
    #[serde(skip)]
    unsaved: Option<Bytes>,
}

#[derive(Default, Serialize, Deserialize)]
struct TableOutput {
    next_part: u32,
    pieces: Vec<Piece>,
    /// The next part holds rows for what is still running, until real ones take their place.
    has_provisional: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Output {
    /// In the order of [`Table::ALL`].
    tables: Vec<TableOutput>,
    pieces_made: u64,
    /// Pieces that are in the trace, to be deleted once that has been saved.
    #[serde(skip)]
    obsolete: Vec<u64>,
}

/// What went wrong in a seal.
#[derive(Default)]
pub struct Sealed {
    /// Rows whose pieces had been damaged.
    pub damaged_rows: usize,
    pub error: Option<wakeline_trace::Error>,
}

fn checksum(bytes: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(bytes)
}

impl Output {
    /// Gives each table an empty part, so that the trace opens from the start.
    pub fn start(job: &Job) -> wakeline_trace::Result<Self> {
        for table in Table::ALL {
            write_part(&part_path(job.trace(), *table, &job.host, 0), *table, [])?;
        }
        if let Ok(reserve) = File::create(reserve_path(job)) {
            let _ = rustix::fs::fallocate(reserve, rustix::fs::FallocateFlags::empty(), 0, RESERVE_BYTES);
        }
        Ok(Self::with_next_parts(|_| 0))
    }

    /// For a collector that knows nothing of the one before it.
    pub fn after_existing_parts(job: &Job) -> Self {
        Self::with_next_parts(|table| {
            (0..).find(|number| !part_path(job.trace(), table, &job.host, *number).exists()).unwrap_or(0)
        })
    }

    fn with_next_parts(next_part: impl Fn(Table) -> u32) -> Self {
        let tables =
            Table::ALL.iter().map(|table| TableOutput { next_part: next_part(*table), ..Default::default() });
        Self { tables: tables.collect(), pieces_made: 0, obsolete: Vec::new() }
    }

    /// The collector before may have written provisional rows after its last checkpoint.
    pub fn distrust_next_parts(&mut self, job: &Job) {
        for (table, output) in Table::ALL.iter().zip(&mut self.tables) {
            output.has_provisional = part_path(job.trace(), *table, &job.host, output.next_part).exists();
        }
    }

    fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.tables.iter().flat_map(|table| &table.pieces)
    }

    pub fn waiting_bytes(&self) -> usize {
        self.pieces().map(|piece| piece.bytes).sum()
    }

    pub fn waiting_rows(&self) -> usize {
        self.pieces().map(|piece| piece.rows).sum()
    }

    /// Whether a later collector would find every piece.
    pub fn is_saved(&self) -> bool {
        self.pieces().all(|piece| piece.unsaved.is_none())
    }

    pub fn absorb(&mut self, rows: &mut Rows, folder: &SpoolFolder) {
        for (table, output) in Table::ALL.iter().zip(&mut self.tables) {
            let Some((count, parquet)) = rows.take(*table) else { continue };
            self.pieces_made += 1;
            let path = folder.piece_path(self.pieces_made);
            let mut piece = Piece {
                number: self.pieces_made,
                rows: count,
                bytes: parquet.len(),
                checksum: checksum(&parquet),
                unsaved: None,
            };
            if fs::write(&path, &parquet).is_err() {
                let _ = fs::remove_file(path);
                piece.unsaved = Some(parquet);
            }
            output.pieces.push(piece);
        }
    }

    /// Moves the waiting pieces of each table into a part, and shows `provisional` in the next.
    pub fn seal(&mut self, provisional: &mut Rows, job: &Job, folder: &SpoolFolder) -> Sealed {
        let mut sealed = Sealed::default();
        let mut order: Vec<usize> = (0..self.tables.len()).collect();
        // If the disk fills, the small tables matter most.
        order.sort_by_key(|index| self.tables[*index].pieces.iter().map(|piece| piece.bytes).sum::<usize>());
        for index in order {
            let (table, output) = (Table::ALL[index], &mut self.tables[index]);
            let path = |number| part_path(job.trace(), table, &job.host, number);
            let mut write = || {
                if !output.pieces.is_empty() {
                    let mut damaged_rows = 0;
                    let pieces = output.pieces.iter().filter_map(|piece| {
                        let bytes = piece
                            .unsaved
                            .clone()
                            .or_else(|| fs::read(folder.piece_path(piece.number)).ok().map(Bytes::from));
                        let sound = bytes.filter(|bytes| checksum(bytes) == piece.checksum);
                        damaged_rows += if sound.is_none() { piece.rows } else { 0 };
                        sound.map(Ok)
                    });
                    write_part(&path(output.next_part), table, pieces)?;
                    sealed.damaged_rows += damaged_rows;
                    self.obsolete.extend(output.pieces.drain(..).map(|piece| piece.number));
                    (output.next_part, output.has_provisional) = (output.next_part + 1, false);
                }
                let running = provisional.take(table).map(|(_, parquet)| parquet);
                if running.is_some() || output.has_provisional {
                    write_part(&path(output.next_part), table, running.clone().map(Ok))?;
                    output.has_provisional = running.is_some();
                }
                Ok(())
            };
            if let Err(error) = write() {
                sealed.error = Some(error);
            }
        }
        sealed
    }

    /// Gives up on the waiting events, and counts them.
    pub fn discard_events(&mut self) -> usize {
        let events = Table::ALL
            .iter()
            .zip(&mut self.tables)
            .filter(|(table, _)| !matches!(table, Table::Processes | Table::Threads | Table::Diagnostics));
        let pieces: Vec<Piece> = events.flat_map(|(_, output)| output.pieces.drain(..)).collect();
        self.obsolete.extend(pieces.iter().map(|piece| piece.number));
        pieces.iter().map(|piece| piece.rows).sum()
    }

    pub fn delete_obsolete(&mut self, folder: &SpoolFolder) {
        for number in self.obsolete.drain(..) {
            let _ = fs::remove_file(folder.piece_path(number));
        }
    }

    pub fn release_reserve(job: &Job) {
        let _ = fs::remove_file(reserve_path(job));
    }
}

fn reserve_path(job: &Job) -> PathBuf {
    job.trace().join(format!(".reserve-{}", file_name_of(&job.host)))
}
