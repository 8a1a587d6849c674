//! Writes packets, and each name only once.

use super::proto::*;
use crate::{Error, Result};
use foldhash::HashMap;
use std::io::Write;
use std::mem;
use wakeline_trace::read::Value;
use wakeline_trace::stack;

/// Past this the names are forgotten, on both sides, and sent again as they come up.
const INTERNED_BYTES: usize = 16 << 20;

/// A frame must lie in a mapping. The trace has none, so all share one without a name.
const MAPPING: u64 = 1;

/// A thread's track, and its ids as Perfetto knows them.
#[derive(Clone, Copy)]
pub struct Thread {
    pub track: u64,
    pub pid: i32,
    pub tid: i32,
}

/// Perfetto draws an arrow from each slice to the next one with the same flow.
#[derive(Clone, Copy)]
pub enum Flow {
    Passes(u64),
    Ends(u64),
}

pub struct Slice<'a> {
    pub start_ns: i64,
    pub dur_ns: i64,
    pub category: &'a str,
    pub name: &'a str,
    pub flow: Option<Flow>,
    /// Those that are NULL are left out.
    pub arguments: &'a [(&'a str, Value<'a>)],
}

pub struct Packets<'a> {
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
    interned: Interned,
    tracks: u64,
    pub events: u64,
}

impl<'a> Packets<'a> {
    pub fn new(out: &'a mut dyn Write) -> Result<Self> {
        let mut packets =
            Self { out, buffer: Vec::new(), interned: Interned::default(), tracks: 0, events: 0 };
        packets.forget_names()?;
        Ok(packets)
    }

    /// Gives the new track's id.
    pub fn track(&mut self, descriptor: TrackDescriptor) -> Result<u64> {
        self.tracks += 1;
        let track_descriptor = Some(TrackDescriptor { uuid: self.tracks, ..descriptor });
        self.write(TracePacket { track_descriptor, ..Default::default() })?;
        Ok(self.tracks)
    }

    /// Asks for processes by their `sibling_order_rank`, which only the root track, 0, can.
    pub fn order_processes(&mut self) -> Result<()> {
        let root =
            TrackDescriptor { process_ordering: Some(PROCESS_ORDERING_EXPLICIT), ..Default::default() };
        self.write(TracePacket { track_descriptor: Some(root), ..Default::default() })
    }

    pub fn named_track(&mut self, parent_uuid: Option<u64>, name: String) -> Result<u64> {
        self.track(TrackDescriptor { parent_uuid, name: Some(name), ..Default::default() })
    }

