//! The `parquet` crate panics on some damaged input. Here that becomes an error like any other.

use crate::{Error, Result};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

thread_local! {
    static DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Blames the part at `path` for any failure of `decode`, whose state must not be used after one.
pub(super) fn decoding<T>(
    path: &Path,
    decode: impl FnOnce() -> std::result::Result<T, Box<dyn std::error::Error>>,
) -> Result<T> {
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !DECODING.get() {
                report(panic);
            }
        }));
    });

    DECODING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    DECODING.set(false);
    match outcome {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(cause)) => Err(Error::damaged(path, innermost(&cause.to_string()))),
        Err(_) => Err(Error::damaged(path, "its data cannot be decoded")),
    }
}

/// Drops the "Parquet error: " that each layer adds, and any raw bytes quoted from the file.
fn innermost(message: &str) -> String {
    message.rsplit("rror: ").next().unwrap_or(message).replace(char::is_control, "?")
}
