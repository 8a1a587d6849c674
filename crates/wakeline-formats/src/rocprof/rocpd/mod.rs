//! rocprofv3's SQLite database.

mod schema;

use super::files::{Files, failed};
use super::record::{Agent, Detail, Kernel, Process, Record};
use super::walk::Writer;
use crate::Result;
use foldhash::HashMap;
use rusqlite::{Connection, ToSql, params};
use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

pub struct RocpdWriter<'a> {
    files: &'a Files,
    is_shared: bool,
    database: Option<Database>,
}

impl<'a> RocpdWriter<'a> {
    pub fn for_each_process(files: &'a Files) -> Self {
        Self { files, is_shared: false, database: None }
    }

    pub(super) fn shared(files: &'a Files, path: &Path) -> Result<Self> {
        let database = Database::create(&files.create(path)?.1).map_err(failed)?;
        Ok(Self { files, is_shared: true, database: Some(database) })
    }

    fn with(&mut self, write: impl FnOnce(&mut Database) -> rusqlite::Result<()>) -> Result<()> {
        self.database.as_mut().map_or(Ok(()), write).map_err(failed)
    }
}

impl Writer for RocpdWriter<'_> {
    fn begin(&mut self, process: &Process) -> Result<()> {
        if !self.is_shared {
            let (_, path) = self.files.create_named(&process.prefix, "results.db")?;
            self.database = Some(Database::create(&path).map_err(failed)?);
        }
        self.with(|database| database.begin(process))
    }

    fn record(&mut self, _: &Process, record: &Record) -> Result<()> {
        self.with(|database| database.record(record))
    }

    fn end(&mut self, _: &Process, agents: &BTreeSet<Agent>) -> Result<()> {
        self.with(|database| agents.iter().try_for_each(|&agent| database.agent(Some(agent)).map(drop)))?;
        if self.is_shared { Ok(()) } else { self.finish() }
    }

    fn finish(&mut self) -> Result<()> {
        self.database
            .take()
            .map_or(Ok(()), |database| database.connection.execute_batch("commit"))
            .map_err(failed)
    }
}

/// Opens a hidden file for one large transaction. It needs no journal, since a failure discards it.
pub(super) fn open_for_filling(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch("pragma journal_mode = off; pragma synchronous = off; begin")?;
    Ok(connection)
}

/// A row that is written once for a process, when a record first needs it.
#[derive(PartialEq, Eq, Hash)]
enum Known {
    Thread(i64),
    Agent(Agent),
    Queue(i64),
    Stream(i64),
    Symbol(i64, String),
    Counter(String),
    Track(Option<i64>, i64),
}

struct Database {
    connection: Connection,
    suffix: String,
    strings: HashMap<String, i64>,
    nodes: HashMap<String, i64>,
    node: i64,
    process: i64,
    known: HashMap<Known, i64>,
    /// The last kernel's dispatch and event, for its counters.
    launch: Option<(i64, i64)>,
}

type Id = rusqlite::Result<i64>;

impl Database {
    fn create(path: &Path) -> rusqlite::Result<Self> {
        let digits = [0, 1].map(|half| format!("{:016x}", RandomState::new().hash_one(half))).concat();
        let guid = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-");
        let (connection, suffix) = (open_for_filling(path)?, format!("_{}", guid.replace('-', "_")));
        schema::create(&connection, &guid, &suffix)?;
        let (strings, nodes, known) = Default::default();
        let database = Self { connection, suffix, strings, nodes, node: 0, process: 0, known, launch: None };
        for (tag, value) in [("schema_version", "3"), ("uuid", &database.suffix), ("guid", &guid)] {
            database.insert("metadata", "tag, value", params![tag, value])?;
        }
        Ok(database)
    }

    fn insert(&self, table: &str, columns: &str, values: &[&dyn ToSql]) -> Id {
        let marks = ", ?".repeat(values.len());
        let sql = format!("insert into rocpd_{table}{} ({columns}) values ({})", self.suffix, &marks[2..]);
        self.connection.prepare_cached(&sql)?.insert(values)
    }

