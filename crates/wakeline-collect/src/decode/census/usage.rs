//! Finding the image that a process's totals belong to, and putting them in order. They come from
//! two sides: the collector reads them by pid, and the program notes them in the spool.

use super::linking::ByPid;
use super::{Census, LINGER_NS};
use crate::clock::EpochNs;
use crate::decode::image::{Birth, Image, Pid};
use crate::telemetry::UsedGpus;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use wakeline_counters::telemetry::Totals;
use wakeline_trace::tables::Origin;

#[derive(Serialize, Deserialize)]
pub struct Usage {
    pub pid: Pid,
    pub at: EpochNs,
    pub totals: Totals,
    pub rss: Option<u64>,
    /// The image, if it has noted them itself. They are then exact.
    pub noted_by: Option<u64>,
    pub is_exit: bool,
}

pub struct PlacedUsage {
    pub usage: Usage,
    pub origin: Origin,
    pub image_start: EpochNs,
    /// The image goes on from the totals of the one before it.
    pub is_executed: bool,
    pub has_ended_threads: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Usages {
    pub waiting: Vec<Usage>,
    /// By pid and then by time. To be taken after each census.
    #[serde(skip)]
    pub placed: Vec<PlacedUsage>,
    pub gpus: UsedGpus,
}

impl Census {
    /// The running processes whose totals are wanted, each with its latest image.
    pub fn measured_processes(&self) -> HashMap<Pid, u64> {
        let mut running: Vec<_> = self.images.iter().filter(|(_, image)| image.end().is_none()).collect();
        running.sort_by_cached_key(|(_, image)| image.start());
        let mut latest: HashMap<_, _> = running.iter().map(|(number, image)| (image.pid, **number)).collect();
        latest.retain(|_, number| self.is_measured(&self.images[number]));
        latest
    }

    pub fn known_pids(&self) -> HashSet<Pid> {
        self.images.values().map(|image| image.pid).collect()
    }

    /// A program that cannot tell its rank is taken to have its parent's.
    fn is_measured(&self, image: &Image) -> bool {
        let parent = image.parent.filter(|_| !image.is_recorded).and_then(|parent| self.images.get(&parent));
        parent.unwrap_or(image).origin.rank.is_none_or(|rank| self.keeps_rank(rank as u64))
    }

    pub(super) fn place_usages(&mut self, by_pid: &ByPid, last: bool) {
        let mut waiting = std::mem::take(&mut self.usages.waiting);
        waiting.sort_by_key(|usage| (usage.pid, usage.at));
        let mut held_up = None;
        for usage in waiting {
            let known = by_pid.get(&usage.pid).into_iter().flatten();
            let started =
                known.filter(|(start, number)| *start <= usage.at || usage.noted_by == Some(*number));
            let mut images = started.filter_map(|(_, number)| self.images.get(number));
            // A launch may yet turn out to stand for an image that is slow to load.
            let is_unsettled = |image: &Image| {
                image.unlinked_since.is_some()
                    || !image.is_recorded
                        && image.gone_at.is_none()
                        && self.began.since(image.start()) < LINGER_NS
            };
            let is_early = usage.at >= self.began || images.clone().any(is_unsettled);
            if !last && (is_early || held_up == Some(usage.pid)) {
                held_up = Some(usage.pid);
                self.usages.waiting.push(usage);
                continue;
            }
            let image = usage.noted_by.map_or_else(|| images.next_back(), |number| self.images.get(&number));
            if let Some(image) = image.filter(|image| self.is_measured(image)) {
                self.usages.placed.push(PlacedUsage {
                    usage,
                    origin: image.origin.clone(),
                    image_start: image.start(),
                    is_executed: image.birth == Birth::Executed,
                    has_ended_threads: image.has_ended_threads || !image.is_recorded,
                });
            }
        }
    }
}
