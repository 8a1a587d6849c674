//! A trace at the size of a screen: its timeline, stacks and counters, each cut down to a fixed size
//! in a fixed number of passes.

mod activity;
mod bins;
mod flame;
mod heat;
mod lanes;
mod plots;
mod timeline;

pub use activity::Activity;
pub use flame::{Flame, FlameNode, Origin};
pub use heat::Heat;
pub use lanes::{Lane, Lanes};
pub use plots::{Line, Plot, Plots};
pub use timeline::{Slice, Strip, Timeline};

use crate::{Findings, Overview, Stint};
use activity::SOURCES;
use heat::HeatTally;
use std::borrow::Cow;
use std::ops::Range;
use timeline::TimelineTally;
use wakeline_trace::{Result, Trace};

/// A page links to this many findings, and to this many examples of each.
pub const LINKED_FINDINGS: usize = 20;
pub const LINKED_EXAMPLES: usize = 3;

pub struct Sketch {
    /// On the common time line. Every other time counts from its start.
    pub extent: Range<i64>,
    pub lanes: Lanes,
    pub timeline: Timeline,
    pub heat: Heat,
    pub flame: Flame,
    pub plots: Plots,
}

impl Sketch {
    pub fn of(trace: &Trace, overview: &Overview) -> Result<Self> {
        let trace = trace.aligned(overview.clocks.clone());
        let extent = trace.extent()?;
        let extent = extent.start..extent.end.max(extent.start.saturating_add(1));
        let examples = linked_examples(&overview.findings);
        let lanes = Lanes::of(&trace, &examples, &overview.findings)?;
        let mut timeline = TimelineTally::new(&extent, &lanes, &examples);
        let mut heat = HeatTally::new(&extent, &overview.ranks);
        for source in SOURCES {
            for rows in source.scan(&trace, &[source.labels, &["rank"]].concat()) {
                let rows = rows?;
                let spans = source.spans(&rows, &extent);
                timeline.add(source, &rows, &spans);
                heat.add(&rows, &spans);
            }
        }
        Ok(Self {
            timeline: timeline.finish(),
            heat: heat.finish(),
            flame: Flame::of(&trace)?,
            plots: Plots::of(&trace, &extent)?,
            lanes,
            extent,
        })
    }
}

fn linked_examples(findings: &Findings) -> Vec<&Stint> {
    let linked = findings.notable.iter().take(LINKED_FINDINGS);
    linked.flat_map(|finding| finding.examples.iter().take(LINKED_EXAMPLES)).collect()
}

/// Without its middle if it is long, so that a bound on names is one on memory.
fn clipped(text: &str) -> Cow<'_, str> {
    const HEAD: usize = 240;
    const TAIL: usize = 60;
    if text.len() <= HEAD + TAIL {
        return text.into();
    }
    let boundary = |at: usize| (0..=at).rev().find(|&at| text.is_char_boundary(at)).unwrap_or(0);
    format!("{}…{}", &text[..boundary(HEAD)], &text[boundary(text.len() - TAIL)..]).into()
}
