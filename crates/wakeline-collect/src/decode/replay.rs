//! Runs the decoder on chunks that come from no spool, for the property tests and the fuzzer.

use super::{Census, Decoder};
use crate::clock::{Clock, EpochNs};
use crate::job::Job;
use crate::output::Rows;
use wakeline_settings::Settings;
use wakeline_spool::Owner;
use wakeline_trace::Table;
use wakeline_trace::manifest::Manifest;

/// A chunk's owner, its records, and the byte from which they are new.
pub type Chunk<'a> = (Owner, &'a [u8], usize);

/// Holds a census and restores a checkpoint after each chunk. Gives each table that has rows as a
/// Parquet file, and the number of chunks that were found damaged.
pub fn replay<'a>(
    settings: &Settings,
    chunks: impl IntoIterator<Item = Chunk<'a>>,
) -> (Vec<(Table, bytes::Bytes)>, usize) {
    let mut clock = Clock::start();
    (clock.counts_cycles, clock.monotonic_to_unix_ns) = (false, 0);
    let job = Job {
        machine: Default::default(),
        trace: "".into(),
        host: "host".into(),
        clock,
        chunks: 0,
        manifest: Manifest::new(Vec::new(), 0, Default::default()),
        settings: settings.clone(),
        formulas: Default::default(),
        samples_gpus: false,
        tools: Vec::new(),
        has_launcher: true,
        first_process: 0,
        membership: None,
    };
    let (mut census, mut clock) = (Census::new(&job), job.clock);
    let (mut decoder, mut rows, mut damaged) = (Decoder::new(settings), Rows::default(), 0);
    for (owner, bytes, new_from) in chunks {
        census.begin(EpochNs(0), false, |_| false);
        damaged += usize::from(
            decoder.decode(&owner, bytes, new_from, &mut clock, &mut census, &mut rows).is_none(),
        );
        census.end(EpochNs(0), false, &mut rows);
        census.push_provisional(EpochNs(0), &mut Rows::default());
        let checkpoint = serde_json::to_vec(&census).expect("a census can be saved");
        census = serde_json::from_slice(&checkpoint).expect("a saved census can be read");
    }
    census.end(EpochNs(0), true, &mut rows);
    (Table::ALL.iter().filter_map(|table| Some((*table, rows.take(*table)?.1))).collect(), damaged)
}
