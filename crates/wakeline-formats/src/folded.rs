//! Folded stacks, the input of flame graph tools: `root;caller;leaf NANOSECONDS`.

use crate::stacks::{Stack, sum_stacks};
use crate::{Error, Result, Window};
use std::collections::BTreeMap;
use std::io::Write;
use wakeline_trace::stack::{self, State};
use wakeline_trace::{Trace, printable};

#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    Cpu,
    /// Every state. All but `running` become a last frame.
    Wall,
}

/// Gives the number of lines written.
pub fn export(trace: &Trace, window: Window, clock: Clock, out: &mut dyn Write) -> Result<u64> {
    let mut written = 0;
    sum_stacks(trace, window, &[], |stacks| {
        let mut lines = BTreeMap::new();
        for (stack, weight) in stacks {
            if clock == Clock::Wall || stack.state.is_on_cpu() {
                let sum = lines.entry(fold(&stack, clock)).or_insert(0i64);
                *sum = sum.saturating_add(weight.time_ns);
            }
        }
        written += lines.len() as u64;
        lines.iter().try_for_each(|(line, sum)| writeln!(out, "{line} {sum}")).map_err(Error::Unwritable)
    })?;
    Ok(written)
}

/// The format has no escapes, so what it would misread is replaced.
fn fold(stack: &Stack, clock: Clock) -> String {
    let frames = stack::lines(&stack.text).map(|frame| printable(frame).replace(';', ":"));
    let shows_state = clock == Clock::Wall && stack.state != State::Running && stack.text != stack::KERNEL;
    let state = shows_state.then(|| format!("[{}]", stack.state.name()));
    let mut line = frames.chain(state).collect::<Vec<_>>().join(";");
    // Two numbers at the end of a line are the two weights of a differential graph.
    let before_number = line.trim_end().trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
    if let Some((at, space)) =
        before_number.char_indices().next_back().filter(|(_, last)| last.is_whitespace())
    {
        line.replace_range(at..at + space.len_utf8(), "_");
    }
    line
}
