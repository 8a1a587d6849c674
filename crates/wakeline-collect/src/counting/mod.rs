//! `--counters`: what is to be counted, reading it while the job runs, and its rows.

mod gpu_rows;
mod groups;
mod inbox;
mod meter;
mod reader;
mod request;
mod rows;

pub use gpu_rows::GpuTotals;
pub use groups::Counts;
pub use inbox::{Inbox, hand_over_own};
pub use meter::Meter;
pub use reader::{Reader, Worker};
pub use request::Request;
pub use rows::{Formulas, Scope, Stretch, Totals};
