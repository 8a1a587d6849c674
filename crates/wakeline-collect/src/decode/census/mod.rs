//! The job's processes: who started whom, who is alive, and how each ended.
//!
//! Chunks are read in no order between threads, so facts are first only noted. A census is a pass
//! that reads every chunk, and so everything that led up to what was seen before it began. Facts
//! are joined at the end of one.

mod linking;
mod placing;
mod roster;
mod usage;

pub use placing::{Counted, Sample, Sampled};
pub use usage::{PlacedUsage, Usage};

use super::image::{Birth, Ending, Image, Pid};
use super::liveness::{Life, Watch, thread_is_gone};
use super::selection::Filters;
use crate::clock::EpochNs;
use crate::counting::Formulas;
use crate::diagnostics::Diagnostic;
use crate::executable::{Obstacle, obstacle_in};
use crate::job::Job;
use crate::output::Rows;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use wakeline_proc::own_namespace;
use wakeline_spool::Owner;
use wakeline_trace::Text;
use wakeline_trace::tables::Origin;

/// How long a dead process's row waits for its parent to tell how it ended.
const LINGER_NS: i64 = 1_000_000_000;
/// Images that the collector makes up are numbered past those of the spool.
const FIRST_LAUNCH: u64 = 1 << 32;

#[derive(Serialize, Deserialize)]
struct Reaping {
    /// A number of zero is the shell that `by` started through `system` just after `since`.
    pid: Pid,
    by: u64,
    since: EpochNs,
    ending: Ending,
    census: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Census {
    host: Origin,
    first_process: u64,
    follows_children: bool,
    ranks: Vec<[u64; 2]>,
    images: BTreeMap<u64, Image>,
    launches: u64,
    reapings: Vec<Reaping>,
    /// Holders of the gate's conditions that have died without letting go.
    pub dead_holders: [i32; 2],
    pub filters: Filters,
    pub formulas: Formulas,
    pub roster: roster::Roster,
    pub usages: usage::Usages,
    /// Of the images that have been retired.
    misplaced_gpu_work: i64,
    count: u64,
    began: EpochNs,
    #[serde(skip)]
    watch: Watch,
    #[serde(skip)]
    unplaced: placing::Unplaced,
    #[serde(skip)]
    obstacles: HashMap<OsString, Option<Obstacle>>,
}

impl Census {
    pub fn new(job: &Job) -> Self {
        Self {
            host: job.origin(),
            first_process: job.first_process,
            follows_children: job.settings.children.0,
            ranks: job.settings.ranks.iter().map(|ranks| [ranks.first, ranks.last]).collect(),
            images: BTreeMap::new(),
            launches: 0,
            reapings: Vec::new(),
            dead_holders: [0; 2],
            filters: Filters::default(),
            formulas: job.formulas.clone(),
            roster: Default::default(),
            usages: Default::default(),
            misplaced_gpu_work: 0,
            count: 0,
            began: EpochNs(0),
            watch: Watch::default(),
            unplaced: Default::default(),
            obstacles: HashMap::default(),
        }
    }

    fn key(&self, number: u64) -> i64 {
        (self.first_process.wrapping_add(number) % (1 << 53)) as i64
    }

    fn new_image(&self, number: u64, pid: Pid) -> Image {
        let origin =
            Origin { process: Some(self.key(number)), pid: Some(pid.number.into()), ..self.host.clone() };
        Image { origin, pid, unlinked_since: Some(self.count), ..Image::default() }
    }

    /// The program applies this filter itself, to all but samples.
    pub(super) fn keeps_rank(&self, rank: u64) -> bool {
        self.ranks.is_empty() || self.ranks.iter().any(|[first, last]| (*first..=*last).contains(&rank))
    }

    /// Lends the image that `owner` writes for. It must be given back.
    pub(super) fn take_image(&mut self, owner: &Owner) -> Image {
        let (number, pid) = (owner.image.into(), Pid { namespace: owner.namespace, number: owner.pid });
        self.images.remove(&number).unwrap_or_else(|| {
            let mut image = Image { is_recorded: true, opener: owner.opener, ..self.new_image(number, pid) };
            image.origin.rank = owner.rank_plus_one.checked_sub(1).map(i64::from);
            self.roster.greet(&image);
            image
        })
    }

    pub(super) fn give_back(&mut self, owner: &Owner, image: Image) {
        self.images.insert(owner.image.into(), image);
    }

    /// Notes a program that has been started, to stand for it until it writes to the spool.
    pub(super) fn launched(
        &mut self,
        pid: Pid,
        birth: Birth,
        parent: Option<u64>,
        command: &[u8],
        at: EpochNs,
    ) -> u64 {
        self.launches += 1;
        let number = FIRST_LAUNCH + self.launches;
        let mut image = Image { birth, parent, start: Some(at), ..self.new_image(number, pid) };
        image.set_command(command);
        self.images.insert(number, image);
        number
    }

