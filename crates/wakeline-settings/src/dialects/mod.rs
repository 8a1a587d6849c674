//! Other tools' options, each mapped onto our settings in a file of its own. Nothing here runs a program.

pub mod dftracer;
mod entries;
mod flags;
pub mod omnitrace;
pub mod papi;
mod recording;
pub mod rocprof;
pub mod rocprofv3;
mod support;

pub use flags::{Arguments, Flag, Takes, flag, parse_switch};
pub use recording::{Omission, Recording};
pub use support::{Key, Support, key, look_up, variables_with};

/// How AMD's tools write a time in a file's name, by default.
pub const TIME_FORMAT: &str = "%F_%H.%M";

/// What the commands of one tool share.
pub struct Dialect {
    /// The names of its commands.
    pub names: &'static [&'static str],
    /// With `--help` and `--version` among them, if the tool has those by other names too.
    pub flags: &'static [Flag],
}

#[cfg(test)]
fn assert_documented<'a>(rows: impl Iterator<Item = &'a str>) {
    let page = include_str!("../../../../docs/migrating.md");
    let is_there = |name: &&str| page.split(['`', ' ']).any(|word| word == *name);
    let missing: Vec<_> = rows.flat_map(str::split_whitespace).filter(|name| !is_there(name)).collect();
    assert!(missing.is_empty(), "docs/migrating.md lacks {missing:?}");
}
