use super::streams::{print, remark};
use anyhow::bail;
use std::path::PathBuf;
use wakeline_collect::{GateStatus, other_running_hosts, steer};

/// Starts or stops the recording of a running job on this host
///
/// Prints the state that it is then in. The first word is `recording`, `stopped`, `waiting` or `ended`.
#[derive(clap::Args)]
pub struct Ctl {
    /// The trace's folder
    trace: PathBuf,

    action: Action,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Action {
    Start,
    Stop,
    Status,
}

impl Ctl {
    pub fn execute(self) -> anyhow::Result<()> {
        let switch_on = (self.action != Action::Status).then_some(self.action == Action::Start);
        let state = match steer(&self.trace, switch_on)? {
            Some(status) => describe(&status),
            None if switch_on.is_none() => "ended".into(),
            None => bail!(
                "the job of {} has ended\nhint: `wakeline report` shows what was recorded",
                self.trace.display()
            ),
        };
        if let others @ 1.. = other_running_hosts(&self.trace) {
            remark(Some(format!(
                "note: this reached only this host, and the job has {others} more\nhint: run it on each, as with `srun --overlap --ntasks-per-node=1`\n"
            )));
        }
        print(|out| Ok(writeln!(out, "{state}")?))
    }
}

fn describe(status: &GateStatus) -> String {
    let state = match (status.is_switched_on, &status.awaited_region, status.awaited_steps) {
        (false, ..) => "stopped".into(),
        (true, Some(region), _) => format!("waiting for the region {region:?}"),
        (true, None, Some(steps)) => format!("waiting for the steps {steps}"),
        (true, None, None) => "recording".into(),
    };
    let change = status
        .next_change
        .map(|time| format!(" (the schedule's next edge is in {:.1} s)", time.as_secs_f64()));
    state + &change.unwrap_or_default()
}
