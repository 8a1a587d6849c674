//! The rows of `regions`, `calls`, `io` and `gpu` as one sorted stream. SQLite does the sorting,
//! since it spills to disk what does not fit in memory.

use crate::lanes::{Placing, Track};
use crate::{Result, Window};
use std::sync::LazyLock;
use wakeline_trace::Table;
use wakeline_trace::read::Value;
use wakeline_trace::sql::Database;

/// Each table, and the column that says what kind of thing a row is.
const SOURCES: [(Table, &str); 4] =
    [(Table::Regions, "source"), (Table::Calls, "api"), (Table::Io, "layer"), (Table::Gpu, "kind")];

/// A row of the stream begins with these. Among equal spans, the lower `nesting` is the parent.
const KEYS: [&str; 5] = ["start_ns", "dur_ns", "nesting", "number", "on_device"];
/// These come next, and then the table's details.
const COMMON: [&str; 8] = ["host", "pid", "process", "rank", "tid", "name", "finished", "count"];

static DETAILS: LazyLock<[Vec<&str>; 4]> = LazyLock::new(|| {
    SOURCES.map(|(table, _)| {
        let names = table.columns().into_iter().map(|column| column.name);
        names.filter(|name| !KEYS.contains(name) && !COMMON.contains(name)).collect()
    })
});

/// What comes together. Within that, spans come by start, longest first.
#[derive(Clone, Copy)]
pub enum Grouping {
    None,
    Image,
    Rank,
    /// A thread or a stream, within its pid.
    Track,
}

/// A program image. Rows that belong to none have only a host.
#[derive(Clone, Copy, PartialEq)]
pub struct Origin<'a> {
    pub host: Option<&'a str>,
    pub pid: Option<i64>,
    pub process: Option<i64>,
}

impl<'a> Origin<'a> {
    pub fn new(host: Value<'a>, pid: Value, process: Value) -> Self {
        Self { host: host.text(), pid: pid.integer(), process: process.integer() }
    }
}

pub struct Span<'a> {
    pub table: Table,
    pub origin: Origin<'a>,
    pub rank: Option<i64>,
    pub tid: Option<i64>,
    pub start_ns: i64,
    pub dur_ns: i64,
    pub name: Option<&'a str>,
    pub finished: bool,
    pub count: i64,
    nests: bool,
    source: usize,
    details: &'a [Value<'a>],
}

pub fn for_each(
    database: &Database,
    window: Window,
    grouping: Grouping,
    mut visit: impl FnMut(&Span) -> Result<()>,
) -> Result<()> {
    let sql = query(database, window, grouping, &[]);
    database.prepare(&sql)?.for_each_row(|row| Span::of(row).map_or(Ok(()), |span| visit(&span)))
}

/// Rows that an export wants sorted in among the spans. The fields are SQL.
pub struct Further {
    /// The values of [`KEYS`]. The number must be negative.
    pub keys: String,
    pub columns: &'static [&'static str],
    pub from: String,
}

pub fn query(database: &Database, window: Window, grouping: Grouping, further: &[Further]) -> String {
    let widest = DETAILS.iter().map(Vec::len).max().unwrap_or(0);
    let select = |keys: &str, columns: &[&str], from: &str| {
        let padding = ", null".repeat(COMMON.len() + widest - columns.len());
        format!("select {keys}, {}{padding} from {from}", columns.join(", "))
    };
    let inside = window.overlapping("start_ns", "start_ns + ifnull(dur_ns, 0)");
    // NULL for a range that is outside the nesting.
    let sources = database.manifest().sources_nested_by_time().join("', '");
    let region_nesting = format!("iif(dur_ns > 0, ifnull(depth, iif(source in ('{sources}'), 0, null)), 0)");
    let spans = SOURCES.iter().enumerate().map(|(number, &(table, _))| {
        let nesting = if table == Table::Regions { &region_nesting } else { "1 << 30" };
        select(
            &format!("start_ns, dur_ns, {nesting}, {number}, {}", table == Table::Gpu),
            &[&COMMON[..], &DETAILS[number]].concat(),
            &format!("{} where {inside}", table.name()),
        )
    });
    let further = further.iter().map(|rows| select(&rows.keys, rows.columns, &rows.from));
    let group = match grouping {
        Grouping::None => "",
        Grouping::Image => "host, pid, process,",
        Grouping::Rank => "rank, host, pid, process,",
        // The details of `gpu` begin with its device and stream.
        Grouping::Track => {
            "host, pid, on_device, iif(on_device, detail0, tid), iif(on_device, detail1, null),"
        }
    };
    // A kernel that starts together with its launch must follow it, or an arrow would point back.
    format!(
        "with spans({}, {}, {}) as ({})
        select * from spans order by {group} start_ns, on_device, dur_ns desc, nesting, number",
        KEYS.join(", "),
        COMMON.join(", "),
        (0..widest).map(|number| format!("detail{number}")).collect::<Vec<_>>().join(", "),
        spans.chain(further).collect::<Vec<_>>().join(" union all "),
    )
}