    /// With the columns that name the current process.
    fn insert_own(&self, table: &str, columns: &str, values: &[&dyn ToSql]) -> Id {
        self.insert(
            table,
            &format!("nid, pid, {columns}"),
            &[params![self.node, self.process], values].concat(),
        )
    }

    /// rocprofv3 makes a pid, a tid and the like its row's id, and readers count on that.
    fn id_if_free(&self, table: &str, id: Option<i64>) -> rusqlite::Result<Option<i64>> {
        let is_taken = self
            .connection
            .prepare_cached(&format!("select 1 from rocpd_{table} where id = ?"))?
            .exists([id])?;
        Ok(id.filter(|_| !is_taken))
    }

    fn once(&mut self, key: Known, insert: impl FnOnce(&mut Self) -> Id) -> Id {
        if let Some(&id) = self.known.get(&key) {
            return Ok(id);
        }
        let id = insert(self)?;
        self.known.insert(key, id);
        Ok(id)
    }

    fn string(&mut self, text: &str) -> Id {
        if let Some(&id) = self.strings.get(text) {
            return Ok(id);
        }
        let id = self.insert("string", "string", params![text])?;
        self.strings.insert(text.into(), id);
        Ok(id)
    }

    fn begin(&mut self, process: &Process) -> rusqlite::Result<()> {
        let Process { host, pid, parent_pid, rank, command, start, end, .. } = process;
        if !self.nodes.contains_key(host) {
            let values = params![self.nodes.len() as i64, host, host, "Linux"];
            let node = self.insert("info_node", "hash, machine_id, hostname, system_name", values)?;
            self.nodes.insert(host.clone(), node);
        }
        (self.node, self.launch) = (self.nodes[host], None);
        self.known.clear();
        let (id, more) =
            (self.id_if_free("info_process", *pid)?, serde_json::json!({"rank": rank}).to_string());
        self.process = self.insert(
            "info_process",
            "id, nid, ppid, pid, init, fini, start, end, command, extdata",
            params![id, self.node, parent_pid, pid, start, end, start, end, command, more],
        )?;
        Ok(())
    }

    fn thread(&mut self, tid: Option<i64>) -> rusqlite::Result<Option<i64>> {
        let insert = |this: &mut Self| {
            this.insert_own("info_thread", "id, tid", params![this.id_if_free("info_thread", tid)?, tid])
        };
        tid.map(|tid| self.once(Known::Thread(tid), insert)).transpose()
    }

    fn agent(&mut self, agent: Option<Agent>) -> rusqlite::Result<Option<i64>> {
        let Some(agent) = agent else { return Ok(None) };
        let (number, (kind, of_kind)) = (agent.number(), agent.typed());
        let id = self.once(Known::Agent(agent), |this| {
            let values = params![this.id_if_free("info_agent", Some(number))?, kind, number, number, of_kind];
            this.insert_own("info_agent", "id, type, absolute_index, logical_index, type_index", values)
        });
        id.map(Some)
    }

    /// Processes share the row, so that a `stream_id` is always the runtime's number.
    fn stream(&mut self, stream: Option<i64>) -> rusqlite::Result<Option<i64>> {
        let Some(stream) = stream else { return Ok(None) };
        let id =
            self.once(Known::Stream(stream), |this| match this.id_if_free("info_stream", Some(stream))? {
                Some(id) => this.insert_own("info_stream", "id, name", params![id, format!("Stream {id}")]),
                None => Ok(stream),
            });
        id.map(Some)
    }

    /// rocprofv3 keeps what its tables call a correlation in `stack_id`.
    fn event(&mut self, record: &Record) -> Id {
        let more = match record.detail {
            Detail::Marker { .. } => serde_json::json!({"message": record.name}).to_string(),
            _ => "{}".into(),
        };
        let (category, id) = (self.string(record.kind)?, record.correlation);
        self.insert(
            "event",
            "category_id, stack_id, correlation_id, extdata",
            params![category, id, id, more],
        )
    }

