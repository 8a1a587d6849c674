//! What can be counted and measured on a host, and what can be worked out from that.

pub mod amd;
pub mod cpu;
pub mod derive;
pub mod devices;
pub mod telemetry;
