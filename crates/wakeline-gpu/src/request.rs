//! What the collector and a vendor's library tell each other, as JSON.

use serde::{Deserialize, Serialize};

/// The settings that take effect in a vendor's library. They lie in the spool's header.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub records_every_call: bool,
    pub samples_pcs: bool,
    /// Those to read for each kernel. Empty in device mode.
    pub kernel_counters: Vec<String>,
    /// A regular expression for demangled names.
    pub kernels: Option<String>,
    /// The first and last launch to count, among those that match.
    pub kernel_launches: Option<[u64; 2]>,
}

/// The value of a counter, or of one instance of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// As the user wrote it.
    pub name: String,
    pub value: Option<f64>,
    pub unit: Option<String>,
    /// True for a ratio or a rate, which cannot be added up.
    pub is_level: bool,
    /// Which instance, as an index along each dimension.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dimensions: Vec<(String, u32)>,
}
