//! The `wakeline` command.
//!
//! Rust's usual start-up ignores SIGPIPE and reopens closed standard streams, and a command that
//! `run` starts would inherit both. So the entry point is C's.

#![cfg_attr(not(test), no_main)]

mod commands;
mod progress;

use clap::Parser;
use std::ffi::c_int;
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, IntoRawFd};

/// A tracer and profiler for Linux HPC and AI jobs
#[derive(Parser)]
#[command(name = "wakeline", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

#[cfg_attr(not(test), unsafe(no_mangle))]
#[cfg_attr(test, allow(dead_code))]
extern "C" fn main() -> c_int {
    leave_enclosing_recording();
    occupy_closed_streams();
    let as_tool = commands::As::of_this_process();
    let is_run =
        as_tool.is_some() || std::env::args_os().nth(1).is_some_and(|word| word == "run" || word == "as");
    let failure = if is_run { commands::RUN_FAILED } else { 2 };
    if !is_run {
        // SAFETY: installs no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    }
    let outcome = match as_tool {
        Some(command) => Ok(command.execute()),
        None => Cli::try_parse_from(commands::mark_command(std::env::args_os().collect()))
            .map(|cli| cli.command.execute()),
    };
    progress::stop();
    let status = match outcome {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => report_failure(&error, failure),
        Err(usage) => {
            let _ = usage.print();
            if usage.use_stderr() { failure } else { 0 }
        }
    };
    std::process::exit(status.into())
}

/// Prints it, and gives the status to end with.
fn report_failure(error: &anyhow::Error, usual: u8) -> u8 {
    let _ = writeln!(std::io::stderr(), "error: {error:#}");
    error.downcast_ref::<wakeline_collect::launch::CannotRun>().map_or(usual, |cause| cause.status)
}

/// Inside a recorded job, our own work on spools and traces is not part of that job.
fn leave_enclosing_recording() {
    // SAFETY: only our preloaded library has this name, for a function of this type.
    unsafe {
        let detach = libc::dlsym(libc::RTLD_DEFAULT, c"wakeline_internal_detach".as_ptr());
        if let Some(detach) = std::mem::transmute::<*mut libc::c_void, Option<extern "C" fn()>>(detach) {
            detach();
        }
    }
}

/// Keeps our files off a closed standard stream's number. A command finds it closed again.
fn occupy_closed_streams() {
    while let Some(null) = File::options()
        .read(true)
        .write(true)
        .open("/dev/null")
        .ok()
        .filter(|null| null.as_raw_fd() <= libc::STDERR_FILENO)
    {
        let _ = null.into_raw_fd();
    }
}
