//! The rows that have been decoded since the last checkpoint.

use crate::clock::EpochNs;
use crate::diagnostics::Diagnostic;
use bytes::Bytes;
use wakeline_trace::schema::Row;
use wakeline_trace::tables::{DiagnosticRow, Origin};
use wakeline_trace::write::Batch;
use wakeline_trace::{Table, Text};

/// A batch for each table, and the time of the latest counter that a program has set itself.
pub struct Rows(Vec<Batch>, EpochNs);

impl Default for Rows {
    fn default() -> Self {
        Self(Table::ALL.iter().map(|table| Batch::new(*table)).collect(), EpochNs(0))
    }
}

impl Rows {
    #[inline(always)]
    pub fn push<R: Row>(&mut self, row: &R) {
        self.0[R::TABLE as usize].push(row);
    }

    #[inline(always)]
    pub fn of(&mut self, table: Table) -> &mut Batch {
        &mut self.0[table as usize]
    }

    /// `cause` is a sentence without its full stop. `count` is `None` if it is not known.
    pub fn diagnose(
        &mut self,
        origin: &Origin,
        time: EpochNs,
        diagnostic: Diagnostic,
        count: Option<i64>,
        cause: &str,
    ) {
        self.push(&DiagnosticRow {
            origin,
            time_ns: time.0,
            severity: &diagnostic.severity().into(),
            code: &diagnostic.code().into(),
            count,
            message: &Text::from(format!("{cause}. {}", diagnostic.advice())),
        });
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(Batch::rows).sum()
    }

    pub fn note_own_counter(&mut self, time: EpochNs) {
        self.1 = self.1.max(time);
    }

    pub fn latest_own_counter_ns(&self) -> i64 {
        self.1.0
    }

    pub fn latest_ns(&self, table: Table) -> i64 {
        self.0[table as usize].latest_ns()
    }

    /// A table's rows as Parquet, and their number, if it has any.
    pub fn take(&mut self, table: Table) -> Option<(usize, Bytes)> {
        let batch = &mut self.0[table as usize];
        (batch.rows() > 0).then(|| (batch.rows(), batch.take_parquet()))
    }
}
