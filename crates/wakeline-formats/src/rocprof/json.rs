//! rocprofv3's own JSON: its records, and the lists of names that they point into.

use super::files::{Files, failed};
use super::record::{Agent, Detail, Domain, Kernel, Process, Record};
use super::walk::Writer;
use crate::Result;
use foldhash::HashMap;
use serde_json::{Value as Json, json};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

const MARKS: &str = "marker_messages";
const COUNTERS: &str = "counter_collection";
const BUFFERS: [&str; 7] =
    ["kernel_dispatch", "hip_api", "hsa_api", "marker_api", "rccl_api", "memory_copy", "memory_fill"];

pub struct JsonWriter<'a> {
    files: &'a Files,
    document: Document,
}

#[derive(Default)]
struct Document {
    /// The members of each long array wait in a temporary file.
    arrays: HashMap<&'static str, BufWriter<File>>,
    kinds: Names,
    operations: BTreeMap<usize, Names>,
    counters: Names,
    /// By their id. Readers index it, so a kernel that was left out keeps its place.
    symbols: Vec<Json>,
    renames: Names,
}

/// Numbered from 1, since 0 is rocprofv3's "none".
#[derive(Default)]
struct Names(HashMap<String, usize>);

impl Names {
    fn number(&mut self, name: &str) -> usize {
        let next = self.0.len() + 1;
        *self.0.entry(name.into()).or_insert(next)
    }

    fn in_order(&self) -> Vec<&str> {
        let mut names = vec!["NONE"; self.0.len() + 1];
        self.0.iter().for_each(|(name, &number)| names[number] = name);
        names
    }
}

impl<'a> JsonWriter<'a> {
    pub fn new(files: &'a Files) -> Self {
        Self { files, document: Document::default() }
    }
}

impl Writer for JsonWriter<'_> {
    fn record(&mut self, _: &Process, record: &Record) -> Result<()> {
        self.document.add(record).map_err(|error| wakeline_trace::Error::Temporary(error).into())
    }

    fn end(&mut self, process: &Process, agents: &BTreeSet<Agent>) -> Result<()> {
        let (file, _) = self.files.create_named(&process.prefix, "results.json")?;
        std::mem::take(&mut self.document).write(process, agents, &mut BufWriter::new(file)).map_err(failed)
    }
}

fn handle(number: Option<i64>) -> Json {
    json!({"handle": number})
}

impl Document {
    fn add(&mut self, record: &Record) -> io::Result<()> {
        let operation = match record.detail {
            Detail::Samples { .. } => return Ok(()),
            Detail::Marker { .. } if record.start == record.end => "roctxMarkA",
            Detail::Marker { .. } => "roctxThreadRangeA",
            Detail::Kernel(_) | Detail::Counters(..) => "KERNEL_DISPATCH_COMPLETE",
            Detail::Call | Detail::Transfer(_) => record.name,
        };
        let kind = self.kinds.number(record.kind);
        let rename = record
            .kernel()
            .filter(|kernel| kernel.label != record.name)
            .map(|_| self.renames.number(record.name));
        let mut entry = json!({
            "kind": kind,
            "operation": self.operations.entry(kind).or_default().number(operation),
            "thread_id": record.tid,
            "correlation_id": {"internal": record.correlation, "external": rename.unwrap_or(0)},
            "start_timestamp": record.start,
            "end_timestamp": record.end,
        });
        if let Some(kernel) = record.kernel() {
            (entry["dispatch_info"], entry["stream_id"]) = (self.dispatch(kernel), handle(kernel.stream));
        }
        match record.detail {
            Detail::Marker { .. } => {
                self.push(MARKS, &json!({"key": record.correlation, "value": record.name}))?
            }
            Detail::Transfer(transfer) => {
                entry["src_agent_id"] = handle(transfer.from.map(Agent::number));
                entry["dst_agent_id"] = handle(transfer.to.map(Agent::number));
                (entry["bytes"], entry["stream_id"]) = (transfer.bytes.into(), handle(transfer.stream));
            }
            Detail::Counters(kernel, readings) => {
                let values = readings.iter().map(|reading| {
                    json!({"counter_id": {"handle": self.counters.number(&reading.name)}, "value": reading.value})
                });
                let (values, stream) = (values.collect::<Json>(), handle(kernel.stream));
                entry = json!({"thread_id": record.tid, "dispatch_data": entry, "records": values, "stream_id": stream});
            }
            _ => {}
        }
        let array = match record.domain {
            Domain::Kernel => "kernel_dispatch",
            Domain::Counters => COUNTERS,
            domain => domain.names().1.trim_end_matches("_trace"),
        };
        self.push(array, &entry)
    }

