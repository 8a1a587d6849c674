//! The options of `rocprof`.

use super::Dialect;

pub const DIALECT: Dialect = Dialect { names: &["rocprof"], flags: &[] };
