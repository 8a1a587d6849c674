//! SQL over `counters` that the exports share.

/// What a reading is called.
pub const LABEL: &str = "ifnull(name, '(unknown)') || ifnull(' ' || dimensions, '')";
/// What follows that, where nothing else shows the device.
pub const ON_GPU: &str = "ifnull(' on GPU ' || device, '')";
/// Leaves out the derived values that sum up a whole life.
pub const NO_TOTAL: &str = r#"ifnull(dimensions, '') not like '%"over":"total"%'"#;
/// The readings that are drawn over time.
pub const ON_TRACK: &str = "ifnull(scope, '') not in ('region', 'kernel')";
/// The thread that a reading's track goes under.
pub const THREAD: &str = "iif(scope = 'thread', tid, null)";
