//! The files of `rocprofv3`.

use super::session;
use wakeline_settings::dialects::{Arguments, Recording};

pub fn execute(arguments: Arguments) -> anyhow::Result<()> {
    session::record(&arguments, &[Recording::default()], |_| unimplemented!())
}