    pub(super) fn cancel_launch(&mut self, image: &mut Image) {
        if let Some(number) = image.successor.take() {
            self.images.remove(&number);
            image.replaced_at = None;
        }
    }

    pub(super) fn spawned(&mut self, pid: Pid, parent: u64, command: &[u8], at: EpochNs) {
        if self.follows_children {
            self.launched(pid, Birth::Spawned, Some(parent), command, at);
        }
    }

    pub(super) fn reaped(&mut self, pid: Pid, by: u64, since: EpochNs, ending: Ending) {
        self.reapings.push(Reaping { pid, by, since, ending, census: self.count });
    }

    pub fn command_started(&mut self, pid: Pid, rank: Option<u32>, command: &[u8], at: EpochNs) {
        let number = self.launched(pid, Birth::Spawned, None, command, at);
        self.images.entry(number).and_modify(|image| image.origin.rank = rank.map(i64::from));
    }

    pub fn command_ended(&mut self, pid: Pid, status: i32, at: EpochNs) {
        self.reaped(pid, 0, at, Ending { status, at });
    }

    /// Finds out who has died, before their chunks are read for the last time. `is_held` tells
    /// whether an image or its forks still map the spool. With `is_same_boot` false, all are dead.
    pub fn begin(&mut self, now: EpochNs, is_same_boot: bool, is_held: impl Fn(u32) -> bool) {
        (self.count, self.began) = (self.count + 1, now);
        let namespace = own_namespace();
        for image in self.images.values_mut().filter(|image| image.gone_at.is_none()) {
            let is_local = image.pid.namespace == namespace;
            let life = match is_local {
                _ if !is_same_boot || image.has_heir => Life::Ended(None),
                true => self.watch.check(image.pid.number),
                false if image.is_recorded && is_held(image.opener) => Life::Running,
                // A launch in another namespace cannot be watched, so it gets time to show itself.
                false if !image.is_recorded && now.since(image.start()) < LINGER_NS => Life::Running,
                false => Life::Ended(None),
            };
            if let Life::Ended(status) = life {
                image.gone_at = Some(now);
                let reaping = |status| Reaping {
                    pid: image.pid,
                    by: 0,
                    since: now,
                    ending: Ending { status, at: now },
                    census: 0,
                };
                self.reapings.extend(status.map(reaping));
                continue;
            }
            image.last_alive = Some(now);
            for thread in image.threads.values_mut().filter(|thread| is_local && !thread.is_gone) {
                thread.is_gone = thread_is_gone(image.pid.number, thread.tid);
            }
        }
    }

    pub fn is_dead(&self, owner: &Owner) -> bool {
        self.images.get(&owner.image.into()).is_some_and(|image| {
            image.gone_at.is_some() || image.threads.get(&owner.thread).is_some_and(|thread| thread.is_gone)
        })
    }

    /// Whether a program has been launched that may yet open the spool.
    pub fn expects_arrivals(&self) -> bool {
        self.images.values().any(|image| !image.is_recorded && image.end().is_none())
    }

    /// Those in our own namespace.
    pub fn running_pids(&self) -> Vec<u32> {
        let running = self.images.values().filter(|image| image.end().is_none());
        running.filter(|image| image.pid.namespace == own_namespace()).map(|image| image.pid.number).collect()
    }

    pub fn running_commands(&self) -> Vec<String> {
        let running = self
            .images
            .values()
            .filter(|image| image.end().is_none() && image.origin.pid != Some(std::process::id().into()));
        running
            .map(|image| format!("{} (pid {})", image.command.get().unwrap_or("a process"), image.pid.number))
            .collect()
    }

