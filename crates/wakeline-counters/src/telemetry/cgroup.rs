//! How long the CPU quotas of our cgroup and its ancestors have held it back.

use super::Metric;
use super::source::{Source, Total, dimension, number_after, number_in};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Throttling(Vec<(Arc<str>, Source)>);

impl Throttling {
    pub fn open(root: &Path) -> Self {
        let mut groups = lineage(root).unwrap_or_default();
        // Version 1 has -1 for no quota, and version 2 has `max` and then the period.
        let has_quota = |folder: &Path| {
            number_in(&folder.join("cpu.cfs_quota_us")).is_some()
                || fs::read(folder.join("cpu.max")).is_ok_and(|quota| !quota.starts_with(b"max"))
        };
        let limited: Vec<_> = groups.extract_if(.., |(_, folder)| has_quota(folder)).collect();
        let open = |(name, folder): (PathBuf, PathBuf)| {
            let mut statistics = Source::open(folder.join("cpu.stat"));
            number_after(statistics.read_start(), "nr_throttled ")?;
            Some((dimension("cgroup", &name.to_string_lossy()), statistics))
        };
        Self(match limited.is_empty() {
            true => groups.into_iter().find_map(open).into_iter().collect(),
            false => limited.into_iter().filter_map(open).collect(),
        })
    }

    pub fn read(&mut self, totals: &mut Vec<Total>) {
        for (group, statistics) in &mut self.0 {
            let text = statistics.read_start();
            let time = number_after(text, "throttled_time ")
                .or_else(|| number_after(text, "throttled_usec ")?.checked_mul(1000));
            let found =
                [(Metric::Throttled, time), (Metric::ThrottledPeriods, number_after(text, "nr_throttled "))];
            totals.extend(
                found.into_iter().filter_map(|(metric, total)| Some((metric, Some(group.clone()), total?))),
            );
        }
    }
}

/// The names and folders of our cgroup and of its ancestors that are mounted, nearest first.
fn lineage(root: &Path) -> Option<Vec<(PathBuf, PathBuf)>> {
    let read = |file| Some(String::from_utf8_lossy(&fs::read(root.join(file)).ok()?).into_owned());
    let has_cpu = |list: &str| list.split(',').any(|controller| controller == "cpu");
    let memberships = read("proc/self/cgroup")?;
    let mut groups = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let old = groups.clone().find(|(controllers, _)| has_cpu(controllers));
    let own = Path::new(old.or_else(|| groups.find(|(controllers, _)| controllers.is_empty()))?.1);

    read("proc/self/mountinfo")?.lines().find_map(|line| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let is_ours = match old {
            Some(_) => filesystem.starts_with("cgroup ") && has_cpu(filesystem.rsplit(' ').next()?),
            None => filesystem.starts_with("cgroup2 "),
        };
        // A container's mount may show only its own branch.
        let mut fields = mount.split(' ').skip(3);
        let (branch, place) = (fields.next()?, root.join(fields.next()?.trim_start_matches('/')));
        let folder = |name: &Path| Some((name.into(), place.join(name.strip_prefix(branch).ok()?)));
        (is_ours && own.starts_with(branch)).then(|| own.ancestors().map_while(folder).collect())
    })
}
