//! Two runs side by side, for a terminal and for programs.

mod json;
mod text;
mod verdict;

pub use json::json;
pub use text::text;
pub use verdict::refusal;
