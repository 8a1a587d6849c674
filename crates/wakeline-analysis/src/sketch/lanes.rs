//! Which threads and streams a timeline shows, when it cannot show all.

use super::activity::{Activity, LaneKey, SOURCES, lane_keys};
use super::clipped;
use crate::{Findings, Party, Stint};
use foldhash::HashMap;
use std::cmp::Reverse;
use wakeline_trace::read::Rows;
use wakeline_trace::{Result, Table, Trace};

const SHOWN: usize = 256;
/// A process may have this many lanes even if others then have none.
const LEAST_FOR_PROCESS: usize = 8;
/// Lanes held while counting. Past this the idler half is forgotten.
const HELD: usize = 100_000;
/// How many of the critical path's parties are sure of a lane.
const CRITICAL: usize = 64;

pub struct Lane {
    pub party: Party,
    pub stream: Option<i64>,
    pub name: Option<String>,
    pub command: Option<String>,
    /// Time on a CPU or GPU, in I/O, communication and regions, summed although they overlap.
    pub busy_ns: i64,
    pub(super) key: LaneKey,
    is_cited: bool,
}

pub struct Lanes {
    /// Ranks come first, and those of one process are together.
    pub shown: Vec<Lane>,
    /// How many have events. `None` if they were too many to count.
    pub all: Option<usize>,
}

impl Lane {
    fn stands_for(&self, party: &Party) -> bool {
        let own = &self.party;
        let is_in_process = match party.process {
            Some(_) => own.process == party.process,
            None => own.host == party.host && (party.pid.is_none() || own.pid == party.pid),
        };
        is_in_process
            && own.device == party.device
            && (party.device.is_some() || party.tid.is_none() || own.tid == party.tid)
    }

    fn importance(&self) -> impl Ord + use<> {
        (Reverse((self.is_cited, self.party.rank.is_some(), self.busy_ns)), self.key)
    }
}

impl Lanes {
    pub(super) fn of(trace: &Trace, examples: &[&Stint], findings: &Findings) -> Result<Self> {
        let (lanes, is_exact) = census(trace, &cited(examples, findings))?;
        let all = is_exact.then_some(lanes.len());
        let mut shown = choose(lanes);
        shown.sort_by_cached_key(|Lane { party, key, .. }| {
            let is_main = party.tid == party.pid;
            (
                party.rank.is_none(),
                party.rank,
                party.host.clone(),
                party.pid,
                key.process,
                !is_main,
                key.tid.is_none(),
                *key,
            )
        });
        name(trace, &mut shown)?;
        Ok(Self { shown, all })
    }

    /// Of a device, its busiest stream.
    pub fn place_of(&self, party: &Party) -> Option<usize> {
        let places = (0..self.shown.len()).filter(|&place| self.shown[place].stands_for(party));
        places.max_by_key(|&place| self.shown[place].busy_ns)
    }
}

fn cited<'a>(examples: &[&'a Stint], findings: &'a Findings) -> Vec<&'a Party> {
    let mut critical: Vec<(&Party, i64)> = Vec::new();
    for Stint { party, start_ns, end_ns } in &findings.critical_path {
        match critical.iter_mut().find(|(known, _)| *known == party) {
            Some((_, time_ns)) => *time_ns += end_ns - start_ns,
            None => critical.push((party, end_ns - start_ns)),
        }
    }
    critical.sort_by_key(|&(_, time_ns)| Reverse(time_ns));
    let critical = critical.into_iter().take(CRITICAL).map(|(party, _)| party);
    let pacer = findings.steps.iter().map(|steps| &steps.party);
    examples.iter().map(|example| &example.party).chain(pacer).chain(critical).collect()
}

