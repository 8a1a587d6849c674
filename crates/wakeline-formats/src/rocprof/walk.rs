//! A trace as records, by process and then in the order of the launches.

use super::record::{Agent, Detail, Domain, Kernel, Process, Reading, Record, Shape, Transfer};
use crate::readings::NO_TOTAL;
use crate::{Result, Window};
use foldhash::{HashMap, HashSet};
use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use wakeline_trace::Trace;
use wakeline_trace::read::Value;
use wakeline_trace::sql::Database;

const UNNAMED: &str = "(unknown)";
/// Unused GPUs below this number are listed too, since readers number GPUs by their order.
const MOST_GPUS: i64 = 256;

/// Within a correlation, the call comes first, then counters, their kernels, and samples of those.
/// SQLite does the sorting, since it spills to disk what does not fit in memory.
fn rows_query() -> String {
    format!("
    select process, correlation, 0, start_ns, host, pid, dur_ns, tid, name, api, null, null, null, null, null
        from calls where api in ('hip', 'cuda', 'hsa', 'nccl')
    union all select process, correlation, 1, time_ns, host, pid, null, null, name, null, null, null, sum(value), null, null
        from counters where scope = 'kernel' and {NO_TOTAL}
        group by process, correlation, time_ns, name
    union all select process, correlation, 2, start_ns, host, pid, dur_ns, tid, name, kind, device, stream, bytes, args, region
        from gpu
    union all select process, correlation, 3, time_ns, host, pid, 0, null, function, stall, null, null, events,
            file || ifnull(':' || line, ''), null
        from samples where device is not null
    union all select process, null, 4, start_ns, host, pid, dur_ns, tid, name, source, null, null, null, null, null
        from regions
    order by 1, 2 nulls last, 3, 4")
}

const PROCESSES: &str = "select own.process, own.rank, own.command, own.start_ns, own.end_ns, parent.pid
    from processes as own left join processes as parent on parent.process = own.parent";

pub trait Writer {
    /// Comes only for a process that has records.
    fn begin(&mut self, _: &Process) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, process: &Process, record: &Record) -> Result<()>;

    fn end(&mut self, _: &Process, _: &BTreeSet<Agent>) -> Result<()> {
        Ok(())
    }

    /// After the last process.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

pub struct Selection<'a> {
    pub window: Window,
    pub prefix: &'a dyn Fn(&Process) -> PathBuf,
    pub keeps: &'a dyn Fn(&Record) -> bool,
    /// Leave a kernel's name without its namespace, template and parameters.
    pub truncates_kernels: bool,
    /// Name a kernel after the region in which it was launched.
    pub renames_kernels: bool,
    /// If there are any, the only ones to write, without those that a metric is worked out from.
    pub counters: &'a [String],
    /// The table for PC samples, in place of the one that suits each.
    pub samples_as: Option<Domain>,
}

impl<'a> Selection<'a> {
    pub fn all(window: Window, prefix: &'a dyn Fn(&Process) -> PathBuf) -> Self {
        Self {
            window,
            prefix,
            keeps: &|_| true,
            truncates_kernels: false,
            renames_kernels: false,
            counters: &[],
            samples_as: None,
        }
    }
}

/// Gives the number of records that were written.
pub fn walk(trace: &Trace, selection: &Selection, writers: &mut [&mut dyn Writer]) -> Result<u64> {
    let database = Database::new(trace)?;
    let mut processes = HashMap::default();
    database.prepare(PROCESSES)?.for_each_row(|row| -> Result<()> {
        let [key, rank, _, start, end, parent_pid] = std::array::from_fn(|column| row[column].integer());
        let command = row[2].text().map(String::from);
        processes.insert(key, Process { parent_pid, rank, command, start, end, ..Process::default() });
        Ok(())
    })?;
    let mut output = Output { selection, writers, prefixes: HashSet::default(), records: 0 };
    let mut current: Option<(Option<i64>, Walk)> = None;
    database.prepare(&rows_query())?.for_each_row(|row| {
        let key = row[0].integer();
        if let Some((_, walk)) = current.take_if(|(current, _)| *current != key) {
            output.end(&walk.state)?;
        }
        let (_, walk) = current.get_or_insert_with(|| {
            let (host, pid) = (row[4].text().unwrap_or_default().into(), row[5].integer());
            let process = Process { key, host, pid, ..processes.remove(&key).unwrap_or_default() };
            (key, Walk { state: State { process, agents: BTreeSet::new() }, ..Walk::default() })
        });
        walk.row(row.try_into().expect("the query has that many columns"), &mut output)
    })?;
    current.map(|(_, walk)| output.end(&walk.state)).transpose()?;
    output.writers.iter_mut().try_for_each(|writer| writer.finish())?;
    Ok(output.records)
}

