//! What moves each host's times onto one time line, and `clocks.json`, which records it.

use crate::Trace;
use crate::manifest::file_name_of;
use crate::write::replace_file;
use serde::Serialize;
use std::fs;
use std::io::Write;

const CLOCKS_FILE: &str = "clocks.json";

/// The offset at one time of a host's own clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Knot {
    pub time_ns: i64,
    pub offset_ns: i64,
}

#[derive(Clone, Debug, Default)]
pub struct HostClock {
    pub host: String,
    /// By time. The offset is linear between them, and constant outside. None if it is unknown.
    pub knots: Vec<Knot>,
    /// How far the offset can be from the truth, if there is evidence on both sides.
    pub error_ns: Option<i64>,
}

impl Knot {
    /// The offset on the straight line to `next`.
    pub fn towards(self, next: Self, time_ns: i64) -> i64 {
        let between = |from: i64, to: i64| i128::from(to) - i128::from(from);
        let rise = between(self.offset_ns, next.offset_ns).saturating_mul(between(self.time_ns, time_ns));
        self.offset_ns.saturating_add(rise.div_euclid(between(self.time_ns, next.time_ns).max(1)) as i64)
    }
}

impl HostClock {
    /// A time of this host on the common time line.
    pub fn align(&self, time_ns: i64) -> i64 {
        let next = self.knots.partition_point(|knot| knot.time_ns <= time_ns);
        time_ns.saturating_add(match (self.knots[..next].last(), self.knots.get(next)) {
            (Some(last), Some(next)) => last.towards(*next, time_ns),
            (Some(only), None) | (None, Some(only)) => only.offset_ns,
            (None, None) => 0,
        })
    }

    /// They cover all time, so that a join finds exactly one for each row.
    fn pieces(&self) -> Vec<Piece<'_>> {
        let piece = |from_ns, to_ns, offset_ns, drift| Piece {
            host: &self.host,
            from_ns,
            to_ns,
            offset_ns,
            drift,
            error_ns: self.error_ns,
        };
        let flat = |from_ns, to_ns, knot: &Knot| piece(from_ns, to_ns, Some(knot.offset_ns), Some(0.0));
        match &self.knots[..] {
            [] => vec![piece(0, i64::MAX, None, None)],
            [only] => vec![flat(0, i64::MAX, only)],
            [first, .., last] => {
                let sloped = self.knots.iter().zip(&self.knots[1..]).map(|(from, to)| {
                    piece(from.time_ns, to.time_ns, Some(from.offset_ns), Some(drift(*from, *to)))
                });
                let (before, after) = (flat(0, first.time_ns, first), flat(last.time_ns, i64::MAX, last));
                [before].into_iter().chain(sloped).chain([after]).collect()
            }
        }
    }

    /// How much the offset grows in a nanosecond, on average.
    pub fn drift(&self) -> Option<f64> {
        Some(drift(*self.knots.first()?, *self.knots.last()?))
    }
}

fn drift(from: Knot, to: Knot) -> f64 {
    to.offset_ns.saturating_sub(from.offset_ns) as f64 / to.time_ns.saturating_sub(from.time_ns).max(1) as f64
}

/// A row of `clocks.json`.
#[derive(Serialize)]
struct Piece<'a> {
    host: &'a str,
    from_ns: i64,
    to_ns: i64,
    offset_ns: Option<i64>,
    drift: Option<f64>,
    error_ns: Option<i64>,
}

#[derive(Clone, Debug, Default)]
pub struct Clocks {
    /// By name. Empty for a job on one host.
    pub hosts: Vec<HostClock>,
    /// The host whose clock is the common one.
    pub reference: Option<String>,
    /// Some hosts' evidence fitted no clocks at all, and was set aside.
    pub is_contradicted: bool,
}

impl Clocks {
    pub fn align(&self, host: &str, time_ns: i64) -> i64 {
        let found = self.hosts.binary_search_by(|clock| clock.host.as_str().cmp(host));
        found.map_or(time_ns, |at| self.hosts[at].align(time_ns))
    }

    /// The clock of the host whose parts have this name.
    pub fn of_parts(&self, name: &str) -> Option<&HostClock> {
        let spelt = || self.hosts.iter().find(|clock| file_name_of(&clock.host) == name);
        self.hosts.iter().find(|clock| clock.host == name).or_else(spelt)
    }

    fn pieces(&self) -> Vec<Piece<'_>> {
        self.hosts.iter().flat_map(HostClock::pieces).collect()
    }

    /// Writes `clocks.json` into a complete trace of several hosts. One that is read-only goes without:
    /// the file is only for other tools.
    pub fn record(&self, trace: &Trace) {
        if self.hosts.is_empty() || !trace.is_complete() {
            return;
        }
        let lines: Vec<_> = self.pieces().iter().flat_map(serde_json::to_string).collect();
        let (path, json) = (trace.path.join(CLOCKS_FILE), format!("[\n{}\n]\n", lines.join(",\n")));
        if !fs::read(&path).is_ok_and(|old| old == json.as_bytes()) {
            let _ = replace_file(&path, |file| Ok(file.write_all(json.as_bytes())?));
        }
    }
}
