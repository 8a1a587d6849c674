//! Where rows go: into batches, from there into pieces beside the spool, and at last into parts.
//!
//! A part's name follows from the saved state, and it is always written whole. So a collector that
//! takes over after a crash writes the same part again, and no row is there twice.

pub mod retention;
mod rows;

pub use rows::Rows;

use crate::diagnostics::Diagnostic;
use crate::job::Job;
use crate::spool::SpoolFolder;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::path::PathBuf;
use std::time::Duration;
use wakeline_trace::Table;
use wakeline_trace::manifest::file_name_of;
use wakeline_trace::write::{parse_part_name, part_path, write_part};

/// Room kept in the trace for saying that it ran out of room.
const RESERVE_BYTES: u64 = 128 << 10;

/// The size of a piece or a part.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Stored {
    number: u64,
    rows: usize,
    bytes: usize,
    latest_ns: i64,
}

/// Encoded rows that are not in the trace yet.
#[derive(Serialize, Deserialize)]
struct Piece {
    stored: Stored,
    checksum: u64,
    /// Kept here if the spool's disk had no room for it.
    #[serde(skip)]
    unsaved: Option<Bytes>,
}

#[derive(Default, Serialize, Deserialize)]
struct TableOutput {
    next_part: u32,
    /// Oldest first. Kept only if the trace is bounded.
    parts: Vec<Stored>,
    pieces: Vec<Piece>,
    /// Not zero if the next part holds rows for what is still running, until real ones replace them.
    provisional_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Output {
    /// In the order of [`Table::ALL`].
    tables: Vec<TableOutput>,
    pieces_made: u64,
    pub sealed_rows: usize,
    /// Deleted to keep the trace within its bounds.
    pub trimmed_rows: usize,
    latest_ns: i64,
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
    pub fn new() -> Self {
        Self::with_next_parts(|_| 0)
    }

    /// Gives each table an empty part, so that the trace opens from the start.
    pub fn write_first_parts(&mut self, job: &Job) -> wakeline_trace::Result<()> {
        for (table, output) in Table::ALL.iter().zip(&mut self.tables) {
            output.parts.clear();
            write_part(&part_path(job.trace(), *table, &job.host, output.next_part), *table, [])?;
        }
        if job.settings.max_size.is_none()
            && let Ok(reserve) = File::create(reserve_path(job))
        {
            let _ = rustix::fs::fallocate(reserve, rustix::fs::FallocateFlags::empty(), 0, RESERVE_BYTES);
        }
        Ok(())
    }

    /// For a collector that knows nothing of the one before it.
    pub fn after_existing_parts(job: &Job) -> Self {
        Self::with_next_parts(|table| part_numbers(job, table).max().map_or(0, |last| last.saturating_add(1)))
    }

    fn with_next_parts(next_part: impl Fn(Table) -> u32) -> Self {
        let tables =
            Table::ALL.iter().map(|table| TableOutput { next_part: next_part(*table), ..Default::default() });
        Self {
            tables: tables.collect(),
            pieces_made: 0,
            sealed_rows: 0,
            trimmed_rows: 0,
            latest_ns: 0,
            obsolete: Vec::new(),
        }
    }

    /// The collector before may have written provisional rows after its last checkpoint.
    pub fn distrust_next_parts(&mut self, job: &Job) {
        for (table, output) in Table::ALL.iter().zip(&mut self.tables) {
            let path = |number| part_path(job.trace(), *table, &job.host, number);
            output.provisional_bytes =
                path(output.next_part).metadata().map_or(0, |file| file.len() as usize);
            // If it had sealed the waiting pieces too, those rows went one part further.
            if !output.pieces.is_empty() {
                let _ = fs::remove_file(path(output.next_part.saturating_add(1)));
            }
        }
    }

    fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.tables.iter().flat_map(|table| &table.pieces)
    }

    pub fn waiting_bytes(&self) -> usize {
        self.pieces().map(|piece| piece.stored.bytes).sum()
    }

    pub fn waiting_rows(&self) -> usize {
        self.pieces().map(|piece| piece.stored.rows).sum()
    }

    /// Whether a later collector would find every piece.
    pub fn is_saved(&self) -> bool {
        self.pieces().all(|piece| piece.unsaved.is_none())
    }

