//! Tells the calls that an MPI library made for an `mpiio` row, which totals must not count again.

use crate::groups::rows_where;
use crate::ranks::{Ranks, has_row};
use foldhash::HashMap;
use wakeline_trace::read::Rows;
use wakeline_trace::{Result, Table, Trace};

const COLUMNS: &[&str] = &["process", "tid", "start_ns", "dur_ns", "layer"];
/// Past this, the closest calls of a thread are taken as one, with what lies between them.
const HELD: usize = 1 << 22;

/// A process and a tid.
type Thread = [Option<i64>; 2];

/// The spans of each thread's MPI-IO calls, in order.
#[derive(Default)]
pub(crate) struct MpiIo(HashMap<Thread, Vec<(i64, i64)>>);

impl MpiIo {
    pub fn of(trace: &Trace, ranks: &Ranks) -> Result<Self> {
        let mut calls = Self::default();
        if ranks.all.is_empty() || !has_row(trace, Table::Io, "layer", "mpiio")? {
            return Ok(calls);
        }
        let (mut held, mut gap_ns) = (0, 0);
        for rows in trace.scan(Table::Io, COLUMNS) {
            let rows = rows?;
            for (thread, span) in mpiio_rows(&rows).filter_map(spans(&rows)) {
                calls.0.entry(thread).or_default().push(span);
                held += 1;
            }
            if held > HELD {
                while held > HELD / 2 && gap_ns < i64::MAX {
                    gap_ns = gap_ns.saturating_mul(2).max(1000);
                    held = calls.join(gap_ns);
                }
                gap_ns /= 2;
            }
        }
        calls.join(0);
        Ok(calls)
    }

    fn join(&mut self, gap_ns: i64) -> usize {
        let join = |spans: &mut Vec<(i64, i64)>| {
            spans.sort();
            spans.dedup_by(|next, kept| {
                let is_close = next.0 <= kept.1.saturating_add(gap_ns);
                kept.1 = if is_close { kept.1.max(next.1) } else { kept.1 };
                is_close
            });
            spans.len()
        };
        self.0.values_mut().map(join).sum()
    }

    /// The rows of `io`, without those that began inside an MPI-IO call of their thread.
    pub fn scan(self, trace: &Trace, columns: &[&str]) -> impl Iterator<Item = Result<Rows>> + use<> {
        let further = COLUMNS.iter().filter(|column| !self.0.is_empty() && !columns.contains(column));
        let columns: Vec<_> = columns.iter().chain(further).copied().collect();
        trace
            .scan(Table::Io, &columns)
            .map(move |rows| rows.map(|rows| self.outermost(&rows).unwrap_or(rows)))
    }

    /// `None` if that is all of them.
    pub fn outermost(&self, rows: &Rows) -> Option<Rows> {
        if self.0.is_empty() {
            return None;
        }
        let (layer, span_of) = (rows.texts("layer"), spans(rows));
        let is_beneath = |row| {
            let (thread, (start, _)) = span_of(row).filter(|_| layer.get(row) != Some("mpiio"))?;
            let calls = self.0.get(&thread)?;
            Some(start < calls[..calls.partition_point(|call| call.0 <= start)].last()?.1)
        };
        Some(rows.only(|row| is_beneath(row) != Some(true)))
    }
}

fn mpiio_rows(rows: &Rows) -> impl Iterator<Item = usize> {
    rows_where(rows, "layer", |layer| layer == Some("mpiio"))
}

fn spans(rows: &Rows) -> impl Fn(usize) -> Option<(Thread, (i64, i64))> {
    let [process, tid, start, duration] =
        ["process", "tid", "start_ns", "dur_ns"].map(|name| rows.integers(name));
    move |row| {
        let start = start.get(row)?;
        Some(([process.get(row), tid.get(row)], (start, start.saturating_add(duration.get(row)?))))
    }
}
