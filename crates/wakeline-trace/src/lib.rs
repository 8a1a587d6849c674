//! A trace: a folder of Parquet tables. This crate defines the tables, writes and reads them.

mod error;
pub mod manifest;
pub mod schema;
pub mod tables;
mod text;
pub mod write;

pub use error::{Error, Result};
pub use tables::Table;
pub use text::Text;
