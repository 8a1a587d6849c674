mod counters;
mod devices;
mod gpu_counters;
mod settings;

use super::settings::SettingFlags;
use super::streams::print;
use serde_json::Value as Json;

/// Lists what works on this machine, and what can be set
#[derive(clap::Args)]
pub struct List {
    #[command(subcommand)]
    topic: Topic,

    /// Write JSON for programs
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Topic {
    /// The counters and telemetry that work here. Each is tried
    Counters {
        /// Also those that do not, with the cause. JSON always has them
        #[arg(long)]
        all: bool,
        /// Only those for --gpu-counters, with the thousands of names that the GPU's vendor gives
        #[arg(long)]
        gpu: bool,
    },
    /// CPUs, NUMA nodes and GPUs
    Devices,
    /// Every setting, with the value that a run would have here and where that comes from
    Settings(SettingFlags),
}

impl List {
    pub fn execute(self) -> anyhow::Result<()> {
        let rows = match &self.topic {
            Topic::Counters { gpu: true, .. } => gpu_counters::describe(true),
            Topic::Counters { .. } => [counters::describe(), gpu_counters::describe(false)].concat(),
            Topic::Devices => devices::describe()?,
            Topic::Settings(flags) => settings::describe(&flags.resolve()?),
        };
        let text = match self.topic {
            _ if self.json => serde_json::to_string_pretty(&rows)? + "\n",
            Topic::Counters { gpu: true, .. } => gpu_counters::text(rows),
            Topic::Counters { all, .. } => counters::text(rows, all),
            Topic::Devices => devices::text(rows),
            Topic::Settings(_) => table(&rows, &["name", "variable", "value", "source", "help"]),
        };
        print(|out| Ok(out.write_all(text.as_bytes())?))
    }
}

/// The counters include the GPU's own names.
pub fn for_tools(list: &str) -> Vec<Json> {
    match list {
        "devices" => devices::describe().unwrap_or_default(),
        _ => [counters::describe(), gpu_counters::describe(true)].concat(),
    }
}

fn table(rows: &[Json], columns: &[&str]) -> String {
    fn cell(value: &Json) -> String {
        match value {
            Json::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
            Json::Number(number) => number.to_string(),
            other => wakeline_report::printable(other.as_str().unwrap_or_default()).into_owned(),
        }
    }
    let cells = rows.iter().map(|row| columns.iter().map(|column| cell(&row[column])).collect());
    wakeline_report::grid(columns, cells.collect(), |_| false)
}
