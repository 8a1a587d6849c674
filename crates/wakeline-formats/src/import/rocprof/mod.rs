use super::{Result, Sink};
use std::path::Path;

pub(super) fn import_csv(_: &[&Path], _: &mut Sink) -> Result<()> {
    Ok(())
}

pub(super) fn import_rocpd(_: &Path, _: &mut Sink) -> Result<()> {
    unimplemented!()
}
