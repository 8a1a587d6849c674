//! The settings that choose among rows, and so take effect in the collector.

use crate::clock::EpochNs;
use wakeline_settings::{Settings, Time};
use wakeline_trace::Text;

pub struct Selection {
    settings: Settings,
    /// Zero if nothing is folded.
    pub fold_under_ns: i64,
    pub interval_ns: i64,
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

    /// Intervals are counted from the epoch, so that those of all threads and hosts line up.
    pub fn interval_end(&self, time: EpochNs) -> EpochNs {
        EpochNs(time.0.saturating_add(self.interval_ns - time.0.rem_euclid(self.interval_ns)))
    }
}
