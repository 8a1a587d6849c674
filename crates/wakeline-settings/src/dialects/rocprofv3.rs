//! The options of `rocprofv3`.

use super::Dialect;

pub const DIALECT: Dialect = Dialect { names: &["rocprofv3"], flags: &[] };
