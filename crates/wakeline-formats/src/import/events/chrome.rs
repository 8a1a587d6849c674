//! Events that mean only what Chrome's format says: ranges, marks, counters and names.

use super::event::{Event, object, quoted};
use super::frames::Fault;
use super::rows::{Place, Rows};
use crate::import::Result;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::path::Path;

const SOURCE: &str = "chrome";
/// How many processes' ranges of one id are told apart.
const MOST_SHARERS: usize = 1024;
const MOST_OPEN_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Chrome {
    open: HashMap<Key, Vec<Open>>,
    open_bytes: usize,
    /// By their phase.
    skipped: BTreeMap<char, i64>,
}

/// What an end has in common with its beginning.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Thread(Option<i64>, Option<i64>),
    /// With the process, if the id means nothing outside it.
    Operation(Option<i64>, String),
}

struct Open {
    place: Place,
    name: String,
    args: Option<String>,
}

impl Open {
    fn bytes(&self) -> usize {
        256 + 2 * self.name.len() + self.args.as_ref().map_or(0, String::len)
    }
}

impl Chrome {
    pub fn take(&mut self, event: &Event, rows: &mut Rows) -> std::result::Result<(), Fault> {
        let phase = event.ph.bare().chars().next().unwrap_or(' ');
        // Kineto's arrows from a launch to its work say no more than `correlation` does.
        if event.bind_id.is_some() || (matches!(phase, 's' | 't' | 'f') && event.category() != "ac2g") {
            rows.sink.leave_out("the points of flow arrows");
        }
        match phase {
            'M' => return name(event, rows),
            's' | 't' | 'f' => return Ok(()),
            'X' | 'i' | 'I' | 'R' | 'n' | 'C' | 'B' | 'E' | 'b' | 'e' | 'S' | 'F' => {}
            _ => {
                self.skip(phase);
                return Ok(());
            }
        }
        let place = rows.place(event)?;
        let key = || match phase {
            'B' | 'E' => Key::Thread(place.image.origin.process, place.span.tid),
            _ => {
                let id = event.id.or(event.id2).map_or("", |id| id.bare());
                let is_local = event.id.is_none() && id.contains("\"local\"");
                Key::Operation(
                    place.image.origin.process.filter(|_| is_local),
                    [event.category(), event.name(), id].join("\n"),
                )
            }
        };
        match phase {
            'C' => counters(event, event.id.map(|id| id.text()).as_deref(), &place, rows)?,
            'B' | 'b' | 'S' => {
                let (key, name, args) = (key(), event.name().into(), args_with_category(event));
                let open = Open { place, name, args };
                self.open_bytes += open.bytes();
                if self.open_bytes > MOST_OPEN_BYTES {
                    return Err(Fault::Cause(format!(
                        "over {} MiB of ranges have begun and not ended",
                        MOST_OPEN_BYTES >> 20
                    )));
                }
                self.open.entry(key).or_default().push(open);
            }
            'E' | 'e' | 'F' => self.end(key(), event, &place, rows)?,
            _ => rows.region(&place, [SOURCE, event.name()], None, args_with_category(event).as_deref())?,
        }
        Ok(())
    }

    fn skip(&mut self, phase: char) {
        *self.skipped.entry(if phase.is_ascii_graphic() { phase } else { '?' }).or_default() += 1;
    }

    fn end(&mut self, key: Key, event: &Event, end: &Place, rows: &mut Rows) -> Result<()> {
        let Some(stack) = self.open.get_mut(&key) else {
            self.skip('E');
            return Ok(());
        };
        // An id should be unique in the job, yet most writers count them in each process.
        let is_own = |open: &Open| open.place.image.origin.process == end.image.origin.process;
        let back = stack.iter().rev().take(MOST_SHARERS).position(is_own).unwrap_or(0);
        let mut open = stack.remove(stack.len() - 1 - back);
        let depth = stack.len();
        if depth == 0 {
            self.open.remove(&key);
        }
        self.open_bytes -= open.bytes();
        open.place.span.dur_ns = (end.span.start_ns - open.place.span.start_ns).max(0);
        let args = match (open.args, object(event.args.pairs())) {
            (Some(first), Some(last)) => Some(format!("{},{}", &first[..first.len() - 1], &last[1..])),
            (first, last) => first.or(last),
        };
        let depth = matches!(key, Key::Thread(..)).then_some(depth as i64);
        rows.region(&open.place, [SOURCE, &open.name], depth, args.as_deref())
    }

    pub fn finish(self, path: &Path, rows: &mut Rows) -> Result<()> {
        let mut unended: Vec<_> = self.open.into_values().flatten().collect();
        unended.sort_by_key(|open| open.place.span.start_ns);
        for Open { mut place, name, args } in unended {
            (place.span.dur_ns, place.span.finished) =
                (rows.latest_ns.max(place.span.start_ns) - place.span.start_ns, false);
            rows.region(&place, [SOURCE, &name], None, args.as_deref())?;
        }
        for (phase, count) in self.skipped {
            let what = match phase {
                'E' => "ends of ranges that have no beginning".into(),
                _ => format!("events of the phase {phase}, for which there is no table"),
            };
            rows.sink.diagnose(
                "warning",
                "import_skipped",
                Some(count),
                format!("{}: left out {count} {what}.", path.display()),
            );
        }
        Ok(())
    }
}

fn args_with_category(event: &Event) -> Option<String> {
    let category =
        event.cat.as_ref().filter(|_| event.args.get("cat").is_none()).map(|_| quoted(event.category()));
    object(category.as_deref().map(|category| ("cat", category)).into_iter().chain(event.args.pairs()))
}

/// Each number among the arguments is a series of its own.
pub fn counters(event: &Event, id: Option<&str>, place: &Place, rows: &mut Rows) -> Result<()> {
    for (key, value) in event.args.0.iter().filter(|(key, _)| key.0 != "hhash") {
        let Some(value) = value.real() else { continue };
        match &*key.0 {
            key if key == "value" || key == event.name() => rows.level(place, event.name(), id, value)?,
            key => rows.level(place, &format!("{}.{key}", event.name()), id, value)?,
        }
    }
    Ok(())
}

fn name(event: &Event, rows: &mut Rows) -> std::result::Result<(), Fault> {
    let Some(name) = event.args.get("name") else { return Ok(()) };
    let (pid, tid) = (rows.id(event.pid)?, rows.id(event.tid)?);
    let image = rows.image_of(pid);
    match event.name() {
        "process_name" => rows.sink.facts(&image).command = name.text().as_ref().into(),
        "thread_name" => rows.sink.name_thread(&image, tid, name.text().trim_end()),
        _ => {}
    }
    Ok(())
}
