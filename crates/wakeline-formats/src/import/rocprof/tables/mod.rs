//! rocprofv3's CSV files. Those of a folder are read together, since their rows refer to each other.

mod agents;
mod columns;
mod header;
mod number;
mod owners;
mod row;
mod table;

use super::recorder::{Guesses, Recorder};
use crate::import::sink::{Image, UNKNOWN_HOST};
use crate::import::{Error, Result, Sink};
use agents::Agents;
use columns::{Column, Kind};
use owners::{Clues, Owners};
use row::{Fault, Row, USE_THE_ORIGINAL};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use table::{Ending, Table};

/// A spreadsheet keeps 15 digits of a number.
const LEAST_ROUNDED_NS: i64 = 1_000_000_000_000_000;
/// So many times do not all end in 0 by chance.
const TELLING_TIMES: u64 = 6;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct File<'a> {
    kind: Kind,
    /// Read after HIP's, which decide what they mean.
    has_hsa_calls: bool,
    path: &'a Path,
    decimal_mark: Option<char>,
}

#[derive(Default)]
struct Folder<'a> {
    files: Vec<File<'a>>,
    owners: Owners,
    agents: Agents,
    /// By pid, and its repeat.
    images: BTreeMap<(i64, u32), Rc<Image>>,
}

/// The files that each note is about.
#[derive(Default)]
struct Notes<'a> {
    summaries: Vec<&'a Path>,
    ownerless: Vec<&'a Path>,
    rounded: Vec<&'a Path>,
    doubtful: Vec<&'a Path>,
}

pub fn import_csv(paths: &[&Path], sink: &mut Sink) -> Result<()> {
    let mut folders = BTreeMap::<PathBuf, Vec<&Path>>::new();
    for &path in paths {
        let unreadable = |error| Error::unreadable(path, None, error);
        let absolute = std::path::absolute(path).map_err(unreadable)?;
        let folder = absolute.parent().unwrap_or(&absolute).canonicalize().map_err(unreadable)?;
        folders.entry(folder).or_default().push(path);
    }
    let (mut notes, mut guesses) = (Notes::default(), Guesses::default());
    for (place, paths) in &folders {
        // By default rocprofv3 writes HOST/PID_TABLE.csv.
        let is_host =
            folders.len() > 1 || paths.iter().any(|path| owners::pid_in(owners::prefix(path)).is_some());
        let host =
            place.file_name().filter(|_| is_host).map_or(UNKNOWN_HOST.into(), |name| name.to_string_lossy());
        let mut folder = Folder::default();
        for path in paths {
            match Table::open(path)? {
                Some(table) if table.header.kind == Kind::Stats => notes.summaries.push(path),
                Some(table) => folder.survey(path, table)?,
                None => sink.note_cut(path),
            }
        }
        folder.import(&host, Recorder::new(sink, &mut guesses)?, &mut notes)?;
    }
    if let ([first, ..], 0) = (&notes.summaries[..], sink.events()) {
        let hint = "give the run's *_trace.csv files too";
        return Err(Error::new(first, None, "it has totals, and no events", hint));
    }
    notes.report(sink);
    guesses.report(sink);
    Ok(())
}

fn clues<'a>(row: &Row<'a>, prefix: Option<&'a str>) -> std::result::Result<Clues<'a>, Fault> {
    Ok(Clues { guid: row.guid(), tid: row.integer(Column::Thread)?.filter(|&tid| tid != 0), prefix })
}

impl<'a> Folder<'a> {
    /// Reads ahead for what other rows will need.
    fn survey(&mut self, path: &'a Path, table: Table) -> Result<()> {
        let (kind, prefix) = (table.header.kind, owners::prefix(path));
        let mut file = File { kind, has_hsa_calls: false, path, decimal_mark: table.decimal_mark };
        table.each_row(|row| {
            file.has_hsa_calls = row.word(Column::Domain).starts_with("HSA");
            if kind == Kind::Agents {
                let is_gpu = row.word(Column::AgentType).eq_ignore_ascii_case("GPU");
                self.agents.add(row.needed(Column::LogicalNode)?, row.needed(Column::Node)?, is_gpu);
            } else if kind == Kind::Counters {
                file.decimal_mark =
                    number::decimal_mark(row.word(Column::CounterValue)).or(file.decimal_mark);
                if let Some(pid) = row.integer(Column::Process)? {
                    self.owners.learn(&clues(row, prefix)?, pid);
                }
            }
            Ok(matches!(kind, Kind::Agents | Kind::Counters))
        })?;
        self.files.push(file);
        Ok(())
    }

