//! The first rocprof's files: a database of the whole job, and tables drawn from it. Each run adds
//! its counters to the rows of the kernels that earlier runs launched.

use super::cells::{Cell, write_line};
use super::files::{Files, failed};
use super::record::{Detail, Domain, Kernel, Process, Record, volume};
use super::rocpd::open_for_filling;
use super::walk::Writer;
use crate::Result;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, params};
use std::io::{BufWriter, Write};
use std::path::Path;

const KERNEL_COLUMNS: &str = "Index KernelName gpu-id queue-id queue-index pid tid grd wgr lds scr arch_vgpr \
    accum_vgpr sgpr wave_size sig obj";
const TIME_COLUMNS: [&str; 5] = ["DispatchNs", "BeginNs", "EndNs", "CompleteNs", "DurationNs"];
const SPAN_TABLES: [&str; 4] = ["HIP", "HSA", "COPY", "rocTX"];
/// The end of each file's name, its table, and the column of names there.
const STATS: [(&str, &str, &str); 4] = [
    ("stats.csv", "KERN", "KernelName"),
    ("hip_stats.csv", "HIP", "Name"),
    ("hsa_stats.csv", "HSA", "Name"),
    ("copy_stats.csv", "COPY", "Name"),
];

pub struct Results<'a> {
    files: &'a Files,
    /// `X.csv`, after which the others are named.
    path: &'a Path,
    database: Connection,
    /// Each counter, and its column as SQL spells it.
    counters: Vec<(&'a str, String)>,
    with_stats: bool,
    run: i64,
    last_kernel: i64,
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl<'a> Results<'a> {
    /// With statistics, the database is kept as `X.db`.
    pub fn new(files: &'a Files, path: &'a Path, names: &[&'a str], with_stats: bool) -> Result<Self> {
        path.parent().map(|folder| files.make_folder(folder)).transpose()?;
        let file = with_stats.then(|| files.create(&path.with_extension("db"))).transpose()?;
        // With no name, SQLite makes a temporary one.
        let database =
            open_for_filling(&file.map(|(_, hidden)| hidden).unwrap_or_default()).map_err(failed)?;
        let mut columns: Vec<String> = KERNEL_COLUMNS.split(' ').map(String::from).collect();
        let mut counters = Vec::new();
        for &name in names {
            // AMD has counters that differ only in letter case, and SQL's columns may not.
            let mut column = name.to_owned();
            while columns.iter().any(|taken| taken.eq_ignore_ascii_case(&column)) {
                column.push('_');
            }
            counters.push((name, quoted(&column)));
            columns.push(column);
        }
        let columns: Vec<_> = columns.iter().map(String::as_str).chain(TIME_COLUMNS).map(quoted).collect();
        let spans = SPAN_TABLES.map(|table| {
            format!(r#"create table {table} (BeginNs, EndNs, pid, tid, Name, "Index", DurationNs);"#)
        });
        let schema = format!(
            r#"create table KERN ({}); {}
            create view OPS as select BeginNs, EndNs, "gpu-id" as "dev-id", "queue-id", KernelName as Name,
                pid, tid, "Index", DurationNs from KERN;
            create temp table launches (rank, dispatch, function, run, kernel integer primary key);
            create index temp.by_dispatch on launches (dispatch, rank);"#,
            columns.join(", "),
            spans.concat()
        );
        database.execute_batch(&schema).map_err(failed)?;
        Ok(Self { files, path, database, counters, with_stats, run: 0, last_kernel: 0 })
    }

    fn add(&mut self, process: &Process, record: &Record) -> rusqlite::Result<()> {
        let Record { tid, correlation, start, end, .. } = *record;
        let (table, name) = match (record.detail, record.domain) {
            (Detail::Kernel(kernel), _) => return self.add_kernel(process, record, kernel),
            (Detail::Counters(_, readings), _) => {
                for reading in readings {
                    let Some((_, column)) = self.counters.iter().find(|(name, _)| *name == reading.name)
                    else {
                        continue;
                    };
                    // The record before this one was its kernel.
                    let sql = format!("update KERN set {column} = ? where rowid = ?");
                    self.database.prepare_cached(&sql)?.execute(params![reading.value, self.last_kernel])?;
                }
                return Ok(());
            }
            _ if self.run > 0 => return Ok(()),
            (_, Domain::Hip) => ("HIP", record.name),
            (_, Domain::Hsa) => ("HSA", record.name),
            (_, Domain::Marker) => ("rocTX", record.name),
            (_, Domain::Copy | Domain::Fill) => ("COPY", transfer_name(record.name)),
            _ => return Ok(()),
        };
        let mut insert =
            self.database.prepare_cached(&format!("insert into {table} values (?, ?, ?, ?, ?, ?, ?)"))?;
        insert.execute(params![start, end, process.pid, tid, name, correlation, end - start]).map(drop)
    }

    fn add_kernel(&mut self, process: &Process, record: &Record, kernel: &Kernel) -> rusqlite::Result<()> {
        let launch = params![process.rank, kernel.dispatch, kernel.function, self.run];
        let claim = "update launches set run = ?4 where kernel = (select kernel from launches
            where rank is ?1 and dispatch = ?2 and function = ?3 and run < ?4) returning kernel";
        if let Some(row) =
            self.database.prepare_cached(claim)?.query_row(launch, |row| row.get(0)).optional()?
        {
            self.last_kernel = row;
            return Ok(());
        }
        self.last_kernel =
            self.database.prepare_cached("insert into launches values (?, ?, ?, ?, null)")?.insert(launch)?;
        let (shape, &Record { name, tid, start, end, .. }) = (&kernel.shape, record);
        let insert = r#"insert into KERN (rowid, "Index", KernelName, "gpu-id", "queue-id", pid, tid, grd, wgr, lds, scr,
            arch_vgpr, DispatchNs, BeginNs, EndNs, DurationNs) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"#;
        #[rustfmt::skip]
        let values = params![
            self.last_kernel, kernel.dispatch - 1, name, kernel.device, kernel.stream, process.pid, tid,
            volume(shape.grid()), volume(shape.workgroup()), shape.shared_memory, shape.scratch_memory,
            shape.registers, kernel.launched_at, start, end, end - start,
        ];
        self.database.prepare_cached(insert)?.execute(values).map(drop)
    }

    /// After the last run. A table of statistics that would be empty is not written.
    pub fn write(self, with_times: bool) -> Result<()> {
        let times = &TIME_COLUMNS[..if self.with_stats { 5 } else { 4 * usize::from(with_times) }];
        let counters = self.counters.iter().map(|(name, column)| format!("{column} as {}", quoted(name)));
        let columns =
            KERNEL_COLUMNS.split(' ').map(quoted).chain(counters).chain(times.iter().copied().map(quoted));
        self.write_table(self.path, &format!("select {} from KERN", columns.collect::<Vec<_>>().join(", ")))?;
        for (ending, table, name) in STATS.into_iter().filter(|_| self.with_stats) {
            let sql = format!(
                "select {name} as Name, count(*) as Calls, sum(DurationNs) as TotalDurationNs,
                    sum(DurationNs) / count(*) as AverageNs, 1e2 * sum(DurationNs) / sum(sum(DurationNs)) over () as Percentage
                from {table} group by 1 order by 3 desc"
            );
            if self
                .database
                .prepare(&format!("select 1 from {table}"))
                .and_then(|mut any| any.exists([]))
                .map_err(failed)?
            {
                self.write_table(&self.path.with_extension(ending), &sql)?;
            }
        }
        self.database.execute_batch("commit").map_err(failed)
    }

    fn write_table(&self, path: &Path, sql: &str) -> Result<()> {
        let mut out = BufWriter::new(self.files.create(path)?.0);
        let mut query = self.database.prepare(sql).map_err(failed)?;
        // rocprof quotes its header only with statistics.
        let is_bare = |name: &str| {
            !self.with_stats && name.starts_with(char::is_alphabetic) && !name.contains([',', '"', ';'])
        };
        write_line(
            &mut out,
            query.column_names().map(|name| if is_bare(name) { Cell::Bare(name) } else { Cell::Text(name) }),
        )?;
        let (width, mut rows) = (query.column_count(), query.query([]).map_err(failed)?);
        while let Some(row) = rows.next().map_err(failed)? {
            write_line(
                &mut out,
                (0..width).map(|column| match row.get_ref(column) {
                    Ok(ValueRef::Integer(value)) => value.into(),
                    Ok(ValueRef::Real(value)) => value.into(),
                    Ok(text) => text.as_str().ok().into(),
                    Err(_) => Cell::Unknown,
                }),
            )?;
        }
        out.flush().map_err(failed)
    }
}

impl Writer for Results<'_> {
    fn record(&mut self, process: &Process, record: &Record) -> Result<()> {
        self.add(process, record).map_err(failed)
    }

    fn finish(&mut self) -> Result<()> {
        self.run += 1;
        Ok(())
    }
}

fn transfer_name(direction: &str) -> &'static str {
    match direction {
        "MEMORY_COPY_HOST_TO_HOST" => "CopyHostToHost",
        "MEMORY_COPY_HOST_TO_DEVICE" => "CopyHostToDevice",
        "MEMORY_COPY_DEVICE_TO_HOST" => "CopyDeviceToHost",
        "MEMORY_COPY_DEVICE_TO_DEVICE" => "CopyDeviceToDevice",
        "MEMORY_FILL" => "FillBuffer",
        _ => "Copy",
    }
}
