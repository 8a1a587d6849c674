//! The collector's side of stack sampling: the gate as the sampler sees it, and names for stacks.

mod callers;
mod gate;
mod notes;
mod sightings;
mod stacks;

pub use callers::{is_runtime_function, is_runtime_library, own_function};
pub use gate::GateReader;
pub use notes::{Note, name_reports};
pub use sightings::Sightings;
pub use stacks::StackNames;

use crate::control::is_enabled;
use crate::spool::SpoolFile;
use wakeline_counters::cpu;
use wakeline_sample::{Prepared, Room, Trigger};
use wakeline_settings::Settings;
use wakeline_spool::{Channel, rank_from};

pub fn is_wanted(settings: &Settings) -> bool {
    is_enabled(settings, Channel::Samples) && settings.sample_rate.0 > 0
}

/// Just before the command is started, unless no samples are wanted. So many `samplers` share the host.
pub fn prepare(
    settings: &Settings,
    trigger: Option<&cpu::Trigger>,
    spool: &SpoolFile,
    samplers: usize,
) -> Option<std::io::Result<Prepared>> {
    // A rank has been given its CPUs, and following each to all the host's would be dear.
    let room = Room { may_move: rank_from(|variable| std::env::var(variable).ok()).is_none(), samplers };
    let trigger = trigger.map(|cpu::Trigger { event, period, .. }| {
        let cpu::Event { kind, config, excludes_user, excludes_kernel } = *event;
        Trigger { kind, config, excludes_user, excludes_kernel, period: *period }
    });
    let prepare =
        |spool| Prepared::new(settings.sample_rate.0, trigger, room, Box::new(GateReader::new(spool)));
    is_wanted(settings).then(|| spool.for_header().map(prepare))
}
