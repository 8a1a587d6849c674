//! The tables of the text report that say where threads ran and waited.

use crate::grid::grid;
use crate::names;
use crate::text::{Column, INEXACT, NAME_WIDTH, ROWS, bar, inexact_note, ranking, site};
use crate::units::{count, percent, share, time};
use std::cmp::Reverse;
use wakeline_analysis::{Function, Locks, States, Summary, Trigger};
use wakeline_trace::stack::State;

const HOLDERS: usize = 3;
/// Less time than this is a handful of samples, whose shares are noise.
pub const LEAST_SAMPLED_NS: i64 = 100_000_000;

pub fn states(states: &States) -> Option<String> {
    let all_ns = states.all_ns()?;
    let rows = State::ALL.map(|state| {
        let meaning = match state {
            State::Running => "running",
            State::Kernel => "in the kernel",
            State::Runnable => "runnable, waiting for a CPU",
            State::Blocked => "blocked",
        };
        let share = share(states.time_ns(state), all_ns);
        vec![time(states.time_ns(state)), format!("{:8}", bar(share)), percent(share), meaning.into()]
    });
    Some(grid(&["time", "", "share", "threads were"], rows.into(), |column| column % 2 == 0))
}

/// The functions with the most CPU time of their own.
pub fn hot_functions(summary: &Summary) -> Option<String> {
    let functions = &summary.overview.profile.functions;
    let hot = functions.top.iter().take_while(|(_, own)| own.time_ns > 0).count();
    let mut rows: Vec<_> = (0..hot.min(ROWS)).map(|place| function_row(summary, place, false)).collect();
    if hot > ROWS {
        let rest_ns = functions.rest(ROWS).time_ns;
        let share = percent(share(rest_ns, functions.all.time_ns));
        rows.push(vec![time(rest_ns), "".into(), share, "".into(), "(all others)".into()]);
    }
    Some(function_grid(["self", "total", "function on CPU"], rows)? + inexact_note(functions))
}

/// The functions in which the counter of `--sample-on` rose most.
pub fn sampled_on(trigger: &Trigger) -> Option<String> {
    trigger.functions.first()?;
    let shown = trigger.functions.iter().take(ROWS);
    let rest = shown.clone().fold(trigger.events, |rest, (_, events)| rest.saturating_sub(*events));
    let lines = shown.map(|(key, events)| (function(key), *events));
    let rows = lines.chain((rest > 0).then(|| ("(all others)".into(), rest))).map(|(name, events)| {
        let share = share(events, trigger.events);
        vec![count(events), format!("{:8}", bar(share)), percent(share), name]
    });
    let title = format!("function by {}", names::name(&trigger.counter, 40));
    let table = grid(&["events", "", "share", &title], rows.collect(), |column| column % 2 == 0);
    Some(table + if trigger.exact { "" } else { INEXACT })
}

/// The program's functions that spent the most CPU time in others.
pub fn callers(summary: &Summary) -> Option<String> {
    let (functions, totals) = (&summary.overview.profile.functions.top, &summary.stacks.function_total_ns);
    let is_caller =
        |&place: &usize| totals[place] > functions[place].1.time_ns && !functions[place].0.is_runtime();
    let mut places: Vec<_> = (0..functions.len()).filter(is_caller).collect();
    places.sort_by_key(|&place| Reverse(totals[place]));
    let rows = places.into_iter().take(ROWS).map(|place| function_row(summary, place, true));
    function_grid(["total", "self", "caller on CPU"], rows.collect())
}

fn function_row(summary: &Summary, place: usize, total_first: bool) -> Vec<String> {
    let functions = &summary.overview.profile.functions;
    let ((key, own), total_ns) = (&functions.top[place], summary.stacks.function_total_ns[place]);
    let (first, second) = if total_first { (total_ns, own.time_ns) } else { (own.time_ns, total_ns) };
    let share = share(first, functions.all.time_ns);
    let second = if second == 0 { "-".into() } else { time(second) };
    vec![time(first), format!("{:8}", bar(share)), percent(share), second, function(key)]
}

fn function_grid([first, second, title]: [&str; 3], rows: Vec<Vec<String>>) -> Option<String> {
    (!rows.is_empty())
        .then(|| grid(&[first, "", "share", second, title], rows, |column| column != 1 && column != 4))
}

fn function(function: &Function) -> String {
    names::located(&Some(function.name.clone()), NAME_WIDTH, &function.file, None)
}

pub fn blocked(summary: &Summary) -> Option<String> {
    let blocked = &summary.stacks.blocked;
    let part: Column = ("share", &|totals, _| percent(share(totals.time_ns, blocked.all.time_ns)));
    ranking("blocked in", blocked, &[part], |blocker| match blocker.call {
        Some(_) => format!("{} → {}", site(&blocker.site), names::name(&blocker.call, 40)),
        None => site(&blocker.site),
    })
}

pub fn locks(Locks { waits, holders }: &Locks) -> Option<String> {
    let longest_ns = waits.top.first()?.1.time_ns;
    let mut rows = Vec::new();
    for ((lock, waited), holders) in waits.top.iter().zip(holders).take(ROWS) {
        let (bar, name) = (bar(share(waited.time_ns, longest_ns)), names::path(&lock.object, NAME_WIDTH));
        rows.push(vec![time(waited.time_ns), bar, count(waited.count), "".into(), name]);
        rows.extend(holders.iter().take(HOLDERS).map(|(holder, held)| {
            vec!["".into(), "".into(), "".into(), time(held.time_ns), format!("  by {}", site(holder))]
        }));
    }
    if waits.top.len() > ROWS {
        let rest = waits.rest(ROWS);
        rows.push(vec![time(rest.time_ns), "".into(), count(rest.count), "".into(), "(all others)".into()]);
    }
    let header = ["waited", "", "waits", "held", "contended lock"];
    Some(grid(&header, rows, |column| column != 1 && column != 4) + inexact_note(waits))
}
