//! One run's time by name: in all, and step by step.

use super::Run;
use super::pace::Slots;
use super::patterns::{symbol, without_inode, without_numbers};
use super::series::Series;
use crate::groups::is_mark;
use crate::mpiio::MpiIo;
use foldhash::HashMap;
use wakeline_trace::read::Rows;
use wakeline_trace::stack::{State, UNKNOWN};
use wakeline_trace::{Result, Table, file_name};

/// Past this many names, new ones lose their numbers; and past twice as many, they are all [`OTHERS`].
const HELD: usize = 50_000;
const OTHERS: &str = "(all others)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Region,
    /// Time on a CPU, by the program's own function.
    Function,
    /// Blocked time, likewise.
    Wait,
    Kernel,
    File,
}

impl Subject {
    pub const ALL: [Self; 5] = [Self::Region, Self::Function, Self::Wait, Self::Kernel, Self::File];

    pub fn is_sampled(self) -> bool {
        matches!(self, Self::Function | Self::Wait)
    }

    /// Given which of the two runs have samples.
    pub fn is_compared(self, is_sampled: [bool; 2]) -> bool {
        !self.is_sampled() || is_sampled == [true; 2]
    }

    /// Those that a name is made from.
    fn columns(self) -> &'static [&'static str] {
        match self {
            Self::Region | Self::Kernel => &["name"],
            Self::Function | Self::Wait => &["site", "site_file", "function", "state"],
            Self::File => &["path"],
        }
    }

    /// `None` for a row of another subject.
    fn name(self, rows: &Rows, row: usize) -> Option<String> {
        let text = |column| rows.texts(column).get(row);
        Some(match self {
            Self::Region => text("name").unwrap_or(UNKNOWN).into(),
            Self::Kernel => symbol(text("name").unwrap_or(UNKNOWN)),
            Self::File => without_inode(text("path").unwrap_or(UNKNOWN)),
            Self::Function | Self::Wait => {
                let is_ours = |state: &State| {
                    if self == Self::Wait { *state == State::Blocked } else { state.is_on_cpu() }
                };
                let state = State::of_thread(text("state"), None).filter(is_ours)?;
                let name = symbol(text("site").or(text("function")).unwrap_or(state.missing_stack()));
                // Python has many a `forward` and `<module>`.
                match text("site_file").filter(|file| file.ends_with(".py")) {
                    Some(file) => format!("{name} ({})", file_name(file)),
                    None => name,
                }
            }
        })
    }
}

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub time_ns: i64,
    pub count: i64,
    pub bytes: i64,
}

impl Amount {
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            time_ns: self.time_ns.saturating_add(other.time_ns),
            count: self.count.saturating_add(other.count),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

pub(super) struct Sums {
    subject: Subject,
    pub entries: Vec<(String, Amount)>,
    places: HashMap<String, usize>,
}

impl Sums {
    pub fn of(run: &Run, subject: Subject) -> Result<Self> {
        let (mut names, mut places, mut amounts) = (Vec::new(), HashMap::default(), Vec::<Amount>::new());
        let place_of = |mut name: String| {
            if names.len() >= HELD && !places.contains_key(&name) {
                name = without_numbers(&name);
            }
            if names.len() >= 2 * HELD && !places.contains_key(&name) {
                name = OTHERS.into();
            }
            Some(*places.entry(name).or_insert_with_key(|name| {
                names.push(name.clone());
                names.len() - 1
            }))
        };
        visit(run, subject, false, place_of, |place, _, amount| {
            amounts.resize(amounts.len().max(place + 1), Amount::default());
            amounts[place] = amounts[place].plus(amount);
        })?;
        Ok(Self { subject, entries: names.into_iter().zip(amounts).collect(), places })
    }

    pub fn place(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    /// One for each of `groups`, which are lists of places.
    pub fn by_step(&self, run: &Run, slots: &Slots, groups: &[&[usize]]) -> Result<Vec<Series>> {
        let mut group_of = vec![None; self.entries.len()];
        for (group, places) in groups.iter().enumerate() {
            places.iter().for_each(|&place| group_of[place] = Some(group));
        }
        let find = |name: String| {
            group_of
                [self.place(&name).or_else(|| self.place(&without_numbers(&name))).or(self.place(OTHERS))?]
        };
        let mut sums = vec![slots.zeros(); groups.len()];
        visit(run, self.subject, true, find, |group, start, amount| {
            if let Some(start) = start {
                slots.share_out(start, start.saturating_add(amount.time_ns), &mut sums[group]);
            }
        })?;
        Ok(sums.iter().map(|sums| slots.series(sums)).collect())
    }
}

/// Gives `add` the start and amount of each row, under the number that `number_of` has for its name.
fn visit(
    run: &Run,
    subject: Subject,
    wants_starts: bool,
    mut number_of: impl FnMut(String) -> Option<usize>,
    mut add: impl FnMut(usize, Option<i64>, Amount),
) -> Result<()> {
    let (table, [start, length], further): (_, _, &[&str]) = match subject {
        Subject::Region => (Table::Regions, ["start_ns", "dur_ns"], &["count", "depth"]),
        Subject::Function | Subject::Wait => (Table::Samples, ["time_ns", "weight_ns"], &["device"]),
        Subject::Kernel => (Table::Gpu, ["start_ns", "dur_ns"], &["count", "bytes"]),
        Subject::File => (Table::Io, ["start_ns", "dur_ns"], &["count", "bytes"]),
    };
    let columns = [subject.columns(), further, &[length, start][..1 + usize::from(wants_starts)]].concat();
    let scan: Box<dyn Iterator<Item = Result<Rows>>> = match subject {
        Subject::File => {
            Box::new(MpiIo::of(&run.trace, &run.summary.overview.ranks)?.scan(&run.trace, &columns))
        }
        _ => Box::new(run.trace.scan(table, &columns)),
    };
    for rows in scan {
        let rows = rows?;
        let [start, length, count, bytes, device] =
            [start, length, "count", "bytes", "device"].map(|name| rows.integers(name));
        let texts: Vec<_> = subject.columns().iter().map(|column| rows.texts(column)).collect();
        let (mut numbers, is_mark) = (HashMap::default(), is_mark(&rows));
        for row in rows.indices() {
            if device.get(row).is_some() || subject == Subject::Region && is_mark(row) {
                continue;
            }
            let key: [i64; 4] = std::array::from_fn(|at| texts.get(at).map_or(0, |texts| texts.key(row)));
            let number = numbers.entry(key).or_insert_with(|| number_of(subject.name(&rows, row)?));
            let Some(number) = *number else { continue };
            let amount = Amount {
                time_ns: length.get(row).unwrap_or(0).max(0),
                count: count.get(row).unwrap_or(1),
                bytes: bytes.get(row).unwrap_or(0),
            };
            add(number, start.get(row), amount);
        }
    }
    Ok(())
}
