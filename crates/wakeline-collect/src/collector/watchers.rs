//! The collector's two other threads, the sampler and the reader of counters, taken together.

use super::Collector;
use crate::counting::Reader;
use crate::gpu_counting::Order;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use wakeline_sample::{Prepared, Sampler};

/// Once the command has started, which must not inherit it.
pub(crate) fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit, maximum: limit });
}

impl Collector {
    /// Once the command has started, and while this process has one thread.
    pub(crate) fn start_watching(&mut self, sampler: Option<Prepared>, command: u32) {
        self.start_gpu_telemetry();
        raise_descriptor_limit();
        self.resume_counting();
        sampler.into_iter().for_each(|sampler| self.start_sampling(sampler, command));
    }

    /// Calls `fork` with one thread, and goes on watching where that gives true.
    pub(crate) fn fork_with(&mut self, fork: impl FnOnce() -> bool) -> bool {
        self.sampler.iter_mut().for_each(Sampler::pause);
        self.reader.iter_mut().for_each(Reader::pause);
        let is_fork = fork();
        if is_fork {
            self.resume_counting();
            self.resume_sampling();
        }
        is_fork
    }

    /// Has them report everything up to now.
    pub(crate) fn flush_watchers(&mut self) {
        self.sampler.iter().for_each(Sampler::flush);
        self.reader.iter().for_each(Reader::flush);
        self.order_gpu_counting(&Order::Flush);
    }

    pub(super) fn hear_watchers(&mut self) {
        self.read_post();
        self.take_samples();
        self.take_counts();
        self.take_gpu_counts();
        self.attend_tools();
    }

    pub(super) fn finish_watching(&mut self) {
        self.sampler.iter_mut().for_each(Sampler::finish);
        self.reader.iter_mut().for_each(Reader::pause);
        self.hear_watchers();
        self.finish_gpu_counting();
    }
}
