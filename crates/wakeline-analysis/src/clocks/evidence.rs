//! What one host knows of the order of events between hosts.
//!
//! Events are chosen by a hash of their identity, so hosts that never see each other's rows choose
//! the same messages and collectives.

use crate::merge::Merge;
use crate::ordered::by_runs;
use crate::ranks::{has_mpi, mpi_rows};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use wakeline_trace::clocks::Clocks;
use wakeline_trace::messages::{message_id, mix, text_id};
use wakeline_trace::read::Rows;
use wakeline_trace::{Result, Table, Trace};

/// Events held for each host and [`Stratum`].
const HELD: [usize; 4] = [768, 256, 128, 32];

/// No member leaves these before all have entered, as long as they move any data. Rooted ones, scans
/// and those with a count for each member give no such promise.
const SYNCHRONISING: [&str; 4] =
    ["MPI_Allreduce", "MPI_Allgather", "MPI_Alltoall", "MPI_Reduce_scatter_block"];

const COLUMNS: &[&str] = &[
    "host",
    "process",
    "rank",
    "start_ns",
    "dur_ns",
    "finished",
    "api",
    "name",
    "op",
    "object",
    "peer",
    "tag",
    "sequence",
    "bytes",
    "correlation",
];

/// A start and an end.
type Span = (i64, i64);

/// The first events of a channel are sampled apart, so that busy channels cannot crowd out a quiet one.
#[derive(Clone, Copy)]
enum Stratum {
    Messages,
    FirstMessages,
    Collectives,
    FirstCollectives,
}

/// A moment that several hosts can place: a message's flight, or all members being in a collective.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Event {
    /// The lowest are kept.
    priority: u64,
    pub id: u64,
    pub is_collective: bool,
    /// It came after this time: the send began, or the host's last member entered.
    pub after_ns: Option<i64>,
    /// It came before this time: the receive completed, or the host's first member left.
    pub before_ns: Option<i64>,
    /// The process and correlation of a receive whose `wait` row has the time.
    request: Option<(i64, i64)>,
    /// Its identity was used twice, as by two jobs in one trace.
    pub is_ambiguous: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Sample {
    events: Vec<Event>,
    /// No event of a higher priority can be among the kept.
    #[serde(skip)]
    threshold: Option<u64>,
}

impl Sample {
    fn add(&mut self, event: Event, held: usize) {
        if self.threshold.is_none_or(|threshold| event.priority <= threshold) {
            self.events.push(event);
            if self.events.len() >= held.saturating_mul(2) {
                self.settle(held);
            }
        }
    }