    /// `share` is shown each new piece, with its number of rows.
    pub fn absorb(
        &mut self,
        rows: &mut Rows,
        job: &Job,
        folder: &SpoolFolder,
        mut share: impl FnMut(Table, usize, &Bytes),
    ) {
        // Only events count, so that a job which ends quietly keeps the last that it recorded.
        let latest = |table| {
            if retention::is_bounded(&job.settings) && is_event_table(table) {
                rows.latest_ns(table)
            } else {
                0
            }
        };
        let latest: Vec<i64> = Table::ALL.iter().copied().map(latest).collect();
        // Readings go on however quiet the job is.
        let of_events = Table::ALL.iter().zip(&latest).map(|(table, latest)| match table {
            Table::Counters => rows.latest_own_counter_ns().min(*latest),
            _ => *latest,
        });
        self.latest_ns = of_events.fold(self.latest_ns, i64::max);
        for ((table, output), latest_ns) in Table::ALL.iter().zip(&mut self.tables).zip(latest) {
            let Some((rows, parquet)) = rows.take(*table) else { continue };
            share(*table, rows, &parquet);
            self.pieces_made += 1;
            let path = folder.piece_path(self.pieces_made);
            // A process's rows must not be deleted before the parts that hold its events.
            let margin =
                retention::longest_part(&job.settings).min(Duration::from_secs(60)).as_nanos() as i64;
            let latest_ns =
                if is_event_table(*table) { latest_ns } else { self.latest_ns.saturating_add(margin) };
            let stored = Stored { number: self.pieces_made, rows, bytes: parquet.len(), latest_ns };
            let mut piece = Piece { stored, checksum: checksum(&parquet), unsaved: None };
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
        let is_bounded = retention::is_bounded(&job.settings);
        if is_bounded {
            self.trim(job);
        }
        if self.trimmed_rows > 0 {
            provisional.diagnose(
                &job.origin(),
                job.clock.now(),
                Diagnostic::Trimmed,
                Some(self.trimmed_rows as i64),
                "The oldest rows have been deleted",
            );
        }
        let mut order: Vec<usize> = (0..self.tables.len()).collect();
        // If the disk fills, the small tables matter most.
        order.sort_by_key(|index| {
            self.tables[*index].pieces.iter().map(|piece| piece.stored.bytes).sum::<usize>()
        });
        for index in order {
            let (table, output) = (Table::ALL[index], &mut self.tables[index]);
            let path = |number| part_path(job.trace(), table, &job.host, number);
            let mut write = || {
                if !output.pieces.is_empty() {
                    let mut damaged_rows = 0;
                    let pieces = output.pieces.iter().filter_map(|piece| {
                        let bytes = piece.unsaved.clone().or_else(|| {
                            fs::read(folder.piece_path(piece.stored.number)).ok().map(Bytes::from)
                        });
                        let sound = bytes.filter(|bytes| checksum(bytes) == piece.checksum);
                        damaged_rows += if sound.is_none() { piece.stored.rows } else { 0 };
                        sound.map(Ok)
                    });
                    write_part(&path(output.next_part), table, pieces)?;
                    sealed.damaged_rows += damaged_rows;
                    let mut part =
                        Stored { number: output.next_part.into(), rows: 0, bytes: 0, latest_ns: i64::MIN };
                    for Piece { stored, .. } in output.pieces.drain(..) {
                        (part.rows, part.bytes) = (part.rows + stored.rows, part.bytes + stored.bytes);
                        part.latest_ns = part.latest_ns.max(stored.latest_ns);
                        self.obsolete.push(stored.number);
                    }
                    self.sealed_rows += part.rows;
                    output.parts.extend(is_bounded.then_some(part));
                    (output.next_part, output.provisional_bytes) = (output.next_part + 1, 0);
                }
                let running = provisional.take(table).map(|(_, parquet)| parquet);
                if running.is_some() || output.provisional_bytes > 0 {
                    write_part(&path(output.next_part), table, running.clone().map(Ok))?;
                    output.provisional_bytes = running.map_or(0, |parquet| parquet.len());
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
        let events = Table::ALL.iter().zip(&mut self.tables).filter(|(table, _)| is_event_table(**table));
        let pieces: Vec<Piece> = events.flat_map(|(_, output)| output.pieces.drain(..)).collect();
        self.obsolete.extend(pieces.iter().map(|piece| piece.stored.number));
        pieces.iter().map(|piece| piece.stored.rows).sum()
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

fn is_event_table(table: Table) -> bool {
    !matches!(table, Table::Processes | Table::Threads | Table::Diagnostics)
}

/// Those of this host's parts that are in the trace.
pub fn part_numbers(job: &Job, table: Table) -> impl Iterator<Item = u32> {
    let (ours, entries) = (
        file_name_of(&job.host),
        fs::read_dir(job.trace().join(table.name())).into_iter().flatten().flatten(),
    );
    entries.filter_map(move |entry| {
        parse_part_name(entry.file_name().to_str()?)
            .filter(|(host, _)| *host == ours)
            .map(|(_, number)| number)
    })
}

fn reserve_path(job: &Job) -> PathBuf {
    crate::trace_folder::reserve_path(job.trace(), &job.host)
}
