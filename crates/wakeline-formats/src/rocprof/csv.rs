//! rocprofv3's tables: a set for each process, with a file for each domain that has records.

use super::cells::{Cell, cells, write_line};
use super::files::{Files, failed};
use super::record::{Agent, Detail, Domain, Process, Record, volume};
use super::stats::{Line, Stats};
use super::walk::Writer;
use crate::Result;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::{iter, mem};

const CALLS: &str = "Domain Function Process_Id Thread_Id Correlation_Id Start_Timestamp End_Timestamp";
const KERNELS: &str = "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Id Kernel_Name Correlation_Id \
    Start_Timestamp End_Timestamp LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count \
    Workgroup_Size_X Workgroup_Size_Y Workgroup_Size_Z Grid_Size_X Grid_Size_Y Grid_Size_Z";
const TRANSFERS: &str = "Kind Direction Stream_Id Source_Agent_Id Destination_Agent_Id Correlation_Id Start_Timestamp End_Timestamp";
const COUNTERS: &str = "Correlation_Id Dispatch_Id Agent_Id Queue_Id Process_Id Thread_Id Grid_Size Kernel_Id \
    Kernel_Name Workgroup_Size LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count Counter_Name \
    Counter_Value Start_Timestamp End_Timestamp";
const TRAP_SAMPLES: &str =
    "Sample_Timestamp Exec_Mask Dispatch_Id Instruction Instruction_Comment Correlation_Id";
const STOCHASTIC_SAMPLES: &str = "Sample_Timestamp Exec_Mask Dispatch_Id Instruction Instruction_Comment \
    Correlation_Id Wave_Issued_Instruction Instruction_Type Stall_Reason Wave_Count";
const STATS: &str = "Name Calls TotalDurationNs AverageNs Percentage MinNs MaxNs StdDev";
const AGENTS: &str = "Node_Id Logical_Node_Id Agent_Type Cpu_Cores_Count Simd_Count Cpu_Core_Id_Base Simd_Id_Base \
    Max_Waves_Per_Simd Lds_Size_In_Kb Gds_Size_In_Kb Num_Gws Wave_Front_Size Num_Xcc Cu_Count Array_Count \
    Num_Shader_Banks Simd_Arrays_Per_Engine Cu_Per_Simd_Array Simd_Per_Cu Max_Slots_Scratch_Cu Gfx_Target_Version \
    Vendor_Id Device_Id Location_Id Domain Drm_Render_Minor Num_Sdma_Engines Num_Sdma_Xgmi_Engines \
    Num_Sdma_Queues_Per_Engine Num_Cp_Queues Max_Engine_Clk_Ccompute Max_Engine_Clk_Fcompute Sdma_Fw_Version \
    Fw_Version Capability Cu_Per_Engine Max_Waves_Per_Cu Family_Id Workgroup_Max_Size Grid_Max_Size Local_Mem_Size \
    Hive_Id Gpu_Id Workgroup_Max_Dim_X Workgroup_Max_Dim_Y Workgroup_Max_Dim_Z Grid_Max_Dim_X Grid_Max_Dim_Y \
    Grid_Max_Dim_Z Name Vendor_Name Product_Name Model_Name";

const AGENT_TABLE: &str = "agent_info";
const DOMAIN_TABLE: &str = "domain_stats";

/// Whether an export could have written a file of this name.
pub fn is_table(file: &str) -> bool {
    let Some((prefix, table)) = file.strip_suffix(".csv").and_then(|stem| stem.split_once('_')) else {
        return false;
    };
    let is_of = |domain: &Domain| matches!(domain.names(), (_, trace, stats) if trace == table || stats == Some(table));
    prefix.split('-').all(|number| number.parse::<u32>().is_ok())
        && ([AGENT_TABLE, DOMAIN_TABLE].contains(&table) || Domain::ALL.iter().any(is_of))
}

#[derive(Clone, Copy)]
pub enum AgentNames {
    /// `Agent 1`
    Numbered,
    /// `GPU 0`
    ByType,
}

impl AgentNames {
    fn of(self, agent: Option<Agent>) -> Option<String> {
        let (word, number) = match self {
            Self::Numbered => ("Agent", agent?.number()),
            Self::ByType => agent?.typed(),
        };
        Some(format!("{word} {number}"))
    }
}

pub struct CsvWriter<'a> {
    files: &'a Files,
    agents: AgentNames,
    tables: BTreeMap<Domain, BufWriter<File>>,
    stats: Option<Stats>,
}

impl<'a> CsvWriter<'a> {
    pub fn new(files: &'a Files, agents: AgentNames, with_stats: bool) -> Self {
        Self { files, agents, tables: BTreeMap::new(), stats: with_stats.then(Stats::default) }
    }

