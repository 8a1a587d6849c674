//! An OTF2 archive, written by the OTF2 library. Locations are written one thread or stream after
//! another, so few writers are open at once.

#[allow(unsafe_code)]
mod abi;
#[allow(unsafe_code)]
mod archive;
mod metrics;
mod mpi;
mod system;

use crate::images::Images;
use crate::lanes::{Nesting, Track};
use crate::output::{entries, write_folder};
use crate::spans::{self, Grouping, Span};
use crate::{Result, Window};
use abi::{Api, LocationType, Paradigm, Role};
use archive::{Archive, Event, Location};
use foldhash::HashMap;
use mpi::Mpi;
use std::path::Path;
use system::{Process, System};
use wakeline_trace::read::Value;
use wakeline_trace::sql::Database;
use wakeline_trace::{Table, Trace};

/// The columns that an `Enter` has as attributes.
const ATTRIBUTES: [&str; 7] = ["path", "file_offset", "bytes", "errno", "object", "correlation", "site"];

/// Fails as [`export`] would for want of the library.
pub fn check_library() -> Result<()> {
    Api::load().map(drop)
}

/// `path` is the folder that gets `traces.otf2`. Gives the number of spans and readings written.
pub fn export(trace: &Trace, window: Window, path: &Path, replace: bool) -> Result<u64> {
    let api = Api::load()?;
    let database = &Database::new(trace)?;
    write_folder(path, replace, is_part_of_archive, |folder| {
        let mut archive = Archive::create(api, folder, c"traces")?;
        let system = System::new(&mut archive, Images::read(database)?)?;
        let (mpi, ranks, current, nestings, lanes) = Default::default();
        let mut writer = Writer { archive, system, mpi, ranks, current, nestings, lanes };
        let mut events = metrics::write(database, window, &mut writer.archive, &mut writer.system)?;
        spans::for_each(database, window, Grouping::Track, |span| {
            events += 1;
            writer.span(span)
        })?;
        writer.finish()?;
        Ok(events)
    })
}

fn is_part_of_archive(path: &Path) -> bool {
    let is_of_location =
        |file: &Path| file.extension().is_some_and(|ending| ending == "evt" || ending == "def");
    match path.file_name().and_then(|name| name.to_str()) {
        Some("traces.otf2" | "traces.def") => path.is_file(),
        Some("traces") => entries(path).is_ok_and(|files| files.iter().all(|file| is_of_location(file))),
        _ => false,
    }
}

struct Writer {
    archive: Archive,
    system: System,
    mpi: Mpi,
    /// The location of the first thread of each rank that called MPI.
    ranks: HashMap<u32, u64>,
    /// The thread or stream whose spans are coming, and its lanes.
    current: Option<(Process, Track)>,
    nestings: HashMap<Track, Nesting>,
    lanes: HashMap<(Track, usize), Lane>,
}

struct Lane {
    location: Location,
    /// The regions that have been entered, outermost first.
    open: Vec<Open>,
}

struct Open {
    region: u32,
    end_ns: i64,
    last_record: Option<Event>,
}

impl Lane {
    fn leave_until(&mut self, archive: &mut Archive, time_ns: i64) -> Result<()> {
        while let Some(Open { region, end_ns, last_record }) = self.open.pop_if(|open| open.end_ns <= time_ns)
        {
            for event in last_record.into_iter().chain([Event::Leave(region)]) {
                archive.write(&self.location, end_ns, event)?;
            }
        }
        Ok(())
    }
}

impl Writer {
    fn span(&mut self, span: &Span) -> Result<()> {
        let process = self.system.process(&mut self.archive, span.origin)?;
        let (track, placing) = span.track();
        let owner = Some((process, track.tid().map_or(track, Track::Thread)));
        if std::mem::replace(&mut self.current, owner) != owner {
            self.close_lanes()?;
        }
        let number = self.nestings.entry(track).or_default().place(span.start_ns, span.end_ns(), placing);
        if !self.lanes.contains_key(&(track, number)) {
            let location = self.open_location(process, track, number)?;
            self.lanes.insert((track, number), Lane { location, open: Vec::new() });
        }
        let (archive, lane) =
            (&mut self.archive, self.lanes.get_mut(&(track, number)).expect("inserted above"));
        lane.leave_until(archive, span.start_ns)?;

        let is_mpi = span.table == Table::Calls && span.category() == "mpi";
        if let Some(rank) = mpi::rank(span.rank).filter(|_| is_mpi) {
            self.ranks.entry(rank).or_insert(lane.location.number);
        }
        let records = (is_mpi && span.finished).then(|| self.mpi.records(span));
        let (first_record, last_record) = records.flatten().unwrap_or_default();
        let region = archive.region(span.label(), span.category(), role(span), paradigm(span))?;
        attributes(archive, span)?;
        for event in [Event::Enter(region)].into_iter().chain(first_record) {
            archive.write(&lane.location, span.start_ns, event)?;
        }
        lane.open.push(Open { region, end_ns: span.end_ns(), last_record });
        Ok(())
    }

