mod sources;

use super::recording::LIBRARIES;
use super::settings::SettingFlags;
use super::streams::print;
use bytesize::ByteSize;
use std::path::Path;
use wakeline_collect::{SpoolReport, check_spool_place, find_spools};
use wakeline_report::argument;

/// Tries each source, gives the fix for those that fail, and explains spools that were left behind
#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    settings: SettingFlags,
}

impl Doctor {
    pub fn execute(self) -> anyhow::Result<()> {
        let settings = self.settings.resolve()?.settings;
        let place = settings.spool_dir.as_deref();
        let libraries = LIBRARIES
            .unpack()
            .map(|paths| format!("in {}", argument(paths.preload.parent().unwrap_or(Path::new("/")))));
        let spool = check_spool_place(place)
            .map(|(place, free)| format!("in {}, with {} free", argument(&place), ByteSize(free)));
        let spools = find_spools(place);
        let sources = sources::all(&settings);
        print(|out| {
            for (name, check) in [("libraries", libraries), ("spool", spool)] {
                match check {
                    Ok(found) => writeln!(out, "ok       {name} {found}")?,
                    Err(error) => {
                        writeln!(out, "problem  {}", format!("{error:#}").replace('\n', "\n         "))?
                    }
                }
            }
            for check in &sources {
                match check {
                    Ok(what) => writeln!(out, "ok       {what}")?,
                    Err((what, hint)) => writeln!(out, "missing  {what}\n         hint: {hint}")?,
                }
            }
            if spools.is_empty() {
                writeln!(out, "ok       no spool is left on this host")?;
            }
            spools.iter().try_for_each(|spool| Ok(writeln!(out, "{}", explain(spool))?))
        })
    }
}

fn explain(spool: &SpoolReport) -> String {
    let path = argument(&spool.path);
    let trace = spool.trace.as_deref().filter(|trace| trace.exists()).map(argument);
    let (verdict, cause, hint) = match trace {
        _ if spool.has_collector => ("in use", "a collector is draining it", None),
        Some(trace) if spool.has_processes => (
            "in use",
            "its job is running without a collector",
            Some(format!("run `wakeline collect {trace}` now and when the job has ended")),
        ),
        Some(trace) => (
            "stale",
            if spool.has_launcher {
                "its collector was killed, or could not write the trace"
            } else {
                "`wakeline env` made it, and no process is using it now"
            },
            Some(format!("`wakeline collect {trace}` saves what it holds and removes it")),
        ),
        None => (
            "stale",
            "its trace has been moved or deleted",
            Some(format!("run `wakeline collect` on the moved trace, or `rm -r {path}`")),
        ),
    };
    let hint = hint.map(|hint| format!("\n         hint: {hint}")).unwrap_or_default();
    format!("{verdict:<9}spool {path} ({}): {cause}{hint}", ByteSize(spool.bytes))
}
