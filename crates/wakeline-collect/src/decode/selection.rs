//! The settings that choose among rows, and so take effect in the collector.

use crate::clock::EpochNs;
use serde::{Deserialize, Serialize};
use wakeline_settings::{Settings, Time};
use wakeline_trace::Text;

/// What a filter has done so far.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Verdicts {
    has_kept: bool,
    has_dropped: bool,
}

impl Verdicts {
    #[inline(always)]
    pub fn note(&mut self, is_kept: bool) -> bool {
        *(if is_kept { &mut self.has_kept } else { &mut self.has_dropped }) = true;
        is_kept
    }

    pub fn has_seen_any(self) -> bool {
        self.has_dropped || self.has_kept
    }

    pub fn has_dropped_all(self) -> bool {
        self.has_dropped && !self.has_kept
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Filters {
    pub paths: Verdicts,
    pub kernels: Verdicts,
    pub ranks: Verdicts,
}

pub struct Selection {
    settings: Settings,
    /// Zero if nothing is folded.
    pub fold_under_ns: i64,
    interval_ns: i64,
}

impl Selection {
    pub fn new(settings: &Settings) -> Self {
        let (fold_under_ns, interval_ns) = (
            settings.fold_under.map_or(0, Time::nanoseconds) as i64,
            settings.interval.nanoseconds().max(1) as i64,
        );
        Self { settings: settings.clone(), fold_under_ns, interval_ns }
    }

    pub fn keeps_path(&self, path: &Text) -> bool {
        let Settings { include_path, exclude_path, .. } = &self.settings;
        let Some(path) = path.get() else { return include_path.is_empty() };
        (include_path.is_empty() || include_path.is_match(path))
            && (exclude_path.is_empty() || !exclude_path.is_match(path))
    }

    pub fn keeps_kernel(&self, name: &Text) -> bool {
        self.settings
            .kernels
            .as_ref()
            .is_none_or(|pattern| pattern.is_found_in(name.get().unwrap_or_default()))
    }

    pub fn interval_end(&self, time: EpochNs) -> EpochNs {
        time.interval_end(self.interval_ns)
    }
}
