//! Joining the facts about an image: which launch it is, who its parent is, and how it ended.

use super::{Census, Reaping, program_name};
use crate::clock::EpochNs;
use crate::decode::image::{Birth, Image, Pid};
use crate::executable::Obstacle;
use crate::output::Rows;
use foldhash::HashMap;
use wakeline_trace::Text;

pub(super) type ByPid = HashMap<Pid, Vec<(EpochNs, u64)>>;

impl Census {
    /// Each pid's images, in the order that they started.
    pub(super) fn by_pid(&self) -> ByPid {
        let mut by_pid: HashMap<Pid, Vec<_>> = HashMap::default();
        for (number, image) in &self.images {
            by_pid.entry(image.pid).or_default().push((image.start(), *number));
        }
        by_pid.values_mut().for_each(|images| images.sort_unstable());
        by_pid
    }

    pub(super) fn link(&mut self, number: u64, by_pid: &mut ByPid, rows: &mut Rows) {
        let Some(mut image) = self.images.remove(&number) else { return };
        image.unlinked_since = None;
        let start = image.start();
        let last_before = |by_pid: &ByPid, pid| {
            by_pid.get(&pid)?.iter().rfind(|entry| **entry < (start, number)).map(|(_, number)| *number)
        };
        match image.birth {
            Birth::Forked => {
                if let Some(parent) = image.parent.and_then(|parent| self.images.get(&parent)) {
                    image.command = parent.command.clone();
                }
            }
            Birth::Loaded => {
                match last_before(by_pid, image.pid).filter(|before| self.may_be_replaced(*before, start)) {
                    Some(before) => {
                        if self.take_over(&mut image, before) {
                            by_pid.entry(image.pid).or_default().retain(|(_, other)| *other != before);
                        }
                    }
                    None => image.parent = last_before(by_pid, Pid { number: image.parent_pid, ..image.pid }),
                }
            }
            Birth::Spawned | Birth::Executed => {}
        }
        if image.birth == Birth::Executed
            && let Some(before) = image.parent.and_then(|parent| self.images.get_mut(&parent))
        {
            before.replaced_at = image.start;
            before.has_heir |= image.is_recorded;
        }
        if let Some(obstacle) =
            self.obstacle(&image.program).filter(|obstacle| obstacle.keeps_us_out() != image.is_recorded)
        {
            let (diagnostic, cause) = obstacle.explain();
            rows.diagnose(
                &image.origin,
                start,
                diagnostic,
                Some(1),
                &format!("{} {cause}", program_name(&image)),
            );
        }
        self.images.insert(number, image);
    }

    /// False if a later image of the same pid must be another process.
    fn may_be_replaced(&self, number: u64, at: EpochNs) -> bool {
        self.images.get(&number).is_some_and(|image| {
            image.exit.is_none()
                && image.reaped.is_none()
                && (!image.is_recorded || image.gone_at.is_none_or(|gone| gone >= at))
        })
    }

    /// Makes `image` the successor of `before`. If that only stood for it, removes it and says so.
    fn take_over(&mut self, image: &mut Image, before: u64) -> bool {
        let Some((is_recorded, program)) =
            self.images.get(&before).map(|before| (before.is_recorded, before.program.clone()))
        else {
            return false;
        };
        if is_recorded
            || self.obstacle(&program).is_some_and(Obstacle::keeps_us_out) && program != image.program
        {
            (image.birth, image.parent, image.start) = (Birth::Executed, Some(before), Some(image.start()));
            return false;
        }
        let Some(launch) = self.images.remove(&before) else { return false };
        (image.birth, image.parent, image.start) = (launch.birth, launch.parent, launch.start);
        if image.command == Text::NULL {
            image.command = launch.command;
        }
        true
    }

    pub(super) fn apply(&mut self, reaping: &Reaping, by_pid: &ByPid) {
        let lifetime = reaping.since..=reaping.ending.at;
        let is_shell = |image: &&Image| {
            image.birth == Birth::Loaded
                && image.parent == Some(reaping.by)
                && lifetime.contains(&image.start())
        };
        let shells: Vec<&Image> =
            self.images.values().take_while(|_| reaping.pid.number == 0).filter(is_shell).collect();
        // Several threads were in `system` at once, so the first to start may be another's.
        let is_guess = shells.len() > 1;
        let pid = shells.iter().min_by_key(|image| image.start()).map_or(reaping.pid, |image| image.pid);
        let Some(images) = by_pid.get(&pid) else { return };
        let last = images.iter().rfind(|(start, _)| *start <= reaping.ending.at);
        if let Some(image) = last.and_then(|(_, number)| self.images.get_mut(number))
            && !(is_guess && image.exit.is_some())
            && image.reaped.is_none_or(|known| reaping.ending.at < known.at)
        {
            image.reaped = Some(reaping.ending);
        }
    }
}
