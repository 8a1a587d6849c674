//! A trace: a folder of Parquet tables. This crate defines the tables, writes and reads them.

pub mod clocks;
mod error;
pub mod formulas;
pub mod manifest;
pub mod messages;
mod paths;
mod printable;
pub mod read;
pub mod schema;
pub mod sql;
pub mod stack;
pub mod tables;
mod text;
pub mod waits;
pub mod write;

pub use error::{Error, Result};
pub use paths::file_name;
pub use printable::{printable, steers_terminal};
pub use read::Trace;
pub use tables::Table;
pub use text::Text;
