//! The events in one set of rocpd's tables.

use super::database::{Cells, Database, Fault, Outcome};
use super::index::{self, Guid, Index};
use crate::import::Result;
use crate::import::rocprof::event::{Event, Kernel, What, interval};
use crate::import::rocprof::names;
use crate::import::rocprof::recorder::Recorder;
use crate::import::sink::{Image, UNKNOWN_HOST};
use foldhash::HashMap;
use serde::Deserialize;
use std::rc::Rc;
use wakeline_trace::Text;

/// Of a host or a command, which are held until the end.
const LONGEST_FACT: usize = 4096;
const SPAN: &[&str] = &["guid", "pid", "tid", "start", "end", "event_id"];
const GRID: [&str; 3] = ["grid_size_x", "grid_size_y", "grid_size_z"];
const BLOCK: [&str; 3] = ["workgroup_size_x", "workgroup_size_y", "workgroup_size_z"];

/// The launchers' variables that hold a rank.
#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
struct Environment {
    ompi_comm_world_rank: Option<String>,
    pmix_rank: Option<String>,
    pmi_rank: Option<String>,
    rank: Option<String>,
    slurm_procid: Option<String>,
}

/// What our own export adds to a process.
#[derive(Deserialize)]
struct Exported {
    rank: i64,
}

#[derive(Deserialize)]
struct Marker {
    message: String,
}

#[derive(Default)]
struct Details {
    category: String,
    correlation: Option<i64>,
    message: Option<String>,
}

struct Run<'a> {
    database: &'a Database<'a>,
    suffix: &'a str,
    index: &'a Index,
    recorder: Recorder<'a>,
    images: HashMap<(Guid, i64), Rc<Image>>,
}

/// Gives the number of counter values that it had no place for.
pub fn import(database: &Database, suffix: &str, recorder: Recorder) -> Result<i64> {
    let index = &Index::of(database, suffix)?;
    let mut run = Run { database, suffix, index, recorder, images: HashMap::default() };
    let facts = ["id", "nid", "ppid", "command", "environment", "extdata"];
    run.scan("info_process", &[SPAN, &facts], Run::process)?;
    run.scan("info_thread", &[&["guid", "pid", "tid", "name"]], Run::thread)?;
    run.scan("arg", &[&["guid", "event_id", "name", "value"]], Run::argument)?;
    run.scan("pmc_event", &[&["guid", "event_id", "pmc_id", "value"]], Run::reading)?;
    run.scan("region", &[SPAN, &["name_id"]], Run::region)?;
    run.scan("sample", &[&["guid", "track_id", "timestamp", "event_id"]], Run::moment)?;
    run.recorder.end_host_events()?;
    let dispatch = ["agent_id", "kernel_id", "queue_id", "stream_id"];
    let sizes = ["private_segment_size", "group_segment_size"];
    run.scan("kernel_dispatch", &[SPAN, &dispatch, &sizes, &GRID, &BLOCK], Run::kernel)?;
    let copy = ["name_id", "src_agent_id", "dst_agent_id", "size", "stream_id"];
    run.scan("memory_copy", &[SPAN, &copy], Run::copy)?;
    run.scan("memory_allocate", &[SPAN, &["agent_id", "type", "level", "address", "size"]], Run::memory)?;
    let mut left_out = 0;
    // A counter has a row for each of its instances, which rocprofv3's CSV adds up too.
    index.scratch.each(
        "select guid, event, counter, sum(value), count(*) from readings group by 1, 2, 3",
        |(guid, event, counter, value, rows): (i64, Option<i64>, Option<i64>, Option<f64>, i64)| {
            match run.counter(Guid(guid), event, counter, value) {
                Ok(true) => {}
                Ok(false) | Err(Fault::Malformed(_)) => left_out += rows,
                Err(Fault::Elsewhere(error)) => return Err(error),
            }
            Ok(())
        },
    )?;
    run.recorder.finish()?;
    Ok(left_out)
}

fn fact(text: Option<&str>) -> Option<&str> {
    let text = text.filter(|text| !text.is_empty())?;
    Some(text.char_indices().nth(LONGEST_FACT).map_or(text, |(end, _)| &text[..end]))
}

fn three(row: &Cells, columns: [&str; 3]) -> Outcome<[Option<i64>; 3]> {
    Ok([row.integer(columns[0])?, row.integer(columns[1])?, row.integer(columns[2])?])
}

