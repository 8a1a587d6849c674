//! The CPU's and the kernel's counters: what their names mean, and which can be counted here.
//!
//! A name becomes a `Definition`, a weighted sum of `perf_event` events. A `Pmu` is then asked to
//! count them, and a `Plan` puts those that it can into groups.

mod catalogue;
mod cores;
mod definition;
mod event;
mod libpfm;
mod packing;
mod perf_names;
mod plan;
mod pmu;
mod preset_encodings;
mod presets;
mod refusal;
mod sysfs;
mod trigger;

pub use catalogue::{Entry, Family, catalogue, check, names, nearest};
pub use cores::Core;
pub use definition::is_known;
pub use event::Event;
pub use libpfm::{encode as native_event, native_pmus};
pub use plan::{Counter, GroupIncrease, MAX_EVENTS, Plan};
pub use pmu::{Failure, Kernel, Pmu};
pub use preset_encodings::{Encoding, Native};
pub use refusal::Refusal;
pub use trigger::{Trigger, sampling_trigger};