    fn dispatch(&mut self, kernel: &Kernel) -> Json {
        let (place, shape) = (kernel.id as usize, &kernel.shape);
        let unused =
            (self.symbols.len()..=place).map(|id| json!({"kernel_id": id, "formatted_kernel_name": ""}));
        self.symbols.extend(unused);
        if self.symbols[place].get("kernel_name").is_none() {
            self.symbols[place] = json!({
                "kernel_id": kernel.id,
                "kernel_name": kernel.function,
                "demangled_kernel_name": kernel.function,
                "formatted_kernel_name": kernel.label,
                "truncated_kernel_name": super::walk::base_name(kernel.function),
                "arch_vgpr_count": shape.registers,
            });
        }
        let sides = |[x, y, z]: [Option<i64>; 3]| json!({"x": x, "y": y, "z": z});
        json!({
            "agent_id": handle(kernel.device.map(|device| Agent::Gpu(device).number())),
            "queue_id": handle(kernel.stream),
            "kernel_id": kernel.id,
            "dispatch_id": kernel.dispatch,
            "private_segment_size": shape.scratch_memory,
            "group_segment_size": shape.shared_memory,
            "workgroup_size": sides(shape.workgroup()),
            "grid_size": sides(shape.grid()),
        })
    }

    fn push(&mut self, array: &'static str, member: &Json) -> io::Result<()> {
        if let Some(out) = self.arrays.get_mut(array) {
            return write!(out, ",\n{member}");
        }
        let out = self.arrays.entry(array).or_insert(BufWriter::new(tempfile::tempfile()?));
        write!(out, "{member}")
    }

    fn write_array(&mut self, array: &str, key: &str, out: &mut impl Write) -> io::Result<()> {
        write!(out, "\n\"{key}\":[")?;
        if let Some(members) = self.arrays.remove(array) {
            let mut members = members.into_inner()?;
            members.rewind()?;
            io::copy(&mut members, out)?;
        }
        write!(out, "]")
    }

    fn write(mut self, process: &Process, agents: &BTreeSet<Agent>, out: &mut impl Write) -> io::Result<()> {
        let Process { host, pid, start, end, .. } = process;
        let metadata = json!({"node": {"hostname": host}, "pid": pid, "init_time": start, "fini_time": end});
        let agents = agents.iter().map(|&agent| {
            let (number, kind) = (agent.number(), if agent == Agent::Cpu { 1 } else { 2 });
            json!({
                "id": handle(Some(number)), "type": kind, "node_id": number, "logical_node_id": number,
                "logical_node_type_id": agent.typed().1,
            })
        });
        let numbered = |names: &Names, entry: fn(usize, &str) -> Json| -> Json {
            names
                .in_order()
                .into_iter()
                .enumerate()
                .skip(1)
                .map(|(number, name)| entry(number, name))
                .collect()
        };
        let counters =
            numbered(&self.counters, |number, name| json!({"id": {"handle": number}, "name": name}));
        let renames = numbered(&self.renames, |number, name| json!({"key": number, "value": name}));
        let kinds = self.kinds.in_order().into_iter().enumerate().map(|(number, kind)| {
            json!({"kind": kind, "operations": self.operations.get(&number).map_or(Vec::new(), Names::in_order)})
        });
        let (agents, kinds) = (agents.collect::<Json>(), kinds.collect::<Json>());
        let symbols = Json::from(std::mem::take(&mut self.symbols));
        write!(
            out,
            "{{\"rocprofiler-sdk-tool\":[{{\"metadata\":{metadata},\n\"agents\":{agents},\n\"counters\":{counters},\n\
             \"kernel_symbols\":{symbols},\n\"strings\":{{\"buffer_records\":{kinds},\"correlation_id\":{{\"external\":{renames}}},"
        )?;
        self.write_array(MARKS, "marker_api", out)?;
        write!(out, "}},\"callback_records\":{{")?;
        self.write_array(COUNTERS, COUNTERS, out)?;
        write!(out, "}},\"buffer_records\":{{")?;
        for array in BUFFERS {
            self.write_array(array, array, out)?;
            write!(out, ",")?;
        }
        writeln!(out, "\"memory_allocation\":[],\"scratch_memory\":[]}}}}]}}")?;
        out.flush()
    }
}
