//! Rank 0's wait for the rest of its step, which it knows only from the trace.

use super::signals;
use crate::diagnostics::Diagnostic;
use crate::job::Job;
use crate::output::Rows;
use std::path::Path;
use std::time::{Duration, Instant};
use wakeline_trace::manifest::{Absent, HostState};
use wakeline_trace::write::{part_path, write_part};
use wakeline_trace::{Table, Trace};

const FOR_HOSTS: Duration = Duration::from_secs(10);
/// For ranks that have not even begun; and after a failure, on which the launcher may be waiting to act.
const BRIEFLY: Duration = Duration::from_secs(3);
/// A number that its host's collector does not reach.
const OWN_PART: u32 = 999_999;

/// Until all hosts are complete, or for a bounded time. Then notes the ranks that were not seen.
pub(super) fn wait(job: &Job, status: i32) {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(5));
    let mut patience = if status == 0 { FOR_HOSTS } else { BRIEFLY };
    let absent = loop {
        let hosts = HostState::read_all(job.trace()).unwrap_or_default();
        let absent = Absent::from(&job.manifest, &hosts);
        if [libc::SIGINT, libc::SIGTERM].into_iter().any(|signal| signals::pending(signal).is_some()) {
            patience = patience.min(began.elapsed() + Duration::from_millis(500));
        }
        let is_complete = hosts.iter().all(|host| host.complete);
        if began.elapsed() >= patience || is_complete && (absent.count() == 0 || began.elapsed() >= BRIEFLY) {
            break absent;
        }
        std::thread::sleep(pause);
        pause = (2 * pause).min(Duration::from_millis(50 + hosts.len() as u64));
    };
    crate::recovery::refresh(job.trace());
    if let Some(size) = job.manifest.ranks.filter(|_| absent.count() > 0) {
        let cause = format!("{} had not joined the trace when rank 0 ended", absent.describe(size));
        let mut rows = Rows::default();
        rows.diagnose(
            &job.origin(),
            job.clock.now(),
            Diagnostic::RanksUnseen,
            Some(absent.count().into()),
            &cause,
        );
        let (table, piece) =
            (Table::Diagnostics, rows.take(Table::Diagnostics).map(|(_, parquet)| Ok(parquet)));
        // If it fails, reports still work it out from the hosts' files.
        let _ = write_part(&part_path(job.trace(), table, &job.host, OWN_PART), table, piece);
    }
}

/// How many rows of `gpu` were moved or do not fit their window, by the diagnostics of all hosts.
pub(super) fn misplaced_gpu_work(trace: &Path) -> i64 {
    let codes = [Diagnostic::GpuTimestampsMoved, Diagnostic::GpuWorkTooLong].map(|kind| Some(kind.code()));
    let Ok(trace) = Trace::open(trace) else { return 0 };
    let mut total = 0;
    for rows in trace.scan(Table::Diagnostics, &["code", "count"]).flatten() {
        let (code, count) = (rows.texts("code"), rows.integers("count"));
        total += rows
            .indices()
            .filter(|row| codes.contains(&code.get(*row)))
            .filter_map(|row| count.get(row))
            .sum::<i64>();
    }
    total
}