/// A time no later than any span or reading.
pub fn earliest_ns(database: &Database) -> Result<i64> {
    let starts = SOURCES.map(|(table, _)| format!("select min(start_ns) from {}", table.name()));
    let sql = starts.join(" union all ") + " union all select min(time_ns) from counters";
    let mut times = Vec::new();
    database.for_each_row(&sql, |[time]| -> Result<()> {
        times.extend(time.integer());
        Ok(())
    })?;
    Ok(times.into_iter().min().unwrap_or(0).max(0))
}

impl<'a> Span<'a> {
    /// `None` for one of the [`Further`] rows.
    pub fn of(row: &'a [Value<'a>]) -> Option<Self> {
        let ([start, dur, nesting, number, _], rest) = row.split_first_chunk()?;
        let ([host, pid, process, rank, tid, name, finished, count], details) = rest.split_first_chunk()?;
        let source = usize::try_from(number.integer()?).ok()?;
        Some(Self {
            table: SOURCES[source].0,
            origin: Origin::new(*host, *pid, *process),
            rank: rank.integer(),
            tid: tid.integer(),
            start_ns: start.integer().unwrap_or(0),
            dur_ns: dur.integer().unwrap_or(0).max(0),
            name: name.text(),
            finished: *finished != Value::Integer(0),
            count: count.integer().unwrap_or(1),
            nests: *nesting != Value::Null,
            source,
            details,
        })
    }

    pub fn end_ns(&self) -> i64 {
        self.start_ns.saturating_add(self.dur_ns)
    }

    /// The columns that are its table's own, and not NULL.
    pub fn details(&self) -> impl Iterator<Item = (&'static str, Value<'a>)> + use<'a> {
        let all = DETAILS[self.source].iter().copied().zip(self.details.iter().copied());
        all.filter(|(_, value)| *value != Value::Null)
    }

    pub fn get(&self, column: &str) -> Value<'a> {
        DETAILS[self.source]
            .iter()
            .position(|name| *name == column)
            .map_or(Value::Null, |at| self.details[at])
    }

    pub fn text(&self, column: &str) -> Option<&'a str> {
        self.get(column).text()
    }

    pub fn integer(&self, column: &str) -> Option<i64> {
        self.get(column).integer()
    }

    pub fn category_column(&self) -> &'static str {
        SOURCES[self.source].1
    }

    /// Its `source`, `api`, `layer` or `kind`.
    pub fn category(&self) -> &'a str {
        self.text(self.category_column()).unwrap_or(self.table.name())
    }

    /// For the formats in which everything has a name.
    pub fn label(&self) -> &'a str {
        self.name.or(self.text(self.category_column())).unwrap_or("(unknown)")
    }

    pub fn is_call(&self, op: &str) -> bool {
        self.table == Table::Calls && self.text("op") == Some(op)
    }

    pub fn is_mark(&self) -> bool {
        self.table == Table::Regions && self.dur_ns == 0 && self.integer("depth").is_none()
    }

    /// What a launch and its work on a device share.
    pub fn launch(&self) -> Option<i64> {
        self.integer("correlation").filter(|_| self.table == Table::Gpu || self.is_call("launch"))
    }

    pub fn track(&self) -> (Track, Placing) {
        match self.tid {
            _ if self.table == Table::Gpu => (
                Track::Stream { device: self.integer("device"), stream: self.integer("stream") },
                Placing::Flat,
            ),
            Some(tid) if self.is_call("hold") => (Track::Locks(tid), Placing::Flat),
            Some(tid) => (Track::Thread(tid), if self.nests { Placing::Nested } else { Placing::Aside }),
            None => (Track::NoThread, Placing::Nested),
        }
    }
}