struct Output<'a, 'w> {
    selection: &'a Selection<'a>,
    writers: &'a mut [&'w mut dyn Writer],
    prefixes: HashSet<PathBuf>,
    records: u64,
}

#[derive(Default)]
struct State {
    process: Process,
    /// Empty until its first record.
    agents: BTreeSet<Agent>,
}

impl Output<'_, '_> {
    fn write(&mut self, state: &mut State, record: &Record) -> Result<()> {
        let window = self.selection.window;
        if record.start > window.to || record.end < window.from || !(self.selection.keeps)(record) {
            return Ok(());
        }
        if state.agents.insert(Agent::Cpu) {
            state.process.prefix = self.free_prefix(&state.process);
            self.writers.iter_mut().try_for_each(|writer| writer.begin(&state.process))?;
        }
        for agent in record.agents() {
            if state.agents.insert(agent) {
                state.agents.extend((0..agent.typed().1.min(MOST_GPUS)).map(Agent::Gpu));
            }
        }
        self.records += 1;
        self.writers.iter_mut().try_for_each(|writer| writer.record(&state.process, record))
    }

    fn end(&mut self, state: &State) -> Result<()> {
        let mut writers = self.writers.iter_mut().filter(|_| !state.agents.is_empty());
        writers.try_for_each(|writer| writer.end(&state.process, &state.agents))
    }

    fn free_prefix(&mut self, process: &Process) -> PathBuf {
        let wanted = (self.selection.prefix)(process);
        let (mut prefix, mut number) = (wanted.clone(), 1);
        while !self.prefixes.insert(prefix.clone()) {
            number += 1;
            prefix.clone_from(&wanted);
            prefix.as_mut_os_string().push(format!("-{number}"));
        }
        prefix
    }
}

/// One process's rows.
#[derive(Default)]
struct Walk {
    state: State,
    /// The highest so far. Rows that have none come last, and get the next.
    correlation: i64,
    launch: Launch,
    dispatches: i64,
    /// Each function's id and number of launches.
    kernels: HashMap<String, (i64, i64)>,
}

/// What the earlier rows of one correlation told.
#[derive(Default)]
struct Launch {
    at: Option<i64>,
    dispatch: Option<i64>,
    /// By their time, since the kernels of a graph share a correlation.
    readings: VecDeque<(i64, Vec<Reading>)>,
}

impl Walk {
    fn row(&mut self, row: [Value; 15], output: &mut Output) -> Result<()> {
        let [
            _,
            correlation,
            table,
            start,
            _,
            _,
            length,
            tid,
            name,
            class,
            device,
            stream,
            amount,
            text,
            region,
        ] = row;
        if correlation.integer() != Some(self.correlation) {
            self.launch = Launch::default();
        }
        self.correlation = correlation.integer().unwrap_or(self.correlation.saturating_add(1));
        let (start, device, stream) = (start.integer().unwrap_or(0), device.integer(), stream.integer());
        let name = name.text().unwrap_or(UNNAMED);
        let record = Record {
            domain: Domain::Marker,
            kind: "MARKER_CORE_API",
            name,
            tid: tid.integer(),
            correlation: Some(self.correlation),
            start,
            end: start.saturating_add(length.integer().unwrap_or(0)),
            detail: Detail::Marker { source: class.text().unwrap_or_default() },
        };
        let shape =
            || text.text().and_then(|args| serde_json::from_str::<Shape>(args).ok()).unwrap_or_default();
        match (table.integer(), class.text()) {
            (Some(0), api) => {
                self.launch.at.get_or_insert(start);
                let (domain, kind) = kind_of_call(api, name);
                output.write(&mut self.state, &Record { domain, kind, detail: Detail::Call, ..record })
            }
            (Some(1), _) => {
                let reading = Reading { name: name.into(), value: amount.double() };
                match self.launch.readings.back_mut() {
                    Some((time, readings)) if *time == start => readings.push(reading),
                    _ => self.launch.readings.push_back((start, vec![reading])),
                }
                Ok(())
            }
            (Some(2), Some(class @ ("copy" | "fill"))) => {
                let domain = if class == "fill" { Domain::Fill } else { Domain::Copy };
                let (name, from, to) = direction(domain, name, device, &shape());
                let detail = Detail::Transfer(&Transfer { from, to, stream, bytes: amount.integer() });
                output
                    .write(&mut self.state, &Record { domain, kind: domain.label(), name, detail, ..record })
            }
            (Some(2), _) => {
                let (id, iteration) = self.count_launch(name);
                let kernel = Kernel {
                    function: name,
                    label: if output.selection.truncates_kernels { base_name(name) } else { name },
                    region: region.text(),
                    id,
                    dispatch: self.dispatches,
                    iteration,
                    launched_at: self.launch.at,
                    device,
                    stream,
                    shape: shape(),
                };
                self.kernel(record, &kernel, output)
            }
            (Some(3), stall) => {
                let own = if stall.is_some() { Domain::StochasticSamples } else { Domain::TrapSamples };
                let domain = output.selection.samples_as.unwrap_or(own);
                let (count, dispatch) = (amount.integer().unwrap_or(1), self.launch.dispatch);
                let detail = Detail::Samples { count, dispatch, place: text.text(), stall };
                let (kind, correlation) = (domain.label(), correlation.integer());
                output.write(&mut self.state, &Record { domain, kind, correlation, detail, ..record })
            }
            _ => output.write(&mut self.state, &record),
        }
    }

