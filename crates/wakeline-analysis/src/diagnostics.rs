//! What Wakeline lost, corrected or could not see, by kind.

use crate::groups::owned;
use crate::merge::{Merge, merge_entry, merge_fields};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use wakeline_trace::{Result, Table, Trace};

/// Each row of this code is about another counter, so the first does not stand for the rest.
const ITEMISED: &str = "counter_unavailable";
const MESSAGES: usize = 1000;

#[derive(Serialize)]
pub struct Diagnostic {
    pub severity: Option<String>,
    pub code: Option<String>,
    /// Summed over the rows of this kind; `None` if none of them knows.
    pub count: Option<i64>,
    /// That of the earliest row.
    pub message: Option<String>,
    /// Every distinct one, for a code whose rows are not alike.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<String>,
    #[serde(skip)]
    pub rows: i64,
}

impl Diagnostic {
    /// The gravest first.
    pub fn all_of(trace: &Trace) -> Result<Vec<Self>> {
        Ok(DiagnosticTally::of(trace)?.finish())
    }

    pub fn is_loss(&self) -> bool {
        self.severity.as_deref() == Some("loss")
    }

    pub fn is_info(&self) -> bool {
        self.severity.as_deref() == Some("info")
    }
}

/// The rows of one code and severity.
#[derive(Serialize, Deserialize)]
struct Alike {
    rows: i64,
    count: Option<i64>,
    first_ns: i64,
    message: Option<String>,
    messages: Vec<String>,
}

impl Merge for Alike {
    fn merge(&mut self, later: Self) {
        self.rows.merge(later.rows);
        self.count.merge(later.count);
        if later.first_ns < self.first_ns {
            (self.first_ns, self.message) = (later.first_ns, later.message);
        }
        for message in later.messages {
            if self.messages.len() < MESSAGES && !self.messages.contains(&message) {
                self.messages.push(message);
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DiagnosticTally {
    /// By code and severity.
    kinds: BTreeMap<(Option<String>, Option<String>), Alike>,
}
merge_fields!(DiagnosticTally { kinds });

impl DiagnosticTally {
    pub fn of(trace: &Trace) -> Result<Self> {
        let mut kinds = BTreeMap::new();
        for rows in trace.scan(Table::Diagnostics, &["time_ns", "severity", "code", "count", "message"]) {
            let rows = rows?;
            let [severity, code, message] = ["severity", "code", "message"].map(|name| rows.texts(name));
            let [time, count] = ["time_ns", "count"].map(|name| rows.integers(name));
            for row in rows.indices() {
                let itemised = message.get(row).filter(|_| code.get(row) == Some(ITEMISED));
                let one = Alike {
                    rows: 1,
                    count: count.get(row),
                    first_ns: time.get(row).unwrap_or(i64::MAX),
                    message: owned(message, row),
                    messages: itemised.map(String::from).into_iter().collect(),
                };
                merge_entry(&mut kinds, (owned(code, row), owned(severity, row)), one);
            }
        }
        Ok(Self { kinds })
    }

    /// The gravest first.
    pub fn finish(self) -> Vec<Diagnostic> {
        let kinds =
            self.kinds.into_iter().map(|((code, severity), Alike { rows, count, message, messages, .. })| {
                Diagnostic { severity, code, count, message, messages, rows }
            });
        let mut kinds: Vec<_> = kinds.collect();
        kinds.sort_by_key(|kind| (!kind.is_loss(), kind.is_info()));
        kinds
    }
}