    fn record(&mut self, record: &Record) -> rusqlite::Result<()> {
        let (thread, start, end) = (self.thread(record.tid)?, record.start, record.end);
        match record.detail {
            Detail::Marker { .. } if start == end => {
                let (event, name) = (self.event(record)?, self.string(record.name)?);
                let insert =
                    |this: &mut Self| this.insert_own("track", "tid, name_id", params![thread, name]);
                let track = self.once(Known::Track(thread, name), insert)?;
                self.insert("sample", "track_id, timestamp, event_id", params![track, start, event])?;
            }
            Detail::Call | Detail::Marker { .. } => {
                let (event, name) = (self.event(record)?, self.string(record.name)?);
                self.insert_own(
                    "region",
                    "tid, start, end, name_id, event_id",
                    params![thread, start, end, name, event],
                )?;
            }
            Detail::Kernel(kernel) => {
                self.kernel(record, kernel, thread)?;
            }
            Detail::Counters(kernel, readings) => {
                let (event, agent) =
                    (self.kernel(record, kernel, thread)?, self.agent(kernel.device.map(Agent::Gpu))?);
                for reading in readings {
                    let counter = self.once(Known::Counter(reading.name.clone()), |this| {
                        let values = params![agent, "GPU", reading.name, reading.name, "ABS"];
                        this.insert_own("info_pmc", "agent_id, target_arch, name, symbol, value_type", values)
                    })?;
                    self.insert(
                        "pmc_event",
                        "event_id, pmc_id, value",
                        params![event, counter, reading.value],
                    )?;
                }
            }
            Detail::Transfer(transfer) => {
                let (event, name) = (self.event(record)?, self.string(record.name)?);
                let (from, to, stream) =
                    (self.agent(transfer.from)?, self.agent(transfer.to)?, self.stream(transfer.stream)?);
                self.insert_own(
                    "memory_copy",
                    "tid, start, end, name_id, src_agent_id, dst_agent_id, size, stream_id, event_id",
                    params![thread, start, end, name, from, to, transfer.bytes, stream, event],
                )?;
            }
            Detail::Samples { .. } => {}
        }
        Ok(())
    }

    /// Gives its event, and writes it only once.
    fn kernel(&mut self, record: &Record, kernel: &Kernel, thread: Option<i64>) -> Id {
        if let Some((_, event)) = self.launch.filter(|&(dispatch, _)| dispatch == kernel.dispatch) {
            return Ok(event);
        }
        let (event, shape) = (self.event(record)?, &kernel.shape);
        self.launch = Some((kernel.dispatch, event));
        let symbol = self.once(Known::Symbol(kernel.id, record.name.into()), |this| {
            let values = params![kernel.function, record.name, shape.registers];
            this.insert_own("info_kernel_symbol", "kernel_name, display_name, arch_vgpr_count", values)
        })?;
        // AMD's own views find a kernel's process through its queue, and drop one that has no region.
        let queue = self.once(Known::Queue(kernel.stream.unwrap_or(0)), |this| {
            let id = this.id_if_free("info_queue", kernel.stream.or(Some(0)))?;
            let name = kernel.stream.map_or("Default Queue".into(), |stream| format!("Queue {stream}"));
            this.insert_own("info_queue", "id, name", params![id, name])
        })?;
        let region = self.string(kernel.region.unwrap_or_default())?;
        let (agent, stream) = (self.agent(kernel.device.map(Agent::Gpu))?, self.stream(kernel.stream)?);
        let (workgroup, grid) = (shape.workgroup(), shape.grid());
        #[rustfmt::skip]
        let values = params![
            thread, agent, symbol, kernel.dispatch, queue, stream, record.start, record.end, shape.scratch_memory,
            shape.shared_memory, workgroup[0], workgroup[1], workgroup[2], grid[0], grid[1], grid[2], region, event,
        ];
        let columns = "tid, agent_id, kernel_id, dispatch_id, queue_id, stream_id, start, end, private_segment_size, \
            group_segment_size, workgroup_size_x, workgroup_size_y, workgroup_size_z, grid_size_x, grid_size_y, \
            grid_size_z, region_name_id, event_id";
        self.insert_own("kernel_dispatch", columns, values)?;
        Ok(event)
    }
}
