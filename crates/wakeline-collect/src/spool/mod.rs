//! The collector's side of the spool.

mod file;
mod folder;
mod scan;

pub use file::{Control, SpoolFile, is_locked, lock_shared};
pub use folder::{SpoolFolder, meeting_place};
pub use scan::{Scanner, Visit};
