//! The records of the starts and ends of processes and threads.

use super::Reading;
use crate::decode::Usage;
use crate::decode::image::{Birth, Ending, Pid};
use crate::diagnostics::Diagnostic;
use wakeline_counters::telemetry::counts_storage;
use wakeline_spool::plugin::TOOL_THREAD;
use wakeline_spool::record::{self, Record};
use wakeline_trace::Text;

impl Reading<'_> {
    #[inline(never)]
    pub(super) fn life_event(&mut self, record: &Record, text: &[u8]) {
        let child = |pid| Pid { number: pid, ..self.image.pid };
        match *record {
            Record::ImageStart(start) => {
                (self.image.start, self.image.parent_pid) = (Some(self.time(start.at)), start.parent_pid);
                if start.forked_from != 0 {
                    (self.image.birth, self.image.parent) = (Birth::Forked, Some(start.forked_from.into()));
                }
            }
            Record::Command(_) => self.image.set_command(text),
            Record::Exec(exec) => {
                let at = self.time(exec.at);
                self.census.cancel_launch(&mut self.image);
                self.image.successor =
                    Some(self.census.launched(self.image.pid, Birth::Executed, Some(self.number), text, at));
            }
            Record::ExecFailed(_) => self.census.cancel_launch(&mut self.image),
            Record::Exit(exit) => {
                self.image.has_exited_in_order = exit.has_run_handlers != 0;
                self.image.exit = Some(Ending { status: i32::from(exit.code) << 8, at: self.time(exit.at) })
            }
            Record::Usage(usage) => self.usage(&usage),
            Record::Spawned(spawned) => {
                let (pid, at) = (child(spawned.pid), self.time(spawned.at));
                self.census.spawned(pid, self.number, text, at);
            }
            Record::Reaped(reaped) => {
                let (pid, since) = (child(reaped.pid), self.time(reaped.since));
                let ending = Ending { status: reaped.status as i32, at: self.time(reaped.at) };
                self.census.reaped(pid, self.number, since, ending);
            }
            Record::Detached(detached) => {
                let at = self.time(detached.at);
                self.rows.diagnose(
                    &self.image.origin,
                    at,
                    Diagnostic::NestedWakeline,
                    Some(1),
                    "The job runs Wakeline, which is not recorded",
                );
            }
            Record::Holding(holding) => {
                let held = &mut self.image.holds[holding.condition as usize];
                *held = held.wrapping_add(holding.change as i32);
            }
            Record::ThreadStart(start) => {
                let at = self.time(start.at);
                self.image.tool_threads.retain(|tid| *tid != self.thread.tid);
                self.image.tool_threads.extend((text == TOOL_THREAD.to_bytes()).then_some(self.thread.tid));
                self.thread.note_kernel_name(Text::escape(text), at);
            }
            Record::ThreadName(name) => {
                let at = self.time(name.at);
                if name.tid == self.thread.tid {
                    self.thread.rename(Text::escape(text), at);
                } else {
                    self.image.thread_names.insert(name.tid, (Text::escape(text), at));
                }
            }
            Record::ThreadEnd(end) => {
                let at = self.time(end.at);
                self.thread.end = Some(at);
                self.image.has_ended_threads = true;
                self.thread.note_kernel_name(Text::escape(text), at);
            }
            _ => {}
        }
    }

    fn usage(&mut self, noted: &record::Usage) {
        let storage = |bytes| counts_storage().then_some(bytes);
        self.census.usages.waiting.push(Usage {
            pid: self.image.pid,
            at: self.clock.at_monotonic(noted.at),
            totals: [
                Some(noted.user_ns),
                Some(noted.system_ns),
                Some(noted.minor_faults),
                Some(noted.major_faults),
                Some(noted.voluntary),
                Some(noted.involuntary),
                storage(noted.read_bytes),
                storage(noted.written_bytes),
            ],
            rss: None,
            noted_by: Some(self.number),
            is_exit: noted.is_exit != 0,
        });
    }
}
