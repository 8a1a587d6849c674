use super::reading::print;
use super::recording::{LIBRARIES, RecordingArguments};
use std::os::unix::ffi::OsStrExt;

/// Prints `export` lines that record without a launcher
///
/// Evaluate them in a shell, run the job there, and then run `wakeline collect`.
#[derive(clap::Args)]
#[command(mut_arg("output", |output| output.required(true).help("The trace's folder")))]
pub struct Env {
    #[command(flatten)]
    recording: RecordingArguments,
}

impl Env {
    pub fn execute(self) -> anyhow::Result<()> {
        let variables = wakeline_collect::launch::prepare(&self.recording.options(), &LIBRARIES)?;
        print(|out| {
            for (name, value) in variables {
                let value = shlex::bytes::try_quote(value.as_bytes())?;
                out.write_all(&[b"export ", name.as_bytes(), b"=", &value, b"\n"].concat())?;
            }
            Ok(())
        })
    }
}