    fn count_launch(&mut self, function: &str) -> (i64, i64) {
        self.dispatches += 1;
        self.launch.dispatch = Some(self.dispatches);
        let next_id = self.kernels.len() as i64 + 1;
        let (id, launches) = self.kernels.entry(function.into()).or_insert((next_id, 0));
        *launches += 1;
        (*id, *launches)
    }

    fn kernel(&mut self, record: Record, kernel: &Kernel, output: &mut Output) -> Result<()> {
        let name = kernel.region.filter(|_| output.selection.renames_kernels).unwrap_or(kernel.label);
        let record = Record { kind: Domain::Kernel.label(), name, ..record };
        output.write(
            &mut self.state,
            &Record { domain: Domain::Kernel, detail: Detail::Kernel(kernel), ..record },
        )?;
        let Some((_, mut readings)) = self.launch.readings.pop_front() else { return Ok(()) };
        let wanted = output.selection.counters;
        readings.retain(|reading| {
            wanted.is_empty() || wanted.iter().any(|name| name.eq_ignore_ascii_case(&reading.name))
        });
        let detail = Detail::Counters(kernel, &readings);
        output.write(&mut self.state, &Record { domain: Domain::Counters, detail, ..record })
    }
}

/// CUDA stands where HIP would, and NCCL where RCCL would.
fn kind_of_call(api: Option<&str>, name: &str) -> (Domain, &'static str) {
    match api {
        Some("nccl") => (Domain::Rccl, "RCCL_API"),
        Some("hsa") if name.starts_with("hsa_amd_") => (Domain::Hsa, "HSA_AMD_EXT_API"),
        Some("hsa") if name.starts_with("hsa_ext_program_") => (Domain::Hsa, "HSA_FINALIZE_EXT_API"),
        Some("hsa") if name.starts_with("hsa_ext_") => (Domain::Hsa, "HSA_IMAGE_EXT_API"),
        Some("hsa") => (Domain::Hsa, "HSA_CORE_API"),
        _ if name.starts_with("__") => (Domain::Hip, "HIP_COMPILER_API"),
        _ => (Domain::Hip, "HIP_RUNTIME_API"),
    }
}

fn direction(
    domain: Domain,
    name: &str,
    device: Option<i64>,
    shape: &Shape,
) -> (&'static str, Option<Agent>, Option<Agent>) {
    let (host, gpu) = (Some(Agent::Cpu), |own: Option<i64>| own.or(device).map(Agent::Gpu));
    let (from, to) = (gpu(shape.from_device), gpu(shape.to_device));
    match name {
        _ if domain == Domain::Fill => ("MEMORY_FILL", from, to),
        "host to host" => ("MEMORY_COPY_HOST_TO_HOST", host, host),
        "host to device" => ("MEMORY_COPY_HOST_TO_DEVICE", host, to),
        "device to host" => ("MEMORY_COPY_DEVICE_TO_HOST", from, host),
        "device to device" | "peer to peer" => ("MEMORY_COPY_DEVICE_TO_DEVICE", from, to),
        _ => ("MEMORY_COPY_NONE", from, to),
    }
}

/// The last word that stands outside all brackets and before the parameters.
pub(super) fn base_name(function: &str) -> &str {
    let head = function.rfind(')').map_or(function, |end| &function[..=end]);
    let (mut depth, mut end) = (0_u32, None);
    for (at, character) in head.char_indices().rev() {
        match (character, end) {
            (')' | '>' | ']' | '}', None) => depth += 1,
            ('(' | '<' | '[' | '{', None) => depth = depth.saturating_sub(1),
            (' ', None) => {}
            (_, None) if depth == 0 => end = Some(at + character.len_utf8()),
            (' ' | ':', Some(end)) => return &head[at + 1..end],
            _ => {}
        }
    }
    end.map_or(function, |end| &head[..end])
}