    /// Perfetto sorts events by time and keeps the file's order among equals, so the end can follow
    /// at once as long as a track's slices are written by start, longest first.
    pub fn slice(&mut self, track_uuid: u64, slice: &Slice) -> Result<()> {
        self.bound_names()?;
        let Interned { categories, names, keys, texts, .. } = &mut self.interned;
        let present = slice.arguments.iter().filter(|(_, value)| *value != Value::Null);
        let annotations = present.map(|&(key, value)| DebugAnnotation {
            name_iid: keys.id(key),
            int_value: value.integer(),
            double_value: value.double(),
            string_value_iid: value.text().map(|text| texts.id(text)),
        });
        let begin = TrackEvent {
            r#type: if slice.dur_ns > 0 { SLICE_BEGIN } else { INSTANT },
            track_uuid,
            category_iids: Some(categories.id(slice.category)),
            name_iid: Some(names.id(slice.name)),
            debug_annotations: annotations.collect(),
            flow_ids: if let Some(Flow::Passes(flow)) = slice.flow { Some(flow) } else { None },
            terminating_flow_ids: if let Some(Flow::Ends(flow)) = slice.flow { Some(flow) } else { None },
            double_counter_value: None,
        };
        self.events += 1;
        self.event(slice.start_ns, begin)?;
        if slice.dur_ns > 0 {
            let end = TrackEvent { r#type: SLICE_END, track_uuid, ..Default::default() };
            self.event(slice.start_ns.saturating_add(slice.dur_ns), end)?;
        }
        Ok(())
    }

    pub fn reading(&mut self, track_uuid: u64, time_ns: i64, value: f64) -> Result<()> {
        self.events += 1;
        let double_counter_value = Some(value);
        self.event(
            time_ns,
            TrackEvent { r#type: COUNTER, track_uuid, double_counter_value, ..Default::default() },
        )
    }

    pub fn callstack(
        &mut self,
        thread: Thread,
        time_ns: i64,
        in_kernel: bool,
        stack: Option<&str>,
    ) -> Result<()> {
        self.bound_names()?;
        self.events += 1;
        let perf_sample = Some(PerfSample {
            pid: thread.pid as u32,
            tid: thread.tid as u32,
            callstack_iid: self.interned.stacks.id(stack.unwrap_or_default()),
            cpu_mode: if in_kernel { MODE_KERNEL } else { MODE_USER },
        });
        self.timed(time_ns, TracePacket { perf_sample, ..Default::default() })
    }

    fn event(&mut self, time_ns: i64, event: TrackEvent) -> Result<()> {
        self.timed(time_ns, TracePacket { track_event: Some(event), ..Default::default() })
    }

    fn timed(&mut self, time_ns: i64, packet: TracePacket) -> Result<()> {
        let interned_data = self.interned.take_new();
        self.write(TracePacket {
            timestamp: Some(time_ns.max(0) as u64),
            interned_data,
            sequence_flags: NEEDS_INCREMENTAL_STATE,
            ..packet
        })
    }

    fn bound_names(&mut self) -> Result<()> {
        if self.interned.bytes() > INTERNED_BYTES { self.forget_names() } else { Ok(()) }
    }

    fn forget_names(&mut self) -> Result<()> {
        self.interned = Interned::default();
        self.write(TracePacket { sequence_flags: INCREMENTAL_STATE_CLEARED, ..Default::default() })
    }

    fn write(&mut self, mut packet: TracePacket) -> Result<()> {
        packet.trusted_packet_sequence_id = 1;
        self.buffer.clear();
        prost::encoding::message::encode(PACKET_TAG, &packet, &mut self.buffer);
        self.out.write_all(&self.buffer).map_err(Error::Unwritable)
    }
}

#[derive(Default)]
struct Interned {
    categories: Names,
    names: Names,
    keys: Names,
    texts: Names,
    /// A frame has the id of its function.
    functions: Names,
    stacks: Names,
}

impl Interned {
    fn bytes(&self) -> usize {
        self.categories.bytes + self.names.bytes + self.texts.bytes + self.functions.bytes + self.stacks.bytes
    }

    fn take_new(&mut self) -> Option<InternedData> {
        let new = [&mut self.categories, &mut self.names, &mut self.keys, &mut self.texts];
        if self.stacks.unsent.is_empty() && new.iter().all(|names| names.unsent.is_empty()) {
            return None;
        }
        let [event_categories, event_names, debug_annotation_names, debug_annotation_string_values] =
            new.map(|names| mem::take(&mut names.unsent));
        let callstacks = self.stacks.unsent.drain(..).map(|InternedString { iid, text }| Callstack {
            iid,
            frame_ids: stack::lines(&text).map(|line| self.functions.id(line)).collect(),
        });
        let callstacks = callstacks.collect();
        let function_names = mem::take(&mut self.functions.unsent);
        let frame =
            |name: &InternedString| Frame { iid: name.iid, function_name_id: name.iid, mapping_id: MAPPING };
        let has_first_frame = function_names.first().is_some_and(|name| name.iid == 1);
        Some(InternedData {
            mappings: has_first_frame.then_some(Mapping { iid: MAPPING }),
            frames: function_names.iter().map(frame).collect(),
            function_names,
            callstacks,
            event_categories,
            event_names,
            debug_annotation_names,
            debug_annotation_string_values,
        })
    }
}

#[derive(Default)]
struct Names {
    ids: HashMap<Box<str>, u64>,
    unsent: Vec<InternedString>,
    bytes: usize,
}

impl Names {
    fn id(&mut self, text: &str) -> u64 {
        const ENTRY_BYTES: usize = 64;
        if let Some(&id) = self.ids.get(text) {
            return id;
        }
        let iid = self.ids.len() as u64 + 1;
        self.ids.insert(text.into(), iid);
        self.unsent.push(InternedString { iid, text: text.into() });
        self.bytes += text.len() + ENTRY_BYTES;
        iid
    }
}
