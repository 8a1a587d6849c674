//! The collector's side of stack sampling: the gate as the sampler sees it, and names for stacks.

mod callers;
mod gate;
mod sightings;
mod stacks;

pub use callers::{is_runtime_function, is_runtime_library, own_function};
pub use gate::GateReader;
pub use sightings::Sightings;
pub use stacks::StackNames;

use crate::control::is_enabled;
use wakeline_settings::Settings;
use wakeline_spool::Channel;

pub fn is_wanted(settings: &Settings) -> bool {
    is_enabled(settings, Channel::Samples) && settings.sample_rate.0 > 0
}
