//! What the rows of `calls` say of waits.

use crate::read::Value;
use crate::{Result, Table, Trace};

/// The `object` of CPython's global lock.
pub const GIL: &str = "GIL";

pub fn count_unfinished(trace: &Trace) -> Result<i64> {
    const FINISHED: usize = 0;
    let mut count = 0;
    for rows in trace.scan(Table::Calls, &["finished", "op"]) {
        let rows = rows?;
        let op = rows.texts("op");
        let unfinished = rows.indices().filter(|&row| rows.value(FINISHED, row) == Value::Integer(0));
        count += unfinished.filter(|&row| op.get(row) == Some("wait")).count() as i64;
    }
    Ok(count)
}
