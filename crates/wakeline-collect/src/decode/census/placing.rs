//! Finding the image that a sample belongs to. The sampler knows only pids, so a sample waits until
//! the census has linked every image that its pid has had by then.

use super::linking::ByPid;
use super::{Census, LINGER_NS};
use crate::clock::EpochNs;
use crate::counting::{Counts, Formulas, Scope, Stretch};
use crate::decode::image::{Birth, Image, Pid};
use crate::decode::thread::Thread;
use crate::output::Rows;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;
use wakeline_sample::{State, ThreadId};
use wakeline_trace::Text;
use wakeline_trace::tables::{SampleRow, Site};

/// Censuses for which a pid is given to show itself, and a thread's row is remembered.
const PATIENCE: u64 = 4;
const MEMORY: u64 = 32;
/// The most that lies between the deaths of a process's threads and its own being noticed.
const KILL_NS: i64 = 200_000_000;

#[derive(Serialize, Deserialize)]
#[serde(remote = "State")]
enum PostedState {
    Running,
    Kernel,
    Runnable,
    Blocked,
}

#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub time: EpochNs,
    pub weight_ns: i64,
    #[serde(with = "PostedState")]
    pub state: State,
    pub leaf: Site,
    pub stack: Text,
    /// The user's own function on the stack.
    pub site: Site,
    /// A counter and its period.
    pub overflow: Option<(Text, i64)>,
}

/// What each thread of a process has counted, by its tid and from when.
pub struct Counted {
    pub times: Range<EpochNs>,
    pub threads: Vec<(u32, EpochNs, Counts)>,
}

pub enum Sampled {
    Counts(Counted),
    Sample(Sample),
    Life(Range<EpochNs>),
}

#[derive(Default)]
pub(super) struct Unplaced {
    /// Each with the census in which it came.
    waiting: Vec<(Arc<ThreadId>, Sampled, u64)>,
    /// By image and tid, with the census in which the row was written.
    pub written_threads: HashMap<(u64, u32), u64>,
}

enum Place {
    Image(u64),
    NotYet,
    Nowhere,
}

impl Census {
    pub fn sampled(&mut self, thread: Arc<ThreadId>, sampled: Sampled) {
        self.unplaced.waiting.push((thread, sampled, self.count));
    }

    pub(super) fn place_samples(&mut self, by_pid: &mut ByPid, last: bool, rows: &mut Rows) {
        let states = State::ALL.map(|state| Text::from(state.name()));
        let mut lives: HashMap<u64, Vec<_>> = HashMap::default();
        for (thread, sampled, came) in std::mem::take(&mut self.unplaced.waiting) {
            let time = match &sampled {
                Sampled::Sample(sample) => sample.time,
                Sampled::Life(life) => life.start,
                Sampled::Counts(counted) => counted.times.start,
            };
            let waited = if last { PATIENCE } else { self.count - came };
            match (self.place(&thread, time, waited, by_pid), sampled) {
                (Place::NotYet, sampled) => self.unplaced.waiting.push((thread, sampled, came)),
                (Place::Nowhere, _) => {}
                (Place::Image(number), Sampled::Life(life)) => {
                    lives.entry(number).or_default().push((thread, life))
                }
                (Place::Image(number), _) if !self.keeps_image(number) => {}
                // The time that it runs is a cost of tracing, but its waits are nobody's.
                (Place::Image(number), Sampled::Sample(sample))
                    if sample.state == State::Blocked
                        && self.images[&number].tool_threads.contains(&thread.tid) => {}
                (Place::Image(number), Sampled::Sample(sample)) => self.images[&number].push_sample(
                    rows,
                    thread.tid,
                    &states[sample.state as usize],
                    &sample,
                ),
                (Place::Image(number), Sampled::Counts(counted)) => {
                    let image = self.images.get_mut(&number);
                    image.into_iter().for_each(|image| image.push_counts(rows, &counted, &mut self.formulas))
                }
            }
        }
        let written = &mut self.unplaced.written_threads;
        for (number, mut lives) in lives {
            lives.retain(|(thread, life)| {
                thread.tid != 0 && life.start < life.end && !written.contains_key(&(number, thread.tid))
            });
            self.images.get_mut(&number).into_iter().for_each(|image| image.note_lives(&lives));
        }
        written.retain(|_, census| *census + MEMORY > self.count);
    }

    fn keeps_image(&self, number: u64) -> bool {
        self.images[&number].origin.rank.is_none_or(|rank| self.keeps_rank(rank as u64))
    }

