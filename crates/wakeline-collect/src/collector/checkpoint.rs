//! Saving the collector's state.
//!
//! A chunk is handed back only after a checkpoint has saved its rows and how far every chunk has
//! been read. Whenever the collector is killed, the checkpoint and the spool hold everything once.

use super::Collector;
use crate::clock::Clock;
use crate::counting::GpuTotals;
use crate::decode::Census;
use crate::job::Job;
use crate::output::{Output, retention};
use crate::samples::StackNames;
use crate::spool::Scanner;
use crate::telemetry::{Accounts, Openings};
use serde::{Deserialize, Serialize};
use std::fs;
use std::io::Write;
use wakeline_spool::{CHUNK_BYTES, NEAR_CHUNKS};
use wakeline_trace::write::replace_file;

/// Between checkpoints a busy job stays within the near chunks, unless saving the state that often
/// would cost more than it spares.
const LEAST_CHECKPOINT_BYTES: usize = NEAR_CHUNKS * CHUNK_BYTES * 5 / 8;
const BYTES_A_STATE_BYTE: usize = 16;
/// Bounds the rows in memory, and the spool's pages that a job keeps in use.
const CHECKPOINT_BYTES: usize = 6 << 20;
const CHECKPOINT_ROWS: usize = 128 << 10;
const PART_BYTES: usize = 64 << 20;

/// What a checkpoint holds.
#[derive(Serialize, Deserialize)]
pub struct State {
    pub clock: Clock,
    pub scanner: Scanner,
    pub census: Census,
    pub output: Output,
    pub openings: Openings,
    pub accounts: Accounts,
    pub gpu_totals: GpuTotals,
    /// The header's counts, as far as they are in `diagnostics`.
    pub lost_events: u64,
    pub lost_details: u64,
    pub header_is_damaged: bool,
}

impl State {
    pub fn new(job: &Job, output: Output) -> Self {
        let (clock, scanner, census) = (job.clock.clone(), Scanner::default(), Census::new(job));
        Self {
            clock,
            scanner,
            census,
            output,
            openings: Openings::default(),
            accounts: Accounts::default(),
            gpu_totals: GpuTotals::default(),
            lost_events: 0,
            lost_details: 0,
            header_is_damaged: false,
        }
    }
}

impl Collector {
    pub(super) fn save_if_full(&mut self) {
        let most_bytes =
            (self.state_bytes * BYTES_A_STATE_BYTE).clamp(LEAST_CHECKPOINT_BYTES, CHECKPOINT_BYTES);
        if self.unsaved_bytes + self.stacks.bytes() >= most_bytes
            || self.rows.count() >= CHECKPOINT_ROWS.min(retention::most_rows_in_piece(&self.job.settings))
            || self.spent_chunks > self.spool.chunks() / 8
        {
            self.checkpoint();
            if self.state.output.waiting_bytes()
                >= PART_BYTES.min(retention::largest_part(&self.job.settings))
                && self.unwritable.is_none()
            {
                self.seal();
            }
        }
    }

    pub(crate) fn checkpoint(&mut self) {
        let feed = |table, rows, parquet: &_| self.tools.feed(table, rows, parquet);
        self.state.output.absorb(&mut self.rows, &self.job, &self.folder, feed);
        let path = self.folder.checkpoint_path();
        let json = serde_json::to_vec(&self.state);
        self.state_bytes = json.as_ref().map_or(0, Vec::len);
        let save = || replace_file(&path, |file| Ok(file.write_all(&json?)?)).is_ok();
        if !(self.state.output.is_saved() && save()) {
            // The job needs its chunks more than we need safety, and an old checkpoint would mislead.
            let _ = fs::remove_file(&path);
        }
        self.state.scanner.free_spent(&mut self.spool);
        self.state.output.delete_obsolete(&self.folder);
        (self.unsaved_bytes, self.spent_chunks, self.stacks) = (0, 0, StackNames::default());
    }
}