    fn write_stats(&self, process: &Process, table: &str, lines: Vec<Line>) -> Result<()> {
        let mut out = open(self.files, process, table, STATS)?;
        for line @ Line { name, durations, .. } in &lines {
            let percent = line.percent_text();
            let sums =
                cells![*name, durations.calls, durations.total, durations.mean(), Cell::Bare(&percent)];
            write_line(
                &mut out,
                sums.into_iter().chain(cells![durations.least, durations.most, durations.deviation()]),
            )?;
        }
        out.flush().map_err(failed)
    }
}

fn open(files: &Files, process: &Process, table: &str, columns: &str) -> Result<BufWriter<File>> {
    let mut out = BufWriter::new(files.create_named(&process.prefix, &format!("{table}.csv"))?.0);
    write_line(&mut out, columns.split(' ').map(Cell::Text))?;
    Ok(out)
}

fn columns(domain: Domain) -> &'static str {
    match domain {
        Domain::Hsa | Domain::Hip | Domain::Marker | Domain::Rccl => CALLS,
        Domain::Kernel => KERNELS,
        Domain::Copy | Domain::Fill => TRANSFERS,
        Domain::Counters => COUNTERS,
        Domain::TrapSamples => TRAP_SAMPLES,
        Domain::StochasticSamples => STOCHASTIC_SAMPLES,
    }
}

impl Writer for CsvWriter<'_> {
    #[rustfmt::skip]
    fn record(&mut self, process: &Process, record: &Record) -> Result<()> {
        use Cell::Unknown;

        let &Record { domain, kind, name, tid, correlation, start, end, detail } = record;
        self.stats.iter_mut().for_each(|stats| stats.add(record));
        let out = match self.tables.entry(domain) {
            Entry::Occupied(table) => table.into_mut(),
            Entry::Vacant(table) => table.insert(open(self.files, process, domain.names().1, columns(domain))?),
        };
        match detail {
            Detail::Call | Detail::Marker { .. } => {
                write_line(out, cells![kind, name, process.pid, tid, correlation, start, end])
            }
            Detail::Kernel(kernel) => {
                let (agent, shape) = (self.agents.of(kernel.device.map(Agent::Gpu)), &kernel.shape);
                let cells = cells![
                    kind, agent.as_deref(), kernel.stream, kernel.stream, tid, kernel.dispatch, kernel.id, name,
                    correlation, start, end, shape.shared_memory, shape.scratch_memory, shape.registers, Unknown,
                    Unknown,
                ];
                let sides = shape.workgroup().into_iter().chain(shape.grid());
                write_line(out, cells.into_iter().chain(sides.map(Cell::from)))
            }
            Detail::Counters(kernel, readings) => {
                let (agent, shape) = (self.agents.of(kernel.device.map(Agent::Gpu)), &kernel.shape);
                readings.iter().try_for_each(|reading| write_line(out, cells![
                    correlation, kernel.dispatch, agent.as_deref(), kernel.stream, process.pid, tid,
                    volume(shape.grid()), kernel.id, name, volume(shape.workgroup()), shape.shared_memory,
                    shape.scratch_memory, shape.registers, Unknown, Unknown, reading.name.as_str(), reading.value,
                    start, end,
                ]))
            }
            Detail::Transfer(transfer) => {
                let (from, to) = (self.agents.of(transfer.from), self.agents.of(transfer.to));
                write_line(out, cells![kind, name, transfer.stream, from.as_deref(), to.as_deref(), correlation, start, end])
            }
            Detail::Samples { count, dispatch, place, stall } => {
                let cells = cells![start, Unknown, dispatch, Unknown, place, correlation, Unknown, Unknown, stall, Unknown];
                let width = columns(domain).split(' ').count();
                (0..count).try_for_each(|_| write_line(out, cells.into_iter().take(width)))
            }
        }
    }

    fn end(&mut self, process: &Process, agents: &BTreeSet<Agent>) -> Result<()> {
        mem::take(&mut self.tables).into_values().try_for_each(|mut table| table.flush()).map_err(failed)?;
        let mut out = open(self.files, process, AGENT_TABLE, AGENTS)?;
        for agent in agents {
            let known = cells![agent.number(), agent.number(), agent.typed().0];
            let cells = known.into_iter().chain(iter::repeat(Cell::Unknown));
            write_line(&mut out, cells.take(AGENTS.split(' ').count()))?;
        }
        out.flush().map_err(failed)?;

        let Some(stats) = self.stats.as_mut().map(mem::take).filter(|stats| !stats.domains().is_empty())
        else {
            return Ok(());
        };
        for domain in stats.domains() {
            if let (_, _, Some(table)) = domain.names() {
                self.write_stats(process, table, stats.by_name(&[domain]))?;
            }
        }
        self.write_stats(process, DOMAIN_TABLE, stats.by_domain())
    }
}
