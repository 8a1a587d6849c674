//! The collector of a host whose ranks each have a run of their own.
//!
//! It is a process apart, because a launcher must hear at once of a rank's end, whichever that is.
//! The launcher may kill it as soon as all runs have ended, so the last of them waits for it.

use super::{GRACE, child, drain_until_over, signals};
use crate::collector::{Collector, IDLE};
use crate::job::{Job, Membership};
use crate::spool::SpoolFolder;
use crate::step::meeting::{Meeting, Seats};
use anyhow::Result;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// How long it waits for ranks that the launcher has announced, once all others have ended.
const LATECOMERS: Duration = Duration::from_secs(2);
const LAST_RUN_WAITS: Duration = Duration::from_secs(120);

/// It exists while only descendants of the commands are left, for whom no run waits.
pub(super) fn outlived_mark(folder: &SpoolFolder) -> PathBuf {
    folder.path().join("outlived")
}

/// In a fork of a run, which has one thread and no seat.
pub(super) fn serve(mut collector: Collector, folder: &SpoolFolder, membership: &Membership) -> ! {
    child::let_go_of_descriptors(&[libc::STDIN_FILENO, libc::STDOUT_FILENO]);
    let _ = rustix::thread::set_name(c"collector");
    child::use_every_cpu();
    collector.start_watching(None, 0);

    let (seats, mark) = (Seats(folder), outlived_mark(folder));
    let (mut last_seated, mut has_all) = (Instant::now(), false);
    loop {
        let is_signalled = signals::pending(libc::SIGTERM).is_some();
        collector.heed_termination(is_signalled);
        if !has_all && membership.step.local_size.is_none_or(|size| collector.ranks().len() >= size as usize)
        {
            has_all = true;
            collector.publish_ranks();
        }
        let is_attended = seats.any_is_taken();
        if is_attended {
            last_seated = Instant::now();
        } else if has_all || last_seated.elapsed() > LATECOMERS {
            let is_over = drain_until_over(&mut collector, GRACE);
            if let Ok(meeting) = Meeting::enter(&membership.meeting)
                && !seats.any_is_taken()
            {
                // A run may have come and gone meanwhile.
                if is_over && collector.drain() {
                    // If it fails, the last run tries again and says why.
                    let _ = collector.finish();
                    meeting.tidy();
                    std::process::exit(0);
                }
                if !mark.exists() {
                    collector.seal();
                    let _ = fs::write(&mark, "");
                } else if is_signalled {
                    std::process::exit(0);
                }
            }
        }
        if !collector.step() {
            std::thread::sleep(if is_attended { collector.pause() } else { IDLE });
        }
    }
}

/// For a run that has given up its seat. Returns at once unless it was the last.
pub(super) fn wait_if_last(folder: &SpoolFolder, job: &Job, membership: &Membership) -> Result<()> {
    let began = Instant::now();
    while folder.path().exists()
        && !Seats(folder).any_is_taken()
        && !outlived_mark(folder).exists()
        && began.elapsed() < LAST_RUN_WAITS
    {
        if folder.try_lock().is_some() {
            let meeting = Meeting::enter(&membership.meeting)?;
            if let Some(lock) = folder.try_lock().filter(|_| !Seats(folder).any_is_taken()) {
                let mut collector = Collector::resume(folder.clone(), job.clone(), lock)?;
                if drain_until_over(&mut collector, GRACE) {
                    return collector.finish().map(|()| meeting.tidy());
                }
                collector.seal_and_leave();
                break;
            }
        }
        std::thread::sleep(IDLE / 2);
    }
    if !folder.path().exists() {
        // The collector does this too, but may be killed before it gets there.
        Meeting::enter(&membership.meeting)?.tidy();
    }
    Ok(())
}
