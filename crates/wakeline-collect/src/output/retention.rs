//! `--keep-last` and `--max-size`: deleting a trace's oldest rows, a part or piece at a time.

use super::{Output, Stored};
use crate::job::Job;
use std::fs;
use std::time::Duration;
use wakeline_settings::Settings;
use wakeline_trace::Table;
use wakeline_trace::write::{part_path, write_part};

/// The trace is cut into about so many parts, and so is at most that fraction off its bound.
const SLICES: u32 = 10;
/// The JSON files, the folders, and the empty parts.
const FIXED_BYTES: u64 = 64 << 10;
/// More than most rows take.
const ROW_BYTES: u64 = 16;

pub fn is_bounded(settings: &Settings) -> bool {
    settings.keep_last.is_some() || settings.max_size.is_some()
}

pub fn longest_part(settings: &Settings) -> Duration {
    settings.keep_last.map_or(Duration::MAX, |time| time.0 / SLICES)
}

pub fn largest_part(settings: &Settings) -> usize {
    settings.max_size.map_or(usize::MAX, |size| (size.0 / u64::from(SLICES)) as usize)
}

pub fn most_rows_in_piece(settings: &Settings) -> usize {
    largest_part(settings) / ROW_BYTES as usize
}

impl Output {
    /// Makes room for the waiting pieces, before they are written.
    pub(super) fn trim(&mut self, job: &Job) {
        self.trim_quiet_readings(job);
        let all = || {
            self.tables
                .iter()
                .flat_map(|table| table.parts.iter().chain(table.pieces.iter().map(|piece| &piece.stored)))
        };
        let expiry = job
            .settings
            .keep_last
            .map_or(i64::MIN, |time| self.latest_ns.saturating_sub_unsigned(time.nanoseconds()));
        let fixed = FIXED_BYTES + self.tables.iter().map(|table| table.provisional_bytes as u64).sum::<u64>();
        let room = job.settings.max_size.map_or(u64::MAX, |size| size.0.saturating_sub(fixed));
        let mut bytes: u64 = all().map(|stored| stored.bytes as u64).sum();

        while let Some((index, oldest)) = self.oldest(bytes > room, expiry) {
            let (table, output) = (Table::ALL[index], &mut self.tables[index]);
            if output.parts.is_empty() {
                output.pieces.remove(0);
                self.obsolete.push(oldest.number);
            } else {
                output.parts.remove(0);
                let path = |number| part_path(job.trace(), table, &job.host, number);
                if output.parts.is_empty() && !path(output.next_part).exists() {
                    // A table always has a part.
                    let _ = write_part(&path(output.next_part), table, []);
                }
                let _ = fs::remove_file(path(oldest.number as u32));
            }
            bytes -= oldest.bytes as u64;
            self.trimmed_rows += oldest.rows;
        }
    }

    /// While a job records no events, its readings go on. Those of the last events stay, and the newest.
    fn trim_quiet_readings(&mut self, job: &Job) {
        let parts = &mut self.tables[Table::Counters as usize].parts;
        let Some((kept, newest)) = job.settings.keep_last.zip(parts.last()) else { return };
        let expiry = newest.latest_ns.saturating_sub_unsigned(kept.nanoseconds());
        let Some(last_with_events) = parts.iter().position(|part| part.latest_ns > self.latest_ns) else {
            return;
        };
        for part in parts.extract_if(last_with_events + 1.., |part| part.latest_ns < expiry) {
            let _ = fs::remove_file(part_path(job.trace(), Table::Counters, &job.host, part.number as u32));
            self.trimmed_rows += part.rows;
        }
    }

    /// What to delete next, and the index of its table. Diagnostics go last, and only for room.
    fn oldest(&self, needs_room: bool, expiry: i64) -> Option<(usize, Stored)> {
        let is_diagnostics = |index: usize| Table::ALL[index] == Table::Diagnostics;
        let firsts = self
            .tables
            .iter()
            .map(|table| table.parts.first().or(table.pieces.first().map(|piece| &piece.stored)));
        let firsts = firsts.enumerate().filter_map(|(index, stored)| Some((index, *stored?)));
        // On a tie, the rows of a process outlast its events.
        let oldest = firsts.min_by_key(|(index, stored)| {
            (is_diagnostics(*index), stored.latest_ns, std::cmp::Reverse(*index))
        });
        oldest.filter(|(index, stored)| needs_room || (stored.latest_ns < expiry && !is_diagnostics(*index)))
    }
}
