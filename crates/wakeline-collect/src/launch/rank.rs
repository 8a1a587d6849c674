//! A run that is one rank of a step. It looks after its own command, and shares the host's collector.

use super::child::{self, Child};
use super::host;
use super::relay::Relay;
use super::sampling::Correspondent;
use super::signals::Signals;
use super::{Attendant, Ended, attend, cannot_start, command_text, others};
use crate::collector::Collector;
use crate::counting::hand_over_own;
use crate::decode::Pid;
use crate::job::{Job, Membership, Recording};
use crate::spool::{SpoolFile, SpoolFolder};
use crate::step::meeting::{Meeting, Seats};
use crate::step::post::{Letter, Post};
use crate::{Libraries, Options, samples};
use anyhow::{Context, Result, bail};
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};
use wakeline_counters::cpu::sampling_trigger;
use wakeline_sample::Sampler;

const CHECK_COLLECTOR_EVERY: Duration = Duration::from_millis(500);
/// A collector that keeps dying is left for the last run to replace.
const MAX_REVIVALS: u32 = 3;

struct Rank {
    folder: SpoolFolder,
    job: Job,
    membership: Membership,
    seat: Option<File>,
    launcher_socket: Option<OwnedFd>,
    correspondent: Correspondent,
    last_check: Instant,
    revivals: u32,
}

pub(super) fn run(
    options: &Options,
    membership: Membership,
    (program, command): (&Path, &[OsString]),
    libraries: &Libraries,
    signals: &Signals,
) -> Result<Ended> {
    let libraries = libraries.unpack()?;
    let (folder, seat) = join(options, &membership, command, &libraries)?;
    let job = folder.job().context("cannot read this host's spool")?;
    let spool = SpoolFile::open(&folder.spool_path(), 0).context("cannot open the spool")?;
    // The settings of the host's first run hold for all.
    let shared = Options { settings: job.settings.clone(), force: false };
    let variables = shared.variables_for_command(&folder, &libraries);
    let trigger = job.settings.sample_on.as_deref().and_then(|text| sampling_trigger(text).ok()?.ok());
    let (rank, peers) = (membership.step.rank, membership.step.local_size.unwrap_or(1));
    let sampler = samples::prepare(&job.settings, trigger.as_ref(), &spool, peers as usize);

    let (post, text, at) = (Post::beside(&folder), command_text(program, command), job.clock.now());
    let mut correspondent = Correspondent::new(post.clone(), rank, job.clock.clone(), trigger);
    let events = job.formulas.events();
    let counted_spool = Some(folder.spool_path()).filter(|_| !events.is_empty());
    // The child writes it, so that it is there before anything that the command records.
    let introduce = move || {
        post.send(
            rank,
            0,
            &Letter::Started { pid: Pid::ours(std::process::id()), rank, command: text.clone(), at },
        );
        counted_spool.iter().for_each(|spool| _ = hand_over_own(spool, &events));
    };
    let launcher_socket = copy_of_launcher_socket();
    let child = match Child::spawn(command, &variables, signals, Some(introduce)) {
        Ok(child) => child,
        Err(error) => {
            drop(seat);
            let _ = host::wait_if_last(&folder, &job, &membership);
            return Err(cannot_start(program, error));
        }
    };
    let (pid, relay) = (child.pid(), Relay::new(child));
    crate::collector::raise_descriptor_limit();
    match sampler.map(|prepared| prepared?.start(pid)).transpose() {
        Ok(sampler) => correspondent.sampler = sampler,
        Err(error) => correspondent.note_failure(&error),
    }
    let (seat, last_check) = (Some(seat), Instant::now());
    let mut run =
        Rank { folder, job, membership, seat, launcher_socket, correspondent, last_check, revivals: 0 };
    let status = attend(relay, &mut run, signals);
    Ok(run.end(options, Pid::ours(pid), status))
}

/// Hydra kills the job when a rank's socket closes. Were that before this run has ended as its command
/// did, a crash would be reported as SIGKILL.
fn copy_of_launcher_socket() -> Option<OwnedFd> {
    let number = std::env::var("PMI_FD").ok()?.parse().ok().filter(|fd| *fd > libc::STDERR_FILENO)?;
    // SAFETY: one without close-on-exec is open and inherited, and we have one thread.
    let inherited =
        unsafe { (libc::fcntl(number, libc::F_GETFD) == 0).then(|| BorrowedFd::borrow_raw(number)) };
    inherited?.try_clone_to_owned().ok()
}

