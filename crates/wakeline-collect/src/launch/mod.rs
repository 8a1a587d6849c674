//! Running a job under the collector, in such a way that neither the job nor its caller can tell.

mod child;
mod host;
mod others;
mod passes;
mod rank;
mod relay;
mod sampling;
mod signals;
mod witness;

pub use passes::in_fork;

pub(crate) use child::{close_all_but, let_go_of_descriptors, use_every_cpu};

use crate::collector::{Collector, IDLE};
use crate::decode::Pid;
use crate::diagnostics::Diagnostic;
use crate::job::Recording;
use crate::{Libraries, Options, executable, samples};
use anyhow::{Result, anyhow};
use child::Child;
use relay::Relay;
use signals::Signals;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fmt, io};

/// How long descendants may outlast the command before a background collector takes them on.
const GRACE: Duration = Duration::from_millis(100);

/// The command could not be run. `status` is what a shell would give.
#[derive(Debug)]
pub struct CannotRun {
    pub status: u8,
    message: String,
}

impl fmt::Display for CannotRun {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for CannotRun {}

/// A job whose command has ended.
pub struct Ended {
    pub trace: PathBuf,
    /// False in all ranks but the first.
    pub speaks_for_job: bool,
    /// What kept the trace from being completed.
    pub problem: Option<anyhow::Error>,
    /// Why the trace does not meet `--strict-timestamps`.
    pub objection: Option<anyhow::Error>,
    status: i32,
    /// Set while descendants of the command still run.
    unfinished: Option<Collector>,
}

/// Sets up a recording without a launcher, and gives its trace and the variables for its job.
pub fn prepare(options: &Options, libraries: &Libraries) -> Result<(PathBuf, Vec<(OsString, OsString)>)> {
    Signals::block();
    let Recording { mut collector, trace, variables } = options.prepare(&[], &libraries.unpack()?, None)?;
    let settings = &options.settings;
    if samples::is_wanted(settings) || !settings.counters.is_empty() || !settings.derive.0.is_empty() {
        let cause = "Without a launcher no stacks are sampled, and counters are read only in regions";
        collector.diagnose(Diagnostic::NoLauncher, cause.into());
    }
    collector.checkpoint();
    Ok((trace, variables))
}

/// Must be called with one thread, and with the signals and descriptors that the process was given.
pub fn run(options: &Options, command: &[OsString], libraries: &Libraries) -> Result<Ended> {
    let program = find_program(command)?;
    let signals = Signals::block();
    if let Some(membership) = options.membership()? {
        return rank::run(options, membership, (&program, command), libraries, &signals);
    }
    record(options, (program, command), libraries, signals)
}

/// As [`run`], but with a trace and a collector of its own even inside a launcher.
pub fn run_alone(options: &Options, command: &[OsString], libraries: &Libraries) -> Result<Ended> {
    record(options, (find_program(command)?, command), libraries, Signals::block())
}

/// Executes the command, unrecorded. It returns only with the reason why that failed.
pub fn replace_with(command: &[OsString]) -> anyhow::Error {
    // Rust would reset SIGPIPE and the mask.
    let inherited = Signals::block();
    inherited.restore();
    let mut builder = std::process::Command::new(&command[0]);
    // SAFETY: it only sets dispositions and the mask.
    unsafe {
        builder.args(&command[1..]).pre_exec(move || {
            inherited.restore();
            Ok(())
        })
    };
    find_program(command).map_or_else(|error| error, |program| cannot_start(&program, builder.exec()))
}

/// `None` unless this process is one of several ranks.
pub fn own_rank() -> Option<u32> {
    crate::step::Step::of_this_process().map(|step| step.rank)
}

/// This run's rank, if [`run`] would share its trace with other ranks.
pub fn rank_among_sharers(options: &Options) -> Result<Option<u32>> {
    Ok(options.membership()?.map(|membership| membership.step.rank))
}

fn record(
    options: &Options,
    (program, command): (PathBuf, &[OsString]),
    libraries: &Libraries,
    signals: Signals,
) -> Result<Ended> {
    let Recording { mut collector, trace, variables } =
        options.prepare(command, &libraries.unpack()?, None)?;
    collector.start_gpu_counting();
    let count = collector.prepare_counting();
    let sampler = collector.prepare_sampling();
    collector.start_telemetry();
    let started = collector.clock().now();
    let child = match Child::spawn(command, &variables, &signals, count) {
        Ok(child) => child,
        Err(error) => {
            collector.abandon();
            return Err(cannot_start(&program, error));
        }
    };
    let pid = child.pid();
    let relay = Relay::new(child);
    collector.start_watching(sampler, pid);
    collector.census().command_started(Pid::ours(pid), None, &command_text(&program, command), started);
    collector.checkpoint();

    let status = attend(relay, &mut collector, &signals);
    let ended_at = collector.clock().now();
    collector.census().command_ended(Pid::ours(pid), status, ended_at);
    let is_over = drain_until_over(&mut collector, GRACE);
    let objection = options
        .settings
        .strict_timestamps
        .0
        .then(|| collector.census().misplaced_gpu_work())
        .and_then(object_to_timestamps);
    let ended = Ended { trace, objection, ..Ended::with_status(status) };
    if is_over {
        return Ok(Ended { problem: collector.finish().err(), ..ended });
    }
    collector.seal();
    Ok(Ended { unfinished: Some(collector), ..ended })
}

/// The program's path and then the words, each ended by a zero.
fn command_text(program: &Path, command: &[OsString]) -> Vec<u8> {
    let words = [program.as_os_str()].into_iter().chain(command.iter().map(OsString::as_os_str));
    words.flat_map(|word| word.as_bytes().iter().copied().chain([0])).collect()
}

fn object_to_timestamps(misplaced: i64) -> Option<anyhow::Error> {
    let rows = Some(misplaced).filter(|rows| *rows > 0)?;
    Some(anyhow!(
        "--strict-timestamps: the device's clock put {rows} of the rows in `gpu` outside the time from their \
         launch to their sync\nhint: the trace is whole; `wakeline report` says how far they were moved"
    ))
}

/// What a run does between signals.
trait Attendant {
    /// Does a little work, and says whether more is waiting.
    fn step(&mut self) -> bool;
    fn stops_threads(&self) -> bool;
    fn pause(&self) -> Duration {
        IDLE
    }
    fn expect_kill(&mut self);
}

impl Attendant for Collector {
    fn step(&mut self) -> bool {
        self.step()
    }

