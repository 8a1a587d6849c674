//! pprof's gzipped protobuf, with CPU time and wall time side by side.
//!
//! Protobuf messages that follow each other read as one, so the profile is written in pieces.

mod proto;

use crate::output::Output;
use crate::stacks::{Stack, Weight, sum_stacks};
use crate::{Result, Window};
use foldhash::HashMap;
use prost::Message;
use proto::*;
use std::mem;
use std::path::Path;
use wakeline_trace::stack::{self, Frame};
use wakeline_trace::{Trace, printable};

/// One mapping, marked as symbolised, keeps pprof from looking for binaries.
const MAPPING: u64 = 1;

/// Gives the number of samples written.
pub fn export(trace: &Trace, window: Window, path: &Path, replace: bool) -> Result<u64> {
    let mut output = Output::create(path, replace, true)?;
    let has_events = trace.manifest.settings.get("sample-on").is_some_and(|setting| !setting.is_null());
    let mut builder = Builder { has_events, ..Builder::default() };
    builder.describe(trace, window)?;
    let mut written = 0;
    sum_stacks(trace, window, &["file", "line", "rank", "pid", "events"], |stacks| {
        let mut locations = HashMap::default();
        stacks.iter().for_each(|(stack, weight)| builder.sample(stack, *weight, &mut locations));
        written += stacks.len() as u64;
        output.write(&builder.take_piece().encode_to_vec())
    })?;
    output.finish()?;
    Ok(written)
}

#[derive(Default)]
struct Builder {
    has_events: bool,
    piece: Profile,
    /// These two are the piece's own, so that memory stays bounded.
    texts: HashMap<String, i64>,
    functions: HashMap<(i64, i64), u64>,
    earlier_texts: i64,
    last_id: u64,
}

impl Builder {
    fn describe(&mut self, trace: &Trace, window: Window) -> Result<()> {
        // The table must begin with it.
        self.text("");
        let [cpu, wall] =
            ["cpu", "wall"].map(|name| ValueType { r#type: self.text(name), unit: self.text("nanoseconds") });
        let events =
            self.has_events.then(|| ValueType { r#type: self.text("events"), unit: self.text("count") });
        let filename = self.text(trace.manifest.command.first().map_or("", String::as_str));
        let extent = trace.extent()?;
        let (start, end) = (extent.start.max(window.from), extent.end.min(window.to));
        self.piece = Profile {
            sample_type: [cpu, wall].into_iter().chain(events).collect(),
            default_sample_type: cpu.r#type,
            period_type: Some(cpu),
            mapping: Some(Mapping { id: MAPPING, filename, has_functions: true }),
            time_nanos: start,
            duration_nanos: end.saturating_sub(start).max(0),
            ..mem::take(&mut self.piece)
        };
        Ok(())
    }

    fn sample<'a>(&mut self, stack: &'a Stack, weight: Weight, locations: &mut HashMap<Frame<'a>, u64>) {
        let frames = stack::lines(&stack.text).rev().map(Frame::parse).enumerate();
        let location_id = frames.map(|(height, mut frame)| {
            if height == 0 && frame.file.is_none() && !frame.is_pseudo() {
                (frame.file, frame.line) = (stack.file.as_deref(), stack.line);
            }
            *locations.entry(frame).or_insert_with(|| self.location(frame))
        });
        let location_id = location_id.collect();
        // As text, because pprof drops a numeric label of 0.
        let [rank, pid] = [stack.rank, stack.pid].map(|number| number.map(|number| number.to_string()));
        let labels =
            [("state", Some(stack.state.name())), ("rank", rank.as_deref()), ("pid", pid.as_deref())];
        let label = labels
            .into_iter()
            .filter_map(|(key, value)| Some(Label { str: self.text(value?), key: self.text(key) }))
            .collect();
        let cpu_ns = if stack.state.is_on_cpu() { weight.time_ns } else { 0 };
        let value =
            [cpu_ns, weight.time_ns].into_iter().chain(self.has_events.then_some(weight.events)).collect();
        self.piece.sample.push(Sample { location_id, value, label });
    }

    fn location(&mut self, frame: Frame) -> u64 {
        self.last_id += 1;
        let (id, name, filename) = (self.last_id, self.text(frame.name), self.text(frame.file.unwrap_or("")));
        let function_id = *self.functions.entry((name, filename)).or_insert_with(|| {
            self.piece.function.push(Function { id, name, filename });
            id
        });
        let line = Line { function_id, line: frame.line.unwrap_or(0) };
        self.piece.location.push(Location { id, mapping_id: MAPPING, line });
        id
    }

    /// pprof prints names to a terminal as they are.
    fn text(&mut self, text: &str) -> i64 {
        if let Some(&index) = self.texts.get(text) {
            return index;
        }
        let index = self.earlier_texts + self.piece.string_table.len() as i64;
        self.piece.string_table.push(printable(text).into());
        self.texts.insert(text.into(), index);
        index
    }

    fn take_piece(&mut self) -> Profile {
        self.earlier_texts += self.piece.string_table.len() as i64;
        self.texts.clear();
        self.functions.clear();
        mem::take(&mut self.piece)
    }
}
