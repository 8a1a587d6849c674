//! What Wakeline lost, corrected or could not see, by kind.

use crate::groups::owned;
use serde::Serialize;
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
    #[serde(skip)]
    first_ns: i64,
}

impl Diagnostic {
    pub fn is_loss(&self) -> bool {
        self.severity.as_deref() == Some("loss")
    }

    pub fn is_info(&self) -> bool {
        self.severity.as_deref() == Some("info")
    }
}

/// The gravest first.
pub(crate) fn diagnostics(trace: &Trace) -> Result<Vec<Diagnostic>> {
    let mut kinds = BTreeMap::new();
    for rows in trace.scan(Table::Diagnostics, &["time_ns", "severity", "code", "count", "message"]) {
        let rows = rows?;
        let [severity, code, message] = ["severity", "code", "message"].map(|name| rows.texts(name));
        let [time, count] = ["time_ns", "count"].map(|name| rows.integers(name));
        for row in rows.indices() {
            let time_ns = time.get(row).unwrap_or(i64::MAX);
            let kind = kinds.entry((owned(code, row), owned(severity, row))).or_insert_with(|| Diagnostic {
                severity: owned(severity, row),
                code: owned(code, row),
                count: None,
                message: owned(message, row),
                messages: Vec::new(),
                rows: 0,
                first_ns: time_ns,
            });
            kind.rows += 1;
            if code.get(row) == Some(ITEMISED) && kind.messages.len() < MESSAGES {
                let new = owned(message, row).filter(|message| !kind.messages.contains(message));
                kind.messages.extend(new);
            }
            if let Some(count) = count.get(row) {
                kind.count = Some(kind.count.unwrap_or(0).saturating_add(count));
            }
            if time_ns < kind.first_ns {
                (kind.first_ns, kind.message) = (time_ns, owned(message, row));
            }
        }
    }
    let mut kinds: Vec<_> = kinds.into_values().collect();
    kinds.sort_by_key(|kind| (!kind.is_loss(), kind.is_info()));
    Ok(kinds)
}
