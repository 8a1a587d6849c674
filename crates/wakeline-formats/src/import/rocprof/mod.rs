//! rocprofv3's files. `tables` and `rocpd` read them into the same events, and `recorder` makes rows of those.

mod clocks;
mod event;
mod names;
mod recorder;
mod rocpd;
mod tables;

pub(super) use rocpd::import_rocpd;
pub(super) use tables::import_csv;
