//! The numbers by which a wait and the signal that ends it find each other.

use wakeline_trace::messages::{mix, text_id};

/// In place of a request: NCCL's calls have none.
pub(super) const NEXT_NCCL_KERNEL: u64 = 1;

#[derive(Clone, Copy)]
pub(super) enum Flow {
    Read = 1,
    Written = 2,
}

/// The key of one direction of a pipe, socket or message. Doing it twice gives back `key`.
pub(super) fn flowing(key: u64, flow: Flow) -> u64 {
    key ^ flow as u64
}

pub(super) fn host(name: Option<&str>) -> i64 {
    text_id(name.unwrap_or_default()) as i64
}

/// A `connect` does not name the socket that accepts it, so all those of a host share one key.
pub(super) fn connections(host: i64) -> u64 {
    mix(text_id("connect"), host)
}

pub(super) fn request(process: i64, correlation: i64) -> u64 {
    mix(mix(0, process), correlation)
}

/// Any other object's name means something only within its process.
pub(super) fn is_shared_on_host(object: &str) -> bool {
    ["shared:", "pipe:", "socket:", "/"].iter().any(|prefix| object.starts_with(prefix))
}
