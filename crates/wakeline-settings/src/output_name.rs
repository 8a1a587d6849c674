use crate::values::{Item, path_of};
use serde_json::Value as Json;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

/// The variables of Slurm, PBS, LSF and Flux.
const JOB_VARIABLES: [&str; 4] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"];

/// A path with placeholders. A trace records it as it was written, and so holds no variable's value.
#[derive(Clone, Debug)]
pub struct OutputName(PathBuf);

impl OutputName {
    pub fn new(name: &OsStr) -> Self {
        Self(path_of(name))
    }

    /// A `%` that no letter follows stands for itself.
    pub fn expand(&self, host: &str, rank: Option<u32>) -> Result<PathBuf, String> {
        let (mut rest, mut path) = (self.0.as_os_str().as_bytes(), Vec::new());
        while let Some((&byte, after)) = rest.split_first() {
            rest = after;
            let mut take = |name: &[u8]| rest.strip_prefix(name).map(|after| rest = after).is_some();
            let value: OsString = match byte {
                b'%' if take(b"%") => "%".into(),
                b'%' if take(b"hostname") || take(b"host") => host.into(),
                b'%' if take(b"pid") => std::process::id().to_string().into(),
                b'%' if take(b"rank") => rank.unwrap_or(0).to_string().into(),
                b'%' if take(b"jobid") || take(b"job") => {
                    JOB_VARIABLES.iter().find_map(std::env::var_os).unwrap_or("local".into())
                }
                b'%' if take(b"env{") => {
                    let end = rest.iter().position(|byte| *byte == b'}').ok_or("close %env{ with a }")?;
                    let name = OsStr::from_bytes(&rest[..end]);
                    rest = &rest[end + 1..];
                    let value = std::env::var_os(name).filter(|value| !value.is_empty());
                    value.ok_or_else(|| {
                        format!("set the variable {}, or take it out of the name", name.display())
                    })?
                }
                b'%' if rest.first().is_some_and(u8::is_ascii_alphabetic) => {
                    return Err("the placeholders are %host, %pid, %rank, %job and %env{NAME}; write %% for a percent sign".into());
                }
                _ => OsStr::from_bytes(&[byte]).into(),
            };
            path.extend_from_slice(value.as_bytes());
        }
        Ok(OsString::from_vec(path).into())
    }
}

impl std::fmt::Display for OutputName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.display().fmt(formatter)
    }
}

impl Item for OutputName {
    fn from_word(word: &OsStr) -> Result<Self, String> {
        Ok(Self::new(word))
    }

    fn to_json(&self) -> Json {
        self.to_string().into()
    }
}
