use super::recording::{LIBRARIES, RecordingArguments};
use super::streams::{print, remark};
use std::os::unix::ffi::OsStrExt;

/// Prints `export` lines that record without a launcher
///
/// Evaluate them in a shell, run the job there, and then run `wakeline collect`.
#[derive(clap::Args)]
pub struct Env {
    #[command(flatten)]
    recording: RecordingArguments,
}

impl Env {
    pub fn execute(self) -> anyhow::Result<()> {
        let options = self.recording.options()?;
        let (trace, variables) = wakeline_collect::launch::prepare(&options, &LIBRARIES)?;
        if options.settings.output.is_none_or(|name| trace != std::path::Path::new(&name.to_string())) {
            remark(Some(format!("After the job: wakeline collect {}\n", wakeline_report::argument(&trace))));
        }
        print(|out| {
            for (name, value) in variables {
                let value = shlex::bytes::try_quote(value.as_bytes())?;
                out.write_all(&[b"export ", name.as_bytes(), b"=", &value, b"\n"].concat())?;
            }
            Ok(())
        })
    }
}
