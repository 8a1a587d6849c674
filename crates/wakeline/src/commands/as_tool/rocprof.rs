//! The files of `rocprof`.

use super::session;
use wakeline_settings::dialects::{Arguments, Recording};

pub fn execute(arguments: Arguments) -> anyhow::Result<()> {
    session::record(&arguments, &[Recording::default()], |_| unimplemented!())
}