    fn place(&mut self, thread: &ThreadId, time: EpochNs, waited: u64, by_pid: &mut ByPid) -> Place {
        let pid = Pid { namespace: thread.namespace, number: thread.pid };
        let known = by_pid.get(&pid).map(Vec::as_slice).unwrap_or_default();
        let mut images =
            known.iter().filter_map(|(start, number)| Some((*start, *number, self.images.get(number)?)));
        if waited == 0
            || waited < PATIENCE && images.clone().any(|(.., image)| image.unlinked_since.is_some())
        {
            return Place::NotYet;
        }
        // A child runs for a moment before it has an image, and polling finds a death late.
        let is_alive =
            |(.., image): &(_, _, &Image)| image.gone_at.is_none_or(|gone| time.since(gone) < LINGER_NS);
        match images
            .clone()
            .rfind(|(start, ..)| *start <= time)
            .filter(is_alive)
            .or_else(|| images.find(is_alive))
        {
            Some((_, number, _)) => Place::Image(number),
            None if waited < PATIENCE => Place::NotYet,
            None => self.adopt(pid, thread.parent_pid, time, by_pid).map_or(Place::Nowhere, Place::Image),
        }
    }

    /// Gives an image to the fork of a program that cannot tell of its forks, such as a static one.
    fn adopt(&mut self, pid: Pid, parent_pid: u32, at: EpochNs, by_pid: &mut ByPid) -> Option<u64> {
        let (_, parent) =
            *by_pid.get(&Pid { number: parent_pid, ..pid })?.iter().rfind(|(start, _)| *start <= at)?;
        let Image { program, command, .. } =
            self.images.get(&parent).filter(|parent| !parent.is_recorded && self.follows_children)?;
        let (program, command) = (program.clone(), command.clone());
        let number = self.launched(pid, Birth::Forked, Some(parent), &[], at);
        let image = self.images.get_mut(&number)?;
        (image.program, image.command, image.unlinked_since) = (program, command, None);
        by_pid.entry(pid).or_default().push((at, number));
        Some(number)
    }
}

impl Image {
    fn push_sample(&self, rows: &mut Rows, tid: u32, state: &Text, sample: &Sample) {
        let Sample { time, weight_ns, leaf, stack, site, overflow, .. } = sample;
        rows.push(&SampleRow {
            origin: &self.origin,
            tid: (tid != 0).then_some(tid.into()),
            time_ns: self.gone_at.unwrap_or(*time).min(*time).max(self.start.unwrap_or_default()).0,
            weight_ns: *weight_ns,
            state,
            function: &leaf.site,
            file: &leaf.site_file,
            line: leaf.site_line,
            stack,
            device: None,
            correlation: None,
            stall: &Text::NULL,
            counter: overflow.as_ref().map_or(&Text::NULL, |(counter, _)| counter),
            events: overflow.as_ref().map(|(_, period)| *period),
            site,
        });
    }

    fn push_counts(
        &mut self,
        rows: &mut Rows,
        Counted { times, threads }: &Counted,
        formulas: &mut Formulas,
    ) {
        // The last reading comes some time after the end.
        let end = self.end().map_or(times.end, |end| end.min(times.end));
        let (origin, mut sum) = (&self.origin, Counts::default());
        for (tid, since, counts) in threads {
            let stretch = Stretch { origin, scope: Scope::Thread(*tid), times: *since..end };
            formulas.push_counts(rows, &stretch, counts, &mut self.totals);
            sum.add(counts);
        }
        let stretch = Stretch { origin, scope: Scope::Process, times: times.start..end };
        if !threads.is_empty() {
            formulas.push_counts(rows, &stretch, &sum, &mut self.totals);
        } else if formulas.has_metrics() {
            // Time asleep is part of a rate.
            self.totals.add(&stretch, &sum);
        }
    }

    /// The kernel sees a thread start sooner and end later than its hooks do, and sees threads that
    /// pass no hook.
    fn note_lives(&mut self, lives: &[(Arc<ThreadId>, Range<EpochNs>)]) {
        let mut keys: HashMap<u32, u32> =
            self.threads.iter().map(|(key, thread)| (thread.tid, *key)).collect();
        let process_end = self.end();
        for (id, life) in lives {
            if self.birth == Birth::Forked {
                self.start = self.start.map(|start| start.min(life.start));
            }
            let start = life.start.max(self.start.unwrap_or(life.start));
            let end = life.end.min(self.replaced_at.unwrap_or(life.end)).max(start);
            // The spool numbers threads upwards from zero.
            let thread = self
                .threads
                .entry(*keys.entry(id.tid).or_insert(!id.tid))
                .or_insert_with(|| Thread::new(id.tid));
            if keys[&id.tid] == !id.tid {
                thread.note_kernel_name(Text::escape(&id.name), end);
            }
            thread.saw(start);
            thread.saw(end);
            // The first thread may go on through an exec, and those that are killed end with their process.
            let is_killed = process_end.is_some_and(|process_end| process_end.since(end) < KILL_NS);
            if thread.end.is_some() || (id.tid != id.pid || !self.is_recorded) && !is_killed {
                thread.end = thread.end.max(Some(end));
            }
        }
    }
}
