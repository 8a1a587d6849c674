//! Other tools' options, each mapped onto our settings in a file of its own. Nothing here runs a program.

mod flags;
mod recording;
pub mod rocprof;
pub mod rocprofv3;
mod support;

pub use flags::{Arguments, Flag, Takes, flag, parse_switch};
pub use recording::Recording;
pub use support::{Key, Support, key, look_up, variables_with};

/// What the commands of one tool share.
pub struct Dialect {
    /// The names of its commands.
    pub names: &'static [&'static str],
    /// With `--help` and `--version` among them, if the tool has those by other names too.
    pub flags: &'static [Flag],
}