/// Takes a seat at this host's spool. The first run makes that, and starts its collector.
fn join(
    options: &Options,
    membership: &Membership,
    command: &[OsString],
    libraries: &Libraries<std::path::PathBuf>,
) -> Result<(SpoolFolder, File)> {
    let meeting = Meeting::enter(&membership.meeting)?;
    let sit = |folder: &SpoolFolder| {
        let _ = fs::remove_file(host::outlived_mark(folder));
        Seats(folder)
            .take(membership.step.rank)
            .with_context(|| format!("cannot join {}", folder.path().display()))
    };
    if let Some(folder) = meeting.spool_for(membership.step.rank) {
        return sit(&folder).map(|seat| (folder, seat));
    }
    let Recording { mut collector, .. } = match options.prepare(command, libraries, Some(membership.clone()))
    {
        Ok(recording) => recording,
        Err(error) => {
            meeting.tidy();
            return Err(error);
        }
    };
    let folder = collector.folder().clone();
    collector.start_gpu_counting();
    collector.prepare_counting();
    collector.start_telemetry();
    collector.checkpoint();
    let seat = sit(&folder)?;
    if let Err(error) = meeting.announce(&folder) {
        bail!(
            "cannot write to {}: {error}\nhint: name a local folder that has room with --spool-dir",
            membership.meeting.display()
        );
    }
    if child::fork_into_background() {
        drop((meeting, seat));
        host::serve(collector, &folder, membership);
    }
    Ok((folder, seat))
}

impl Rank {
    fn revive_collector(&mut self) {
        let Some(lock) = self.folder.try_lock() else { return };
        self.revivals += 1;
        self.correspondent.sampler.iter_mut().for_each(Sampler::pause);
        if child::fork_into_background() {
            (self.seat, self.launcher_socket) = (None, None);
            let Ok(mut collector) = Collector::resume(self.folder.clone(), self.job.clone(), lock) else {
                std::process::exit(1)
            };
            collector.prepare_counting();
            collector.start_telemetry();
            host::serve(collector, &self.folder, &self.membership);
        }
        if let Some(Err(error)) = self.correspondent.sampler.as_mut().map(Sampler::resume) {
            self.correspondent.note_failure(&error);
        }
    }

    fn end(mut self, options: &Options, pid: Pid, status: i32) -> Ended {
        self.correspondent.send(&Letter::Ended { pid, status, at: self.job.clock.now() });
        self.correspondent.sampler.iter_mut().for_each(Sampler::finish);
        self.correspondent.post_samples(true);
        self.seat = None;
        let problem = host::wait_if_last(&self.folder, &self.job, &self.membership).err();
        let is_first = self.membership.step.rank == 0;
        if is_first && problem.is_none() {
            others::wait(&self.job, status);
        }
        let is_strict = is_first && options.settings.strict_timestamps.0;
        let objection = is_strict
            .then(|| others::misplaced_gpu_work(self.job.trace()))
            .and_then(super::object_to_timestamps);
        let here = std::env::current_dir().unwrap_or_default();
        let trace = self.job.trace().strip_prefix(here).ok().filter(|path| path.file_name().is_some());
        let trace = trace.unwrap_or(self.job.trace()).into();
        // It must last as long as this process.
        std::mem::forget(self.launcher_socket);
        Ended { trace, speaks_for_job: is_first, problem, objection, status, unfinished: None }
    }
}

impl Attendant for Rank {
    fn stops_threads(&self) -> bool {
        self.correspondent.sampler.as_ref().is_some_and(|sampler| sampler.is_polling)
    }

    fn step(&mut self) -> bool {
        self.correspondent.post_samples(false);
        if self.last_check.elapsed() >= CHECK_COLLECTOR_EVERY && self.revivals < MAX_REVIVALS {
            self.last_check = Instant::now();
            self.revive_collector();
        }
        false
    }

    fn expect_kill(&mut self) {
        self.correspondent.sampler.iter().for_each(Sampler::flush);
        self.correspondent.post_samples(true);
        self.correspondent.send(&Letter::Terminating);
    }
}
