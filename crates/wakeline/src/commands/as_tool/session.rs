//! Recording the program for another tool.
//!
//! Those tools work in each process by itself, and a job's ranks may give them different options. So
//! each rank has a trace of its own, and writes its own files.

use crate::commands::RUN_FAILED;
use crate::commands::recording::LIBRARIES;
use crate::commands::streams::{remark, warn};
use anyhow::{Context, Result, anyhow, ensure};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use wakeline_collect::launch::{self, Ended};
use wakeline_collect::{Options, expand_output_name};
use wakeline_settings::OutputName;
use wakeline_settings::dialects::{Arguments, Recording};
use wakeline_trace::{Table, Trace, printable};

/// Prints the warnings, runs the program once for each recording, has `write` write the tool's files,
/// and ends as the program ended. It returns only with an error.
///
/// A run that fails is the last, so `write` may get fewer traces, but never none. By then stdin and
/// stdout may have been left to the program.
pub fn record(
    arguments: &Arguments,
    recordings: &[Recording],
    write: impl FnOnce(&[Trace]) -> Result<()>,
) -> Result<()> {
    let command = command_of(arguments)?;
    let resolved = recordings.iter().map(Recording::resolve).collect::<Result<Vec<_>>>()?;
    warn(arguments.warnings.iter().chain(resolved.iter().flat_map(|resolved| &resolved.warnings)));
    let mut passes: Vec<_> =
        resolved.into_iter().map(|each| Options { settings: each.settings, force: false }).collect();
    let (folder, scratch) = place_traces(&passes[0])?;
    let paths: Vec<_> = match passes.len() {
        1 => vec![folder.clone()],
        count => (1..=count).map(|pass| folder.join(format!("pass-{pass}"))).collect(),
    };
    for (options, path) in passes.iter_mut().zip(&paths) {
        options.settings.output = Some(literal_name(path));
    }

    let mut write = Some(write);
    let mut ended = run_passes(&passes, recordings, command, &mut || write = None)?;
    let made = paths.iter().filter(|path| path.join(wakeline_trace::manifest::MANIFEST_FILE).exists());
    let traces = made.map(|path| Trace::open(path)).collect::<Result<Vec<_>, _>>();
    let outcome = traces.map_err(anyhow::Error::from).and_then(|traces| {
        tell_diagnostics(&traces)?;
        if let Some(write) = write.filter(|_| !traces.is_empty()) {
            write(&traces)?;
        }
        Ok(traces.iter().all(Trace::is_complete))
    });
    let kept = match scratch {
        Some(scratch) if !matches!(outcome, Ok(true)) => scratch.keep(),
        Some(scratch) => scratch.close().map(|()| PathBuf::new()).unwrap_or_default(),
        None => folder,
    };
    match outcome {
        Ok(true) => {}
        Ok(false) => warn([&format!(
            "the files lack what the job's remaining processes do from now on. That goes to the trace {}",
            kept.display()
        )]),
        Err(error) => {
            remark(Some(format!(
                "error: {error:#}\nnote: what was recorded is kept in {}\n",
                kept.display()
            )));
            ended.objection = Some(error);
        }
    }
    ended.exit(RUN_FAILED)
}

/// For a tool that is switched off. The program takes this process's place.
pub fn run_unrecorded(arguments: &Arguments, cause: &str) -> Result<()> {
    let command = command_of(arguments)?;
    warn(arguments.warnings.iter().chain([&format!("{cause}, so nothing is recorded")]));
    Err(launch::replace_with(command))
}

fn command_of(arguments: &Arguments) -> Result<&[OsString]> {
    let Arguments { tool, command, .. } = arguments;
    ensure!(
        !command.is_empty(),
        "there is no program to record\nhint: write it at the end, after two dashes: `{tool} … -- ./app input`"
    );
    Ok(command)
}

/// The folder for this rank's traces, which lasts only if the user has named one.
fn place_traces(options: &Options) -> Result<(PathBuf, Option<tempfile::TempDir>)> {
    let Some(name) = &options.settings.output else {
        let scratch = tempfile::Builder::new().prefix("wakeline-as-").tempdir().map_err(|error| {
            anyhow!(
                "cannot make a folder for the trace: {error}\nhint: name one with TMPDIR or WAKELINE_OUTPUT"
            )
        })?;
        return Ok((scratch.path().into(), Some(scratch)));
    };
    let mut folder = expand_output_name(name)?;
    folder.extend(launch::rank_among_sharers(options)?.map(|rank| format!("rank-{rank}")));
    ensure!(
        folder.read_dir().map_or(true, |mut entries| entries.next().is_none()),
        "{} is not empty\nhint: name another folder for the trace in WAKELINE_OUTPUT, or delete this one",
        folder.display()
    );
    Ok((folder, None))
}

fn literal_name(path: &Path) -> OutputName {
    let pieces: Vec<_> = path.as_os_str().as_bytes().split(|byte| *byte == b'%').collect();
    OutputName::new(&OsString::from_vec(pieces.join(&b"%%"[..])))
}

/// `let_go` closes, in a fork, what is held for writing the files.
fn run_passes(
    passes: &[Options],
    recordings: &[Recording],
    command: &[OsString],
    let_go: &mut dyn FnMut(),
) -> Result<Ended> {
    let run = |pass: usize| {
        set_variables(&recordings[pass]);
        let ended = launch::run_alone(&passes[pass], command, &LIBRARIES)?;
        remark(ended.problem.as_ref().map(|problem| format!("warning: {problem:#}\n")));
        remark(ended.objection.as_ref().map(|objection| format!("error: {objection:#}\n")));
        Ok(ended)
    };
    let last = passes.len() - 1;
    for pass in 0..last {
        let ended = launch::in_fork(|| {
            let_go();
            match run(pass) {
                Ok(ended) => ended.exit(RUN_FAILED),
                Err(error) => crate::report_failure(&error, RUN_FAILED),
            }
        });
        if let Some(failed) = ended.context("cannot start a process")? {
            warn([&format!("run {} of {} failed, so the others are left out", pass + 1, passes.len())]);
            return Ok(failed);
        }
    }
    run(last).or_else(|error| match last {
        0 => Err(error),
        // The earlier runs' files are still to be written.
        _ => Ok(Ended::with_code(crate::report_failure(&error, RUN_FAILED))),
    })
}

fn set_variables(recording: &Recording) {
    for (name, value) in &recording.variables {
        // SAFETY: we have one thread.
        unsafe { std::env::set_var(name, value) };
    }
}

/// The other tools' files have no place for them.
fn tell_diagnostics(traces: &[Trace]) -> Result<()> {
    const MOST: usize = 10;
    let mut messages = Vec::new();
    for trace in traces {
        for rows in trace.scan(Table::Diagnostics, &["severity", "code", "message"]) {
            let rows = rows?;
            let (severity, code, message) =
                (rows.texts("severity"), rows.texts("code"), rows.texts("message"));
            // The other ranks have traces of their own.
            let matters =
                |row: &usize| severity.get(*row) != Some("info") && code.get(*row) != Some("ranks_unseen");
            for text in rows.indices().filter(matters).filter_map(|row| message.get(row)) {
                let text = printable(text).to_string();
                if messages.len() <= MOST && !messages.contains(&text) {
                    messages.push(text);
                }
            }
        }
    }
    if let Some(more) = messages.get_mut(MOST) {
        *more = "there are more: keep the trace with WAKELINE_OUTPUT, and run `wakeline report`".into();
    }
    warn(&messages);
    Ok(())
}
