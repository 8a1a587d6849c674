//! The stretches in which a thread saves a file.

use super::sum;
use crate::findings::Inquiry;
use crate::graph::IoClass::*;
use crate::graph::{ActorId, IoRun, Profile};
use std::collections::BTreeSet;
use std::ops::Range;

const GAP_NS: i64 = 2_000_000;
/// Without a sync or a rename, a burst must be this large to be taken for a checkpoint.
const LEAST_BYTES: i64 = 1 << 20;
/// Enough for a few samples.
const LOOK_BACK_NS: i64 = 20_000_000;

pub(super) struct Burst<'a> {
    pub span: Range<i64>,
    pub runs: Vec<&'a IoRun>,
    /// The last file that it opened, until that is synced or closed.
    open: Option<&'a IoRun>,
}

pub(super) fn commits(runs: &[&IoRun]) -> i64 {
    sum(runs, |run| run.calls * i64::from(matches!(run.class, Sync | Rename)))
}

pub(super) fn find<'a>(inquiry: &Inquiry<'a>) -> Vec<Burst<'a>> {
    let graph = inquiry.graph;
    let is_file = |run: &&IoRun| {
        graph.text(run.path).is_none_or(|path| path.starts_with('/') && !path.starts_with("/dev/"))
    };
    let is_part = |run: &&IoRun| {
        matches!(run.class, Write | SmallWrite | BufferedWrite | Sync | Rename | Open | Metadata)
    };
    let mut bursts: Vec<Burst> = Vec::new();
    for run in graph.io.iter().filter(is_part).filter(is_file) {
        match bursts.last_mut().filter(|last| last.goes_on_with(run, inquiry)) {
            Some(last) => last.add(run),
            None => bursts.push(Burst {
                span: run.start..run.end,
                runs: vec![run],
                open: (run.class == Open).then_some(run),
            }),
        }
    }
    bursts.into_iter().filter_map(Burst::saving_part).collect()
}

impl<'a> Burst<'a> {
    pub fn actor(&self) -> ActorId {
        self.runs[0].actor
    }

    fn add(&mut self, run: &'a IoRun) {
        self.span.end = self.span.end.max(run.end);
        self.runs.push(run);
        match run.class {
            Open => self.open = Some(run),
            Sync | Rename => self.open = None,
            _ => {}
        }
    }

    fn goes_on_with(&self, run: &IoRun, inquiry: &Inquiry) -> bool {
        self.actor() == run.actor && (run.start <= self.span.end + GAP_NS || self.encodes_until(run, inquiry))
    }

    /// Whether the writer only turned its state into bytes meanwhile, and did not go back to its work.
    fn encodes_until(&self, run: &IoRun, inquiry: &Inquiry) -> bool {
        let Some(open) = self.open.filter(|open| open.path == run.path && run.class != Open) else {
            return false;
        };
        let function_in = |span| {
            let mut profile = Profile::default();
            inquiry.graph.profile(run.actor, span, 1.0, &mut profile);
            inquiry.blame(&profile).function
        };
        let Some(meanwhile) = function_in(self.span.end..run.start) else {
            return run.start - self.span.end < LOOK_BACK_NS;
        };
        let is_writer = match [open.site, run.site] {
            [0, 0] => run.start - self.span.end < LOOK_BACK_NS,
            sites => sites.iter().any(|site| inquiry.function(*site) == Some(meanwhile)),
        };
        is_writer && function_in(open.start - LOOK_BACK_NS..open.start) != Some(meanwhile)
    }

    /// Other files may have been opened or logged to meanwhile.
    fn saving_part(mut self) -> Option<Self> {
        let opened: BTreeSet<_> =
            self.runs.iter().filter(|run| run.class == Open).map(|run| run.path).collect();
        let saves = |run: &&&IoRun| {
            matches!(run.class, Write | Sync | Rename)
                || (run.class == BufferedWrite && opened.contains(&run.path))
        };
        let written: BTreeSet<_> = self.runs.iter().filter(saves).map(|run| run.path).collect();
        self.runs.retain(|run| written.contains(&run.path));
        self.span =
            self.runs.iter().map(|run| run.start).min()?..self.runs.iter().map(|run| run.end).max()?;
        let is_large = !written.is_disjoint(&opened) && sum(&self.runs, |run| run.bytes) >= LEAST_BYTES;
        (commits(&self.runs) > 0 || is_large).then_some(self)
    }
}