/// The lanes that have events, the most important first, and whether those are all.
fn census(trace: &Trace, cited: &[&Party]) -> Result<(Vec<Lane>, bool)> {
    let sorted = |lanes: &mut HashMap<LaneKey, Lane>| {
        let mut lanes: Vec<_> = lanes.drain().map(|(_, lane)| lane).collect();
        lanes.sort_unstable_by_key(Lane::importance);
        lanes
    };
    let (mut lanes, mut is_exact) = (HashMap::default(), true);
    for source in SOURCES {
        for rows in source.scan(trace, &["host", "pid", "rank"]) {
            let rows = rows?;
            let key = lane_keys(&rows);
            for run in source.spans(&rows, &(0..i64::MAX)).chunk_by(|one, next| key(one.row) == key(next.row))
            {
                let row = run[0].row;
                let lane = lanes.entry(key(row)).or_insert_with(|| new_lane(&rows, row, key(row), cited));
                let busy = run.iter().filter(|span| {
                    !matches!(span.activity, Activity::Blocked | Activity::Runnable | Activity::Wait)
                });
                lane.busy_ns = busy.fold(lane.busy_ns, |sum, span| sum.saturating_add(span.end - span.start));
            }
            if lanes.len() > HELD {
                let kept = sorted(&mut lanes).into_iter().take(HELD / 2);
                lanes.extend(kept.map(|lane| (lane.key, lane)));
                is_exact = false;
            }
        }
    }
    Ok((sorted(&mut lanes), is_exact))
}

fn new_lane(rows: &Rows, row: usize, key: LaneKey, cited: &[&Party]) -> Lane {
    let party = Party {
        host: clipped(rows.texts("host").get(row).unwrap_or_default()).into(),
        process: key.process,
        pid: rows.integers("pid").get(row),
        rank: rows.integers("rank").get(row),
        tid: key.tid,
        device: key.device,
    };
    let lane =
        Lane { party, stream: key.stream, name: None, command: None, busy_ns: 0, key, is_cited: false };
    Lane { is_cited: cited.iter().any(|party| lane.stands_for(party)), ..lane }
}

/// The lanes that findings cite, and then whole processes, the busiest first.
fn choose(lanes: Vec<Lane>) -> Vec<Lane> {
    let mut processes = HashMap::default();
    let mut taken = HashMap::default();
    let mut placed = Vec::new();
    for lane in lanes {
        let next = processes.len();
        let process = *processes.entry(lane.key.process).or_insert(next);
        // Threads and streams take turns, so that a pool of threads does not crowd out the GPU.
        let turn = taken.entry((process, lane.key.tid.is_some())).or_insert(0);
        placed.push((process, *turn, lane));
        *turn += 1;
    }
    let share = (SHOWN / processes.len().max(1)).max(LEAST_FOR_PROCESS) / 2;
    placed.sort_by_key(|(process, turn, lane)| (!lane.is_cited, turn / share, *process, *turn));
    placed.into_iter().take(SHOWN).map(|(.., lane)| lane).collect()
}

fn name(trace: &Trace, lanes: &mut [Lane]) -> Result<()> {
    let mut commands = lanes.iter().map(|lane| ((lane.key.process, None), None)).collect();
    look_up(trace, Table::Processes, &["command", "process"], &mut commands)?;
    let mut names = lanes.iter().map(|lane| ((lane.key.process, lane.key.tid), None)).collect();
    look_up(trace, Table::Threads, &["name", "process", "tid"], &mut names)?;
    for lane in lanes {
        lane.command = commands[&(lane.key.process, None)].clone();
        lane.name = names[&(lane.key.process, lane.key.tid)].clone();
    }
    Ok(())
}

/// By process and thread.
type Wanted = HashMap<(Option<i64>, Option<i64>), Option<String>>;

/// Fills in the first of `columns`.
fn look_up(trace: &Trace, table: Table, columns: &[&str], wanted: &mut Wanted) -> Result<()> {
    for rows in trace.scan(table, columns) {
        let rows = rows?;
        let (key, texts) = (lane_keys(&rows), rows.texts(columns[0]));
        for row in rows.indices() {
            if let Some(text) = wanted.get_mut(&(key(row).process, key(row).tid)) {
                *text = texts.get(row).map(|text| clipped(text).into());
            }
        }
    }
    Ok(())
}