    fn import(mut self, host: &str, mut recorder: Recorder, notes: &mut Notes<'a>) -> Result<()> {
        let mut files = std::mem::take(&mut self.files);
        files.sort();
        let (on_host, on_devices) = files.split_at(files.partition_point(|file| file.kind <= Kind::Calls));
        on_host.iter().try_for_each(|file| self.read(file, host, &mut recorder, notes))?;
        recorder.end_host_events()?;
        on_devices.iter().try_for_each(|file| self.read(file, host, &mut recorder, notes))?;
        recorder.finish()
    }

    fn read(
        &mut self,
        file: &File<'a>,
        host: &str,
        recorder: &mut Recorder,
        notes: &mut Notes<'a>,
    ) -> Result<()> {
        let (path, prefix) = (file.path, owners::prefix(file.path));
        let Some(mut table) = Table::open(path)? else { return Ok(()) };
        table.decimal_mark = file.decimal_mark;
        let repeat = owners::pid_in(prefix).map_or(1, |(_, repeat)| repeat);
        let (mut first_tid, mut is_ownerless) = (None, false);
        let mut round_times = (!table.header.is_quoted).then_some(0);
        let ending = table.each_row(|row| {
            let Some(event) = row.event(&self.agents)? else { return Ok(false) };
            let clues = clues(row, prefix)?;
            first_tid = first_tid.or(clues.tid);
            let stated = row.integer(Column::Process)?.inspect(|&pid| self.owners.learn(&clues, pid));
            let pid = stated.or_else(|| self.owners.find(&clues)).unwrap_or_else(|| {
                is_ownerless = true;
                self.owners.guess(&clues, first_tid)
            });
            for time in [event.during.start, event.during.end] {
                round_times =
                    round_times.filter(|_| time >= LEAST_ROUNDED_NS && time % 10 == 0).map(|count| count + 1);
            }
            let image = self
                .images
                .entry((pid, repeat))
                .or_insert_with(|| recorder.sink.new_image(host, Some(pid), None));
            recorder.add(image, event)?;
            Ok(true)
        })?;
        notes.ownerless.extend(is_ownerless.then_some(path));
        notes.rounded.extend((round_times >= Some(TELLING_TIMES)).then_some(path));
        match ending {
            Ending::Whole => {}
            Ending::Cut => recorder.sink.note_cut(path),
            Ending::Doubtful => notes.doubtful.push(path),
        }
        Ok(())
    }
}

impl Notes<'_> {
    fn report(self, sink: &mut Sink) {
        let rounded = format!(
            "every time ends in 0, as when a spreadsheet has kept only 15 digits. If so, {USE_THE_ORIGINAL}."
        );
        for (severity, code, paths, text) in [
            (
                "info",
                "import_left_out",
                self.summaries,
                "left out, since totals are no events. `wakeline report` works them out anew.",
            ),
            (
                "info",
                "import_pid_guessed",
                self.ownerless,
                "no process is named, so `pid` is the first thread's id, or 0. Import the run's API trace with it.",
            ),
            ("warning", "import_rounded", self.rounded, &rounded),
            (
                "info",
                "import_unended",
                self.doubtful,
                "the last line has no end. It is imported; check its last number if the job was killed.",
            ),
        ] {
            let files = match paths[..] {
                [] => continue,
                [only] => only.display().to_string(),
                [first, ..] => format!("{} and {} more", first.display(), paths.len() - 1),
            };
            sink.diagnose(severity, code, Some(paths.len() as i64), format!("{files}: {text}"));
        }
    }
}