    /// Joins the facts, and writes the rows of those that are done with. In the `last` census, all
    /// have ended.
    pub fn end(&mut self, now: EpochNs, last: bool, rows: &mut Rows) {
        let settled = if last { u64::MAX } else { self.count };
        let mut by_pid = self.by_pid();
        let mut unlinked: Vec<(EpochNs, u64)> = self
            .images
            .iter()
            .filter(|(_, image)| image.unlinked_since.is_some_and(|census| census < settled))
            .map(|(number, image)| (image.start(), *number))
            .collect();
        unlinked.sort_unstable();
        for (_, number) in unlinked {
            self.link(number, &mut by_pid, rows);
        }
        for reaping in self.reapings.extract_if(.., |reaping| reaping.census < settled).collect::<Vec<_>>() {
            self.apply(&reaping, &by_pid);
        }

        self.place_samples(&mut by_pid, last, rows);
        self.place_usages(&by_pid, last);

        for (number, image) in &mut self.images {
            image.apply_thread_names();
            image
                .threads
                .values_mut()
                .for_each(|thread| thread.folds.close_if_over(self.began, rows, &image.origin));
            if let Some(gpu) = &mut image.gpu {
                gpu.release_old(self.began, rows, &image.origin);
            }
            if image.gone_at.is_some() {
                for (dead, held) in self.dead_holders.iter_mut().zip(std::mem::take(&mut image.holds)) {
                    *dead = dead.wrapping_add(held);
                }
            }
            for (_, thread) in image.threads.extract_if(|_, thread| thread.is_gone && thread.end.is_some()) {
                image.last_seen = image.last_seen.max(thread.last_seen);
                thread.push_rows(rows, &image.origin, None, now);
                self.unplaced.written_threads.insert((*number, thread.tid), self.count);
            }
            if last && image.gone_at.is_none() {
                image.gone_at = Some(now);
            }
        }
        let began = self.began;
        let is_done = |image: &Image| {
            image.unlinked_since.is_none() && image.gone_at.is_some_and(|gone| began.since(gone) > LINGER_NS)
        };
        let done: Vec<u64> = self
            .images
            .iter()
            .filter(|(_, image)| last || is_done(image))
            .map(|(number, _)| *number)
            .collect();
        for image in done.iter().filter_map(|number| self.images.remove(number)).collect::<Vec<_>>() {
            self.retire(&image, now, rows);
        }
    }

    /// Rows for all that is still running or waiting to be written.
    pub fn push_provisional(&self, now: EpochNs, rows: &mut Rows) {
        // A launch that is not linked yet may be about to turn out as an image that we have.
        let unlinked: foldhash::HashSet<Pid> = self
            .images
            .values()
            .filter(|image| image.unlinked_since.is_some())
            .map(|image| image.pid)
            .collect();
        for image in self.images.values().filter(|image| image.is_recorded || !unlinked.contains(&image.pid))
        {
            image.push_rows(rows, image.parent.map(|parent| self.key(parent)), now);
            image.push_gpu_rows(rows);
        }
    }

    /// How many of the `gpu` rows so far were moved, or do not fit their window.
    pub fn misplaced_gpu_work(&self) -> i64 {
        let mut unused = Rows::default();
        let running = self.images.values().map(|image| image.push_gpu_rows(&mut unused).misplaced);
        self.misplaced_gpu_work + running.sum::<i64>()
    }

    /// How far a thread has been read, if its image uses a GPU.
    pub fn gpu_progress(&self, owner: &Owner) -> Option<EpochNs> {
        let image = self.images.get(&owner.image.into()).filter(|image| image.gpu.is_some())?;
        let thread = image.threads.get(&owner.thread);
        Some(thread.map(|thread| thread.last_seen.max(thread.gpu_work_until)).unwrap_or_default())
    }

    fn obstacle(&mut self, program: &Option<OsString>) -> Option<Obstacle> {
        if self.obstacles.len() > 4096 {
            self.obstacles.clear();
        }
        let program = program.as_ref()?;
        *self.obstacles.entry(program.clone()).or_insert_with(|| obstacle_in(program))
    }

    fn retire(&mut self, image: &Image, now: EpochNs, rows: &mut Rows) {
        self.roster.take_leave(image);
        image.annotations.diagnose(rows, &image.origin, image.start());
        image.push_rows(rows, image.parent.map(|parent| self.key(parent)), now);
        let gpu = image.push_gpu_rows(rows);
        self.misplaced_gpu_work += gpu.misplaced;
        if gpu.unanswered > 0 && !image.has_exited_in_order {
            let cause =
                "A process ended by a signal, _exit or exec before the work of its last launches came back";
            let (end, count) = (image.end().unwrap_or(now), Some(gpu.unanswered));
            rows.diagnose(&image.origin, end, Diagnostic::GpuRecordsLost, count, cause);
        }
        self.formulas.push_totals(rows, &image.origin, &image.totals);
        if !image.is_recorded && !self.formulas.events().is_empty() {
            let cause = format!(
                "{} opens no counters of its own, so its forks and short threads are not counted",
                program_name(image)
            );
            rows.diagnose(&image.origin, image.start(), Diagnostic::ThreadsUncounted, None, &cause);
        }
        if !image.is_recorded && !self.obstacle(&image.program).is_some_and(Obstacle::keeps_us_out) {
            let cause = format!("{} was started but never opened the spool", program_name(image));
            rows.diagnose(&image.origin, image.start(), Diagnostic::UnrecordedProgram, Some(1), &cause);
        }
        if image.unknown_paths > 0 {
            let cause = "The files of some calls could not be named";
            rows.diagnose(
                &image.origin,
                image.start(),
                Diagnostic::PathUnknown,
                Some(image.unknown_paths),
                cause,
            );
        }
    }
}

fn program_name(image: &Image) -> String {
    let path = image.program.as_ref().map(|path| super::names::path_text(path.as_encoded_bytes()));
    path.as_ref().and_then(Text::get).unwrap_or("A program").into()
}