impl Run<'_> {
    fn scan(
        &mut self,
        table: &str,
        columns: &[&[&str]],
        step: fn(&mut Self, Guid, &Cells) -> Outcome<()>,
    ) -> Result<()> {
        let table = format!("rocpd_{table}{}", self.suffix);
        self.database.scan(&table, &columns.concat(), |row| step(self, self.index.guid(row), row))
    }

    fn process(&mut self, guid: Guid, row: &Cells) -> Outcome<()> {
        let node = self.index.find(&index::NODES, guid, row.integer("nid")?)?;
        let host = fact(node.as_ref().and_then(|node| node.text("hostname"))).unwrap_or(UNKNOWN_HOST);
        let rank = row.text("environment").and_then(|json| {
            let Environment { ompi_comm_world_rank, pmix_rank, pmi_rank, rank, slurm_procid } =
                serde_json::from_str(json).ok()?;
            [rank, ompi_comm_world_rank, pmix_rank, pmi_rank, slurm_procid]
                .iter()
                .flatten()
                .find_map(|rank| rank.parse().ok())
        });
        let exported = row.text("extdata").and_then(|json| serde_json::from_str(json).ok());
        let rank = exported.map(|Exported { rank }| rank).or(rank);
        let sink = &mut *self.recorder.sink;
        let image = sink.new_image(host, Some(row.needed("pid")?), rank);
        sink.check_size()?;
        let facts = sink.facts(&image);
        facts.command = fact(row.text("command")).map_or(Text::NULL, Text::from);
        facts.parent_pid = row.integer("ppid")?;
        if let (Some(start @ 1..), Some(end)) = (row.integer("start")?, row.integer("end")?)
            && let Ok(life) = interval(start, end)
        {
            let life = self.recorder.aligned(&image, life);
            self.recorder.sink.saw(&image, None, life)?;
        }
        self.images.insert((guid, row.needed("id")?), image);
        Ok(())
    }

    fn thread(&mut self, guid: Guid, row: &Cells) -> Outcome<()> {
        if let Some(name) = row.text("name").filter(|name| !name.is_empty()) {
            let image = self.image(guid, row)?;
            self.recorder.sink.name_thread(&image, row.needed("tid")?, name);
            self.recorder.sink.check_size()?;
        }
        Ok(())
    }

    fn image(&self, guid: Guid, row: &Cells) -> Outcome<Rc<Image>> {
        let id = row.needed("pid")?;
        let image = self.images.get(&(guid, id)).cloned();
        image.ok_or_else(|| Fault::Malformed(format!("its pid {id} is not in rocpd_info_process")))
    }

    fn tid(&self, guid: Guid, row: &Cells) -> Outcome<Option<i64>> {
        let id = row.integer("tid")?;
        self.index.find(&index::THREADS, guid, id)?.map_or(Ok(id), |thread| thread.integer("tid"))
    }

    fn device(&self, guid: Guid, row: &Cells, column: &str) -> Outcome<Option<i64>> {
        let agent = self.index.find(&index::AGENTS, guid, row.integer(column)?)?;
        agent
            .filter(|agent| agent.text("type") == Some("GPU"))
            .map_or(Ok(None), |gpu| gpu.integer("type_index"))
    }

    fn details(&self, guid: Guid, row: &Cells) -> Outcome<Details> {
        let Some(event) = self.index.follow(&index::EVENTS, guid, row, "event_id")? else {
            return Ok(Details::default());
        };
        // What the CSV files call Correlation_Id is here `stack_id`.
        let correlation =
            event.integer("stack_id")?.filter(|&id| id != 0).or(event.integer("correlation_id")?);
        let json = event.text("extdata").filter(|&json| json != "{}");
        let message = json.and_then(|json| serde_json::from_str(json).ok()).map(|Marker { message }| message);
        Ok(Details { category: self.index.string(guid, &event, "category_id")?, correlation, message })
    }

    /// `row` has the process, the thread and the times.
    fn add(&mut self, guid: Guid, row: &Cells, correlation: Option<i64>, what: What) -> Outcome<()> {
        let during = interval(row.needed("start")?, row.needed("end")?).map_err(Fault::Malformed)?;
        let event = Event { tid: self.tid(guid, row)?, during, correlation, what };
        Ok(self.recorder.add(&self.image(guid, row)?, event)?)
    }

    fn argument(&mut self, guid: Guid, row: &Cells) -> Outcome<()> {
        let is_size = matches!(row.text("name"), Some("size" | "sizeBytes"));
        self.index.add(&index::SIZES, guid, row.integer("event_id")?.filter(|_| is_size), row)
    }

    fn reading(&mut self, guid: Guid, row: &Cells) -> Outcome<()> {
        let values = (guid.0, row.integer("event_id")?, row.integer("pmc_id")?, row.real("value")?);
        self.index.scratch.change("insert into readings values (?, ?, ?, ?)", values)?;
        self.index.add(&index::READ, guid, values.1, row)
    }

    fn is_read(&self, guid: Guid, row: &Cells) -> Outcome<bool> {
        Ok(self.index.find(&index::READ, guid, row.integer("event_id")?)?.is_some())
    }

    fn region(&mut self, guid: Guid, row: &Cells) -> Outcome<()> {
        let Details { category, correlation, message } = self.details(guid, row)?;
        row.needed("name_id")?;
        let name = self.index.string(guid, row, "name_id")?;
        let size = self.index.find(&index::SIZES, guid, row.integer("event_id")?)?;
        let bytes = size.and_then(|size| size.text("value")?.parse().ok());
        let may_nest = name != "roctxProcessRangeA";
        self.add(
            guid,
            row,
            correlation,
            names::on_host(&category, message.unwrap_or(name).into(), may_nest, bytes),
        )
    }

    /// A mark, or the time of some counters' values.
    fn moment(&mut self, guid: Guid, row: &Cells) -> Outcome<()> {
        if self.is_read(guid, row)? {
            return self.index.add(&index::MOMENTS, guid, row.integer("event_id")?, row);
        }
        let Details { category, correlation, message } = self.details(guid, row)?;
        let (track, during) = self.on_track(guid, row)?;
        let name = message.map_or_else(|| self.index.string(guid, &track, "name_id"), Ok)?;
        let what = names::on_host(&category, name.into(), false, None);
        let event = Event { tid: self.tid(guid, &track)?, during, correlation, what };
        Ok(self.recorder.add(&self.image(guid, &track)?, event)?)
    }

    fn on_track(&self, guid: Guid, row: &Cells) -> Outcome<(Rc<Cells<'static>>, std::ops::Range<i64>)> {
        let track = self.index.follow(&index::TRACKS, guid, row, "track_id")?;
        let track = track.ok_or_else(|| Fault::Malformed("it has no track_id".into()))?;
        let time = row.needed("timestamp")?;
        Ok((track, interval(time, time).map_err(Fault::Malformed)?))
    }

    fn kernel(&mut self, guid: Guid, row: &Cells) -> Outcome<()> {
        let symbol = self.index.follow(&index::SYMBOLS, guid, row, "kernel_id")?;
        let symbol = symbol.ok_or_else(|| Fault::Malformed("it has no kernel_id".into()))?;
        let name = symbol.text("display_name").filter(|name| !name.is_empty()).or(symbol.text("kernel_name"));
        let kernel = Kernel {
            name: name.unwrap_or_default().into(),
            // Here a counter's value finds its kernel by their event.
            dispatch: None,
            device: self.device(guid, row, "agent_id")?,
            stream: row.integer("stream_id")?.or(row.integer("queue_id")?),
            threads: three(row, GRID)?,
            block: three(row, BLOCK)?,
            shared_memory: row.integer("group_segment_size")?,
            scratch_memory: row.integer("private_segment_size")?,
            registers: symbol.integer("arch_vgpr_count")?,
        };
        self.add(guid, row, self.details(guid, row)?.correlation, What::Kernel(kernel))?;
        let event = if self.is_read(guid, row)? { row.integer("event_id")? } else { None };
        self.index.add(&index::KERNELS, guid, event, row)
    }

    fn copy(&mut self, guid: Guid, row: &Cells) -> Outcome<()> {
        let what = What::Copy {
            direction: self.index.string(guid, row, "name_id")?.into(),
            from: self.device(guid, row, "src_agent_id")?,
            to: self.device(guid, row, "dst_agent_id")?,
            stream: row.integer("stream_id")?,
            bytes: row.integer("size")?,
        };
        self.add(guid, row, self.details(guid, row)?.correlation, what)
    }

    fn memory(&mut self, guid: Guid, row: &Cells) -> Outcome<()> {
        let operation = match (row.text("level"), row.text("type").unwrap_or_default()) {
            (Some("SCRATCH"), verb) => format!("scratch_{verb}"),
            (Some("VIRTUAL"), "ALLOC") => "vmem_allocate".into(),
            (Some("VIRTUAL"), verb) => format!("vmem_{verb}"),
            (_, "ALLOC") => "allocate".into(),
            (_, verb) => verb.into(),
        };
        let what = What::Memory {
            operation: operation.to_ascii_lowercase().into(),
            device: self.device(guid, row, "agent_id")?,
            // SQLite makes a real number of one past 2^63.
            address: row.integer("address").ok().flatten(),
            bytes: row.integer("size")?,
        };
        self.add(guid, row, self.details(guid, row)?.correlation, what)
    }

    /// Whether it belongs to something.
    fn counter(
        &mut self,
        guid: Guid,
        event: Option<i64>,
        counter: Option<i64>,
        value: Option<f64>,
    ) -> Outcome<bool> {
        let Some(counter) = self.index.find(&index::COUNTERS, guid, counter)? else { return Ok(false) };
        let name = counter.text("name").unwrap_or_default();
        if let Some(row) = self.index.find(&index::KERNELS, guid, event)? {
            let kernel = Kernel { device: self.device(guid, &row, "agent_id")?, ..Kernel::default() };
            let correlation = self.details(guid, &row)?.correlation;
            self.add(guid, &row, correlation, What::Counter { name: name.into(), value, kernel })?;
        } else if let Some(row) = self.index.find(&index::MOMENTS, guid, event)? {
            let (track, during) = self.on_track(guid, &row)?;
            let (image, device) = (self.image(guid, &track)?, self.device(guid, &counter, "agent_id")?);
            let time = self.recorder.aligned(&image, during).start;
            self.recorder.level(&image, device, time, name, value)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}