    fn stops_threads(&self) -> bool {
        self.stops_threads()
    }

    fn pause(&self) -> Duration {
        self.pause()
    }

    fn expect_kill(&mut self) {
        self.expect_kill();
    }
}

/// Works and passes signals on, until the command ends. Gives its wait status.
fn attend(mut relay: Relay, attendant: &mut impl Attendant, signals: &Signals) -> i32 {
    let mut is_busy = false;
    loop {
        let Some(signal) = signals.next(if is_busy { Duration::ZERO } else { attendant.pause() }) else {
            relay.share_terminal();
            // A stop that falls within one of the sampler's own sends no SIGCHLD.
            if let Some(status) = attendant.stops_threads().then(|| relay.follow_command()).flatten() {
                return status;
            }
            is_busy = attendant.step();
            continue;
        };
        if let Some(status) = relay.handle(&signal) {
            return status;
        }
        if signal.number == libc::SIGTERM {
            attendant.expect_kill();
        }
    }
}

/// Says whether the job ended within `patience`.
pub(crate) fn drain_until_over(collector: &mut Collector, patience: Duration) -> bool {
    let began = Instant::now();
    let mut pause = Duration::from_millis(1);
    loop {
        if !collector.is_held() && collector.drain() {
            return true;
        }
        if began.elapsed() >= patience {
            return collector.drain();
        }
        if !collector.step() {
            std::thread::sleep(pause);
            // A static program keeps the job alive without holding the spool.
            pause = (2 * pause).min(if collector.is_held() { IDLE } else { 5 * IDLE });
        }
    }
}

impl Ended {
    /// For a command that has left this process no trace to look after.
    pub fn with_code(code: u8) -> Self {
        Self::with_status(libc::W_EXITCODE(code.into(), 0))
    }

    fn with_status(status: i32) -> Self {
        Self {
            trace: PathBuf::new(),
            speaks_for_job: true,
            problem: None,
            objection: None,
            status,
            unfinished: None,
        }
    }

    pub fn is_still_recording(&self) -> bool {
        self.unfinished.is_some()
    }

    /// Ends this process as the command ended, or with `objected` if that succeeded and there is an
    /// objection. A fork of it stays for the descendants.
    pub fn exit(self, objected: u8) -> ! {
        if let Some(mut collector) = self.unfinished
            && collector.fork_with(child::fork_into_background)
        {
            while !drain_until_over(&mut collector, Duration::from_millis(200))
                && signals::pending(libc::SIGTERM).is_none()
            {}
            if collector.drain() {
                // Nobody is listening. If it fails, the trace and `doctor` say so.
                let _ = collector.finish();
            } else {
                collector.seal_and_leave();
            }
            std::process::exit(0);
        }
        if libc::WIFSIGNALED(self.status) {
            signals::die_of(libc::WTERMSIG(self.status));
        }
        std::process::exit(match libc::WEXITSTATUS(self.status) {
            0 if self.objection.is_some() => objected.into(),
            code => code,
        })
    }
}

/// Checked before anything is written, so that a typing slip costs no trace.
fn find_program(command: &[OsString]) -> Result<PathBuf> {
    let name = command.first().cloned().unwrap_or_default();
    let Some(program) = executable::find(&name) else {
        let is_here = Path::new(&name).is_file();
        let hint = if is_here {
            format!("write ./{} to run the file in this folder", name.display())
        } else {
            "check its spelling and PATH".into()
        };
        return Err(CannotRun {
            status: 127,
            message: format!("command not found: {}\nhint: {hint}", name.display()),
        }
        .into());
    };
    if !executable::is_executable(&program) {
        return Err(cannot_start(
            &program,
            io::Error::from_raw_os_error(if program.is_dir() { libc::EISDIR } else { libc::EACCES }),
        ));
    }
    if executable::interpreter_of(&program).is_some_and(|interpreter| !interpreter.exists()) {
        return Err(cannot_start(&program, io::Error::from_raw_os_error(libc::ENOENT)));
    }
    Ok(std::path::absolute(&program).unwrap_or(program))
}

fn cannot_start(program: &Path, error: io::Error) -> anyhow::Error {
    let (status, hint) = match error.raw_os_error() {
        Some(libc::ENOENT) => (
            127,
            "the interpreter that it names is missing; check its first line, and that it has Unix line ends",
        ),
        Some(libc::EAGAIN | libc::ENOMEM) => {
            return anyhow!("cannot start a process: {error}\nhint: check `ulimit -u` and free memory");
        }
        _ => (126, "name a program that you may execute, or put its interpreter before it"),
    };
    CannotRun { status, message: format!("cannot run {}: {error}\nhint: {hint}", program.display()) }.into()
}
