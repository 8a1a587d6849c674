//! The sampler's reports with their addresses named, in a form that can go to another process.

use super::{StackNames, own_function};
use crate::clock::{Clock, EpochNs};
use crate::decode::Sample;
use crate::diagnostics::Diagnostic;
use crate::symbols::Symbolizer;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;
use wakeline_counters::cpu::Trigger;
use wakeline_sample::{Report, ThreadId};
use wakeline_spool::MonotonicNs;
use wakeline_trace::Text;
use wakeline_trace::tables::Site;

#[derive(Serialize, Deserialize)]
pub enum Note {
    Sample(Arc<ThreadId>, Sample),
    Life(Arc<ThreadId>, Range<EpochNs>),
    Sighting(Arc<ThreadId>, Range<EpochNs>, Site),
    Trouble(Diagnostic, Option<u64>, String),
}

impl Note {
    pub fn no_sampler(error: &std::io::Error) -> Self {
        Self::Trouble(Diagnostic::SamplerUnavailable, Some(1), format!("The sampler cannot start: {error}"))
    }
}

pub fn name_reports(
    reports: Vec<Report>,
    trigger: Option<&Trigger>,
    clock: &Clock,
    stacks: &mut StackNames,
    symbols: &mut Symbolizer,
) -> Vec<Note> {
    let overflow = trigger.map(|trigger| (Text::from(&*trigger.name), trigger.period as i64));
    let at = |time| clock.at_monotonic(MonotonicNs(time));
    let during = |times: Range<u64>| at(times.start)..at(times.end);
    let mut complaints = Vec::new();
    let complain = &mut |cause| complaints.push(Note::Trouble(Diagnostic::SymbolsUnreadable, Some(1), cause));
    let name = |report| match report {
        Report::Share(thread, share) => {
            let site = share
                .stack
                .as_ref()
                .and_then(|stack| own_function(stack, &mut stacks.roles, symbols, complain));
            let site = site.unwrap_or_default();
            let (stack, leaf) =
                share.stack.map(|stack| stacks.name(&stack, symbols, complain)).unwrap_or_default();
            let (time, weight_ns) = (at(share.time_ns), share.weight_ns as i64);
            let overflow = overflow.clone().filter(|_| share.is_overflow);
            Some(Note::Sample(
                thread,
                Sample { time, weight_ns, state: share.state, leaf, stack, site, overflow },
            ))
        }
        Report::Life(thread, life) => Some(Note::Life(thread, during(life))),
        Report::Sighting(thread, times, stack) => own_function(&stack, &mut stacks.roles, symbols, complain)
            .map(|site| Note::Sighting(thread, during(times), site)),
        Report::Trouble(trouble, count, cause) => {
            Some(Note::Trouble(trouble.into(), count.or(Some(1)), cause))
        }
    };
    let mut notes: Vec<Note> = reports.into_iter().filter_map(name).collect();
    notes.append(&mut complaints);
    notes
}
