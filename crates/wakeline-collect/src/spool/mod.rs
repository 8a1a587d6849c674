//! The collector's side of the spool.

mod file;
mod folder;
mod scan;

pub use file::{Control, SpoolFile};
pub use folder::SpoolFolder;
pub use scan::{Scanner, Visit};