    fn open_location(&mut self, process: Process, track: Track, lane: usize) -> Result<Location> {
        let (kind, group) = match track {
            Track::Stream { device, .. } => {
                (LocationType::Stream, self.system.device_group(&mut self.archive, process, device)?)
            }
            _ => (LocationType::Thread, self.system.group(&mut self.archive, process)?),
        };
        let name = match track.tid().and_then(|tid| self.system.thread_name(process, tid)) {
            Some(thread) => format!("{thread}: {}", track.lane_name(lane)),
            None => track.lane_name(lane),
        };
        self.archive.open_location(&name, kind, group)
    }

    fn close_lanes(&mut self) -> Result<()> {
        self.nestings.clear();
        let mut lanes: Vec<_> = std::mem::take(&mut self.lanes).into_values().collect();
        lanes.sort_by_key(|lane| lane.location.number);
        for mut lane in lanes {
            lane.leave_until(&mut self.archive, i64::MAX)?;
            self.archive.close_location(lane.location)?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        self.close_lanes()?;
        let world = (0..self.mpi.world_size()).map(|rank| match self.ranks.get(&rank) {
            Some(&location) => Ok(location),
            None => self.empty_location(&format!("rank {rank} (no MPI calls in the trace)")),
        });
        let world = world.collect::<Result<Vec<_>>>()?;
        self.mpi.define(&mut self.archive, &world)?;
        // An archive without a location cannot be opened.
        if !self.archive.has_locations() {
            self.empty_location("no events")?;
        }
        self.archive.finish()
    }

    fn empty_location(&mut self, name: &str) -> Result<u64> {
        let group = self.system.absent_group(&mut self.archive, name)?;
        let location = self.archive.open_location(name, LocationType::Thread, group)?;
        let number = location.number;
        self.archive.close_location(location)?;
        Ok(number)
    }
}

fn attributes(archive: &mut Archive, span: &Span) -> Result<()> {
    for (name, value) in span.details().filter(|(name, _)| ATTRIBUTES.contains(name)) {
        match value {
            Value::Integer(0) if name == "errno" => {}
            Value::Integer(value) => archive.integer_attribute(name, value)?,
            Value::Text(value) => archive.text_attribute(name, value)?,
            _ => {}
        }
    }
    let unusual = [("count", span.count), ("finished", span.finished.into())];
    unusual
        .into_iter()
        .filter(|&(_, value)| value != 1)
        .try_for_each(|(name, value)| archive.integer_attribute(name, value))
}

fn paradigm(span: &Span) -> Paradigm {
    match (span.table, span.category()) {
        (_, "mpi" | "mpiio") => Paradigm::Mpi,
        (_, "openmp") => Paradigm::OpenMp,
        (_, "pthread") => Paradigm::Pthread,
        (_, "cuda") => Paradigm::Cuda,
        (_, "hip" | "hsa") => Paradigm::Hip,
        (_, "kokkos") => Paradigm::Kokkos,
        (_, "function") => Paradigm::Compiler,
        (Table::Regions, _) => Paradigm::User,
        _ => Paradigm::None,
    }
}

fn role(span: &Span) -> Role {
    match (span.table, span.category(), span.text("op")) {
        (Table::Regions, "function", _) | (Table::Gpu, "kernel", _) => Role::Function,
        (Table::Regions, ..) => Role::Code,
        (Table::Gpu, ..) => Role::DataTransfer,
        (Table::Io, _, Some("read" | "write" | "sync")) => Role::FileIo,
        (Table::Io, ..) => Role::FileIoMetadata,
        (_, "mpi", Some("send" | "receive"))
            if span.integer("tag").is_none() && span.integer("bytes").is_some() =>
        {
            Role::Rma
        }
        (_, "mpi", Some("send" | "receive")) => Role::PointToPoint,
        (_, "mpi", Some("collective")) => {
            mpi::collective(span.label()).map_or(Role::OtherCollective, |(_, role)| role)
        }
        _ => Role::Wrapper,
    }
}
