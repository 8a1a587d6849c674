//! A thread's own `perf_event` counters, under `--counters`.
//!
//! It opens them, hands them to the collector and closes them again. Only under `--region-counters`
//! does it keep any, to read at its regions' ends.

mod handover;
mod kept;
mod numbers;

pub use kept::Kept;
pub use numbers::{close_inherited, closing};

use crate::spool::Clock;
use crate::sys::{self, syscall};
use crate::thread::Thread;
use wakeline_spool::counters::{CLOSE_ON_EXEC, ENABLE, Event, Handover, MAX_EVENTS, occasion};
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::{Fixed, Notice, RegionBaseline, RegionBegin, RegionCounts, RegionEnd};
use wakeline_spool::{Now, Trouble};

fn events(thread: &Thread) -> &'static [Event] {
    let spool = thread.spool();
    spool
        .header
        .events
        .get(..spool.plan.event_count as usize)
        .filter(|_| spool.records_our_rank())
        .unwrap_or_default()
}

/// Signals must be blocked.
#[inline(always)]
pub fn start(thread: &Thread, occasion: u32) {
    if thread.spool().plan.event_count != 0 {
        let owner = thread.owner.get();
        open(thread, (owner.pid, owner.tid), occasion);
    }
}

/// So that a child's loading is counted too.
pub fn start_in_child(thread: &Thread, pid: u32) {
    if thread.spool().plan.event_count != 0 && thread.spool().follows_children() {
        sys::without_signals(|| open(thread, (pid, pid), occasion::SPAWNED));
    }
}

#[inline(never)]
fn open(thread: &Thread, (pid, tid): (u32, u32), occasion: u32) {
    let (events, mut room) = (events(thread), [-1; MAX_EVENTS]);
    let Some(fds) = room.get_mut(..events.len()).filter(|fds| !fds.is_empty()) else { return };
    let namespace = thread.owner.get().namespace;
    let message = Handover { monotonic_ns: Clock.exact(), namespace, pid, tid, occasion };
    let mut leader = -1;
    let opened = events.iter().zip(&mut *fds).try_for_each(|(event, fd)| {
        let (attributes, group) = (event.attributes(), if event.leads != 0 { -1 } else { leader });
        // SAFETY: the attributes give their own size.
        *fd = unsafe {
            syscall!(SYS_perf_event_open, attributes.as_ptr(), tid, -1isize, group, CLOSE_ON_EXEC)
        }? as i32;
        leader = if event.leads != 0 { *fd } else { leader };
        Ok::<_, i32>(())
    });
    for (fd, _) in fds.iter().zip(events).filter(|(_, event)| event.leads != 0 && opened.is_ok()) {
        // SAFETY: the request takes only a number.
        let _ = unsafe { syscall!(SYS_ioctl, *fd, ENABLE, 0) };
    }
    let sent = opened.and_then(|()| handover::send(&message, fds));
    let is_sent = sent.is_ok();
    let plan = &thread.spool().plan;
    let is_own = occasion != occasion::SPAWNED;
    let keeps = is_own && plan.counts_regions != 0 && !thread.is_guest();
    let is_kept = keeps && opened.is_ok() && thread.counters.keep(events, fds, is_sent, tid).is_some();
    fds.iter().filter(|fd| **fd >= 0).for_each(|fd| sys::close(*fd));
    if is_own && (keeps && !is_kept || plan.has_launcher != 0 && !is_sent) {
        let errno =
            if opened.is_ok() && keeps && !is_kept { None } else { sent.err() }.unwrap_or(libc::EMFILE);
        let notice = Notice { trouble: Trouble::ThreadUncounted, count: 1, at: thread.now() };
        thread.append_detail(&notice, &[errno as u8]);
    }
}

/// Follows the record that has opened a region.
#[inline(always)]
pub fn region_has_begun(thread: &Thread, &RegionBegin { source, domain, depth, .. }: &RegionBegin) {
    #[inline(never)]
    fn append(thread: &Thread, record: RegionBaseline) {
        append_reading(thread, &record);
    }
    if thread.spool().plan.counts_regions != 0 {
        append(thread, RegionBaseline { source, domain, depth });
    }
}

/// Closes a region under `--region-counters`.
#[inline(never)]
pub fn end_region(thread: &Thread, end: RegionEnd) -> bool {
    let RegionEnd { source, domain, depth, at } = end;
    append_reading(thread, &RegionCounts { source, domain, depth, at })
        || thread.append_words(&end.words(), &[], Loss::Detail)
}

/// Appends a record whose text is the counters. False, and nothing, unless `--region-counters` has kept any.
pub fn append_with_counts(thread: &Thread, record: &impl Fixed) -> bool {
    thread.spool().plan.counts_regions != 0 && append_reading(thread, record)
}

/// Each return that follows a system call is mispredicted. So this is inlined, and its callers are
/// jumped to as a marker's last act.
#[inline(always)]
fn append_reading<R: Fixed>(thread: &Thread, record: &R) -> bool {
    let (counters, tid) = (&thread.counters, thread.owner.get().tid);
    for is_retry in [false, true] {
        let words @ 1.. = counters.words() else { break };
        let is_read = thread.with_lane(
            #[inline(always)]
            |lane| {
                let writer = lane.reserve(thread, R::WORDS + words)?;
                // SAFETY: that is the room which has just been reserved.
                let room =
                    unsafe { core::slice::from_raw_parts_mut(writer.text_area(R::WORDS).cast(), words) };
                Some(counters.read(tid, room).map(|()| writer.append(record.words().as_ref(), 8 * words)))
            },
        );
        match is_read {
            Some(Some(())) => return true,
            Some(None) if !is_retry => reopen(thread),
            _ => {
                thread.spool().count_loss(Loss::Detail);
                break;
            }
        }
    }
    false
}

/// The program has closed them or switched them off, or the collector has died with its share of a group.
#[cold]
pub fn reopen(thread: &Thread) {
    sys::without_signals(|| {
        thread.counters.release(thread.owner.get().tid);
        start(thread, occasion::REOPENED);
    });
}
