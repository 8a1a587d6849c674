//! Samples: the stacks of CPU time as callstack samples, and each thread's states as slices.

use super::Exporter;
use super::packets::Slice;
use super::tracks::{Place, Process};
use crate::Result;
use crate::lanes::Placing;
use wakeline_trace::read::Value;
use wakeline_trace::stack::{KERNEL, State};

/// For a trace in which no thread was seen on a CPU.
const FALLBACK_PERIOD_NS: i64 = 5_000_000;
/// Bounds the file's size where a few rows have nearly all the weight.
const MOST_SAMPLES_A_ROW: i64 = 1000;

/// Neighbouring rows of one thread and state.
struct Stretch {
    thread: (Process, i64),
    state: State,
    start_ns: i64,
    end_ns: i64,
    /// The weight and stack of its longest row.
    longest: (i64, Option<String>),
}

impl Exporter<'_> {
    pub(super) fn samples(&mut self) -> Result<()> {
        let rows = format!(
            "from samples where device is null and weight_ns > 0 and {}",
            self.window.overlapping("time_ns", "time_ns + weight_ns")
        );
        let on_cpu = format!("{rows} and state in ('running', 'kernel')");
        let mut period_ns = FALLBACK_PERIOD_NS;
        let sql = format!(
            "select max(ifnull(avg(iif(state = 'running', weight_ns, null)), min(weight_ns) * 1.0),
                avg(weight_ns) / {MOST_SAMPLES_A_ROW}) {on_cpu}"
        );
        self.each(&sql, |_, [usual]| {
            period_ns = usual.double().map_or(period_ns, |usual| usual.round() as i64);
            Ok(())
        })?;
        self.callstacks(&on_cpu, period_ns)?;
        self.states(&rows, period_ns)
    }

    /// Perfetto's flame graph counts samples and knows no weights, so each is made to stand for `period_ns`.
    fn callstacks(&mut self, rows: &str, period_ns: i64) -> Result<()> {
        let mut unspent_ns = period_ns / 2;
        let sql = format!("select host, pid, tid, time_ns, weight_ns, state, ifnull(stack, function) {rows}");
        self.each(&sql, |this, [host, pid, tid, time, weight, state, stack]| {
            let (Some(process), Some(tid), Some(inside)) = (
                this.tracks.process(host.text(), pid.integer()),
                tid.integer(),
                this.window.clip(time.integer(), weight.integer()),
            ) else {
                return Ok(());
            };
            let thread = this.tracks.thread(&mut this.packets, process, tid)?;
            let length_ns = inside.end - inside.start;
            unspent_ns = unspent_ns.saturating_add(length_ns);
            let (count, in_kernel) = (unspent_ns / period_ns, state.text() == Some(State::Kernel.name()));
            unspent_ns %= period_ns;
            let stack = stack.text().or(in_kernel.then_some(KERNEL));
            let mut times = (0..count).map(|number| inside.start + length_ns / count * number);
            times.try_for_each(|time_ns| this.packets.callstack(thread, time_ns, in_kernel, stack))
        })
    }

    /// A gap of less than `period_ns` between rows of one state is the sampler's jitter, and is closed.
    fn states(&mut self, rows: &str, period_ns: i64) -> Result<()> {
        let sql = format!(
            "select host, pid, tid, time_ns, weight_ns, state, iif(state = 'blocked', stack, null) {rows}
            order by 1, 2, 3, 4, 5"
        );
        let mut open: Option<Stretch> = None;
        self.each(&sql, |this, [host, pid, tid, time, weight, state, stack]| {
            let (Some(thread), Some(start_ns), Some(weight_ns), Some(state)) = (
                this.tracks.process(host.text(), pid.integer()).zip(tid.integer()),
                time.integer(),
                weight.integer(),
                State::of_thread(state.text(), None),
            ) else {
                return Ok(());
            };
            let (end_ns, longest) =
                (start_ns.saturating_add(weight_ns), || (weight_ns, stack.text().map(String::from)));
            if let Some(last) = open.as_mut().filter(|last| last.thread == thread) {
                if last.state == state && start_ns.saturating_sub(last.end_ns) < period_ns {
                    last.end_ns = end_ns;
                    if weight_ns > last.longest.0 {
                        last.longest = longest();
                    }
                    return Ok(());
                }
                last.end_ns = last.end_ns.min(start_ns);
            }
            this.stretch(open.replace(Stretch { thread, state, start_ns, end_ns, longest: longest() }))
        })?;
        self.stretch(open)
    }

    fn stretch(&mut self, stretch: Option<Stretch>) -> Result<()> {
        let Some(stretch) = stretch.filter(|stretch| stretch.end_ns > stretch.start_ns) else {
            return Ok(());
        };
        let slice = Slice {
            start_ns: stretch.start_ns,
            dur_ns: stretch.end_ns.saturating_sub(stretch.start_ns),
            category: "state",
            name: stretch.state.name(),
            flow: None,
            arguments: &[("stack", stretch.longest.1.as_deref().map_or(Value::Null, Value::Text))],
        };
        let place = Place::UnderThread(stretch.thread.0, stretch.thread.1, "state");
        self.tracks.lanes(&mut self.packets, place)?.write(&mut self.packets, &slice, Placing::Flat)
    }
}