    fn settle(&mut self, held: usize) {
        self.events.sort_unstable();
        self.events.dedup_by(|other, kept| {
            if other.id != kept.id {
                return false;
            }
            kept.after_ns = kept.after_ns.max(other.after_ns);
            kept.before_ns = kept.before_ns.into_iter().chain(other.before_ns).min();
            kept.request = None;
            kept.is_ambiguous |= !kept.is_collective || kept.after_ns > kept.before_ns;
            true
        });
        self.events.truncate(held);
        self.threshold = self.events.get(held - 1).map(|event| event.priority);
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct HostEvidence {
    pub lowest_rank: Option<i64>,
    /// From its first MPI call to its last.
    pub span: Option<(i64, i64)>,
    samples: [Sample; 4],
}

impl HostEvidence {
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.samples.iter().flat_map(|sample| &sample.events)
    }

    fn cover(&mut self, (start, end): (i64, i64)) {
        self.span = Some(self.span.map_or((start, end), |known| (known.0.min(start), known.1.max(end))));
    }

    fn note_rank(&mut self, rank: Option<i64>) {
        self.lowest_rank = self.lowest_rank.into_iter().chain(rank).min();
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    pub(super) hosts: BTreeMap<String, HostEvidence>,
}

impl Evidence {
    /// A bounded sample for each host. A job on one host needs none.
    pub fn of(trace: &Trace) -> Result<Self> {
        if trace.spans_hosts { Self::gather(trace, HELD, |_, _, _| true) } else { Ok(Self::default()) }
    }

    /// Every event with a time in `window`, as `clocks` place it.
    pub(super) fn within(trace: &Trace, clocks: &Clocks, window: &RangeInclusive<i64>) -> Result<Self> {
        let is_inside = |host: &str, (start, end)| {
            clocks.align(host, start) <= *window.end() && clocks.align(host, end) >= *window.start()
        };
        let mut completed = HashSet::default();
        visit_completions(trace, |host, request, span| {
            if is_inside(host, span) {
                completed.insert(request);
            }
        })?;
        Self::gather(trace, [usize::MAX; 4], |host, span, request| {
            request.map_or_else(|| is_inside(host, span), |request| completed.contains(&request))
        })
    }

    fn gather(
        trace: &Trace,
        held: [usize; 4],
        is_wanted: impl Fn(&str, (i64, i64), Option<(i64, i64)>) -> bool,
    ) -> Result<Self> {
        let mut hosts: HashMap<String, (HostEvidence, HashSet<i64>)> = HashMap::default();
        for rows in trace.scan(Table::Processes, &["host", "rank"]) {
            let rows = rows?;
            let (host, rank) = (rows.texts("host"), rows.integers("rank"));
            for (host, rank) in rows.indices().filter_map(|row| Some((host.get(row)?, rank.get(row)))) {
                let (evidence, ranks) = hosts.entry(host.into()).or_default();
                evidence.note_rank(rank);
                ranks.extend(rank);
            }
        }
        let uses_mpi = has_mpi(trace)?;
        for rows in uses_mpi.then(|| trace.scan(Table::Calls, COLUMNS)).into_iter().flatten() {
            let rows = rows?;
            let (host, span_of, mut event_of) = (rows.texts("host"), spans(&rows), events(&rows));
            let chosen: Vec<_> = mpi_rows(&rows).collect();
            for run in chosen.chunk_by(|&a, &b| host.key(a) == host.key(b)) {
                let name = host.get(run[0]).unwrap_or_default();
                let Some((evidence, ranks)) = hosts.get_mut(name) else { continue };
                for (row, span) in run.iter().filter_map(|&row| Some((row, span_of(row)?))) {
                    evidence.cover(span);
                    if let Some((stratum, event)) = event_of(row, span, ranks)
                        && is_wanted(name, span, event.request)
                    {
                        evidence.samples[stratum as usize].add(event, held[stratum as usize]);
                    }
                }
            }
        }
        let mut found = Self { hosts: hosts.into_iter().map(|(name, host)| (name, host.0)).collect() };
        for host in found.hosts.values_mut() {
            host.samples.iter_mut().zip(held).for_each(|(sample, held)| sample.settle(held));
        }
        found.complete_requests(trace)?;
        Ok(found)
    }

    fn complete_requests(&mut self, trace: &Trace) -> Result<()> {
        let samples = self.hosts.values_mut().flat_map(|host| &mut host.samples);
        let events = samples.flat_map(|sample| &mut sample.events);
        let mut pending: HashMap<_, _> =
            events.filter_map(|event| Some((event.request.take()?, &mut event.before_ns))).collect();
        if pending.is_empty() {
            return Ok(());
        }
        visit_completions(trace, |_, request, (_, end)| {
            if let Some(before_ns) = pending.get_mut(&request) {
                **before_ns = Some(end).max(**before_ns);
            }
        })
    }
}

impl Merge for Evidence {
    fn merge(&mut self, other: Self) {
        for (host, theirs) in other.hosts {
            let ours = self.hosts.entry(host).or_default();
            ours.note_rank(theirs.lowest_rank);
            theirs.span.into_iter().for_each(|span| ours.cover(span));
            for ((ours, theirs), held) in ours.samples.iter_mut().zip(theirs.samples).zip(HELD) {
                ours.events.extend(theirs.events);
                ours.settle(held);
            }
        }
    }
}

fn spans(rows: &Rows) -> impl Fn(usize) -> Option<(i64, i64)> {
    let (start, duration) = (rows.integers("start_ns"), rows.integers("dur_ns"));
    move |row| Some((start.get(row)?, start.get(row)?.saturating_add(duration.get(row)?.max(0))))
}

/// Gives the host, the process and correlation, and the span of each `wait` that completed a request.
fn visit_completions(trace: &Trace, mut visit: impl FnMut(&str, (i64, i64), (i64, i64))) -> Result<()> {
    let columns = ["host", "process", "start_ns", "dur_ns", "finished", "api", "op", "correlation"];
    for rows in trace.scan(Table::Calls, &columns) {
        let rows = rows?;
        let (host, op, span_of) = (rows.texts("host"), rows.texts("op"), spans(&rows));
        let (process, correlation) = (rows.integers("process"), rows.integers("correlation"));
        let is_finished = rows.booleans("finished");
        for row in mpi_rows(&rows).filter(|&row| op.get(row) == Some("wait") && is_finished(row)) {
            if let (Some(request), Some(span)) = (process.get(row).zip(correlation.get(row)), span_of(row)) {
                visit(host.get(row).unwrap_or_default(), request, span);
            }
        }
    }
    Ok(())
}

/// Reads a row as an event, unless it says nothing of hosts other than that of the given ranks.
fn events(rows: &Rows) -> impl FnMut(usize, Span, &HashSet<i64>) -> Option<(Stratum, Event)> {
    let [name, op, object] = ["name", "op", "object"].map(|name| rows.texts(name));
    let [process, rank, peer, tag, sequence, bytes, correlation] =
        ["process", "rank", "peer", "tag", "sequence", "bytes", "correlation"]
            .map(|name| rows.integers(name));
    let is_finished = rows.booleans("finished");
    let mut object_id = by_runs(move |row| object.key(row), move |row| object.get(row).map(text_id));
    move |row, (start, end), local_ranks| {
        let (sequence, op) = (sequence.get(row)?, op.get(row)?);
        if op == "collective" {
            let name = name.get(row)?;
            let name = name.strip_suffix("_c").unwrap_or(name);
            let synchronises =
                name == "MPI_Barrier" || SYNCHRONISING.contains(&name) && bytes.get(row) > Some(0);
            let id = mix(object_id(row).filter(|_| synchronises && is_finished(row))?, sequence);
            let stratum = if sequence < 4 { Stratum::FirstCollectives } else { Stratum::Collectives };
            let event =
                Event { is_collective: true, after_ns: Some(start), before_ns: Some(end), ..blank(id, id) };
            return Some((stratum, event));
        }
        let (rank, peer) = (rank.get(row)?, peer.get(row).filter(|peer| !local_ranks.contains(peer))?);
        let (object, tag) = (object_id(row)?, tag.get(row)?);
        // Blind to direction and tag, so that both halves of an exchange are chosen: they bound the
        // offset from both sides at nearly one time.
        let priority = [rank.min(peer), rank.max(peer), sequence].into_iter().fold(object, mix);
        let event = match op {
            "send" => Event {
                after_ns: Some(start),
                ..blank(priority, message_id(object, rank, peer, tag, sequence))
            },
            // `MPI_Isendrecv`'s has no size, and only its wait shows that it arrived.
            "receive" if is_finished(row) && bytes.get(row).or(correlation.get(row)).is_some() => Event {
                before_ns: correlation.get(row).is_none().then_some(end),
                request: process.get(row).zip(correlation.get(row)),
                ..blank(priority, message_id(object, peer, rank, tag, sequence))
            },
            _ => return None,
        };
        // A program that gives each message a new tag has only first messages, all of one priority.
        Some(match sequence {
            0 => (Stratum::FirstMessages, Event { priority: event.id, ..event }),
            _ => (Stratum::Messages, event),
        })
    }
}

fn blank(priority: u64, id: u64) -> Event {
    Event {
        priority,
        id,
        is_collective: false,
        after_ns: None,
        before_ns: None,
        request: None,
        is_ambiguous: false,
    }
}
