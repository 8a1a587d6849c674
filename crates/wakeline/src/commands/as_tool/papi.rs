//! The files of PAPI's high-level interface: `papi_hl_output/rank_N.json` for each process with regions.

use super::output::{self, cpu_fact};
use super::placeholders::local_time;
use super::processes::{Process, processes};
use super::{CPU_COUNTERS, destination, session};
use crate::commands::streams::warn;
use anyhow::Result;
use serde_json::{Value as Json, json};
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use wakeline_settings::dialects::Arguments;
use wakeline_settings::dialects::papi::{self, Request};
use wakeline_trace::Trace;
use wakeline_trace::sql::Database;

/// That of the files' layout.
const PAPI_VERSION: &str = "7.0.0.0";
/// A folder that changed this shortly before a rank began may be the work of a quicker rank.
const RANKS_LAG_S: i64 = 10;

struct Region {
    tid: Option<i64>,
    name: String,
    start_ns: i64,
    dur_ns: i64,
    /// For each event.
    values: Vec<Option<f64>>,
    /// At each `PAPI_hl_read`: the time and the values so far.
    reads: Vec<(i64, Vec<Option<f64>>)>,
}

pub fn execute(mut arguments: Arguments) -> Result<()> {
    let Request { recording, events, folder, prints } = papi::request(CPU_COUNTERS, &mut arguments.warnings)?;
    destination::check_writable(&folder.join("rank"), "PAPI_OUTPUT_DIRECTORY")?;
    let stdout = prints.then(output::copy_of_stdout).flatten();
    session::record(&arguments, &[recording], move |traces| {
        let (database, processes) = (Database::new(&traces[0])?, processes(&traces[0])?);
        let mut regions = read_regions(&database, &processes, &events)?;
        if regions.iter().all(Vec::is_empty) && !regions.is_empty() {
            warn([&"the program marked no PAPI region, so the file has one for the whole of it".into()]);
            regions[0].push(whole_job(&database, &processes[0], &events)?);
        }
        let (mut numbers, rate) = (HashSet::new(), cpu_rate_mhz("max"));
        for (process, regions) in
            processes.iter().zip(&mut regions).filter(|(_, regions)| !regions.is_empty())
        {
            add_gpu_values(&database, process, &events, regions)?;
            // A rank's children have its rank too.
            let number = process.rank.filter(|rank| !numbers.contains(rank)).unwrap_or(process.pid);
            let path = folder.join(format!("rank_{number:06}.json"));
            if numbers.is_empty() {
                set_earlier_output_aside(&folder, process.rank.map(|_| &*path), &traces[0]);
            }
            numbers.insert(number);
            output::write(&path, |out| write_file(out, &events, regions, rate))?;
            if let Some(mut stdout) = stdout.as_ref() {
                // Nobody may be listening.
                let _ = writeln!(stdout, "\n\nPAPI-HL Output:")
                    .and_then(|()| io::copy(&mut File::open(&path)?, &mut stdout));
            }
        }
        Ok(())
    })
}

/// For each process, by thread and then by start.
fn read_regions(database: &Database, processes: &[Process], events: &[String]) -> Result<Vec<Vec<Region>>> {
    let keys = processes
        .iter()
        .enumerate()
        .flat_map(|(index, process)| process.keys.iter().map(move |key| (*key, index)));
    let index_of: HashMap<_, _> = keys.collect();
    let mut regions: Vec<Vec<Region>> = processes.iter().map(|_| Vec::new()).collect();
    let (mut unfinished, mut places) = (0, HashMap::new());
    let sql = "select process, tid, name, start_ns, dur_ns, finished, args from regions
        where source = 'papi' order by tid, start_ns, depth";
    database.for_each_row(
        sql,
        |[process, tid, name, start, duration, finished, arguments]| -> Result<()> {
            let Some(&index) = process.integer().and_then(|key| index_of.get(&key)) else { return Ok(()) };
            let (tid, name) = (tid.integer(), name.text().unwrap_or_default().to_owned());
            let (start_ns, dur_ns) = (start.integer().unwrap_or(0), duration.integer().unwrap_or(0));
            if name == "PAPI_hl_read" && dur_ns == 0 {
                let read: Json =
                    serde_json::from_str(arguments.text().unwrap_or_default()).unwrap_or_default();
                if let Some(region) = regions[index]
                    .iter_mut()
                    .rev()
                    .find(|region| region.tid == tid && read["region"] == *region.name)
                {
                    region.reads.push((
                        start_ns - region.start_ns,
                        events.iter().map(|event| read[event].as_f64()).collect(),
                    ));
                }
                return Ok(());
            }
            unfinished += usize::from(finished.integer() == Some(0));
            places.insert((tid, start_ns, name.clone()), (index, regions[index].len()));
            regions[index].push(Region {
                tid,
                name,
                start_ns,
                dur_ns,
                values: vec![None; events.len()],
                reads: Vec::new(),
            });
            Ok(())
        },
    )?;
    let sql =
        "select tid, time_ns, region, name, value from counters where scope = 'region' and kind <> 'level'";
    database.for_each_row(sql, |[tid, time, region, name, value]| -> Result<()> {
        let place = places.get(&(
            tid.integer(),
            time.integer().unwrap_or(0),
            region.text().unwrap_or_default().into(),
        ));
        if let (Some(&(process, region)), Some(event)) = (place, index_among(events, name.text())) {
            regions[process][region].values[event] = value.double();
        }
        Ok(())
    })?;
    if unfinished > 0 {
        warn([&format!("regions that never ended have their time and no counts: {unfinished}")]);
    }
    Ok(regions)
}

fn index_among(events: &[String], name: Option<&str>) -> Option<usize> {
    events.iter().position(|event| name.is_some_and(|name| event.eq_ignore_ascii_case(name)))
}

fn whole_job(database: &Database, program: &Process, events: &[String]) -> Result<Region> {
    let mut values = vec![None; events.len()];
    let sql = "select name, sum(value) from counters where scope = 'process' and kind = 'count' group by 1";
    database.for_each_row(sql, |[name, sum]| -> Result<()> {
        index_among(events, name.text()).into_iter().for_each(|event| values[event] = sum.double());
        Ok(())
    })?;
    let name = program.program().unwrap_or_default().into();
    let dur_ns = program.end_ns.map_or(0, |end_ns| end_ns - program.start_ns);
    Ok(Region { tid: None, name, start_ns: program.start_ns, dur_ns, values, reads: Vec::new() })
}

/// A GPU's readings are not taken at a region's ends. It gets those of the kernels that began within it,
/// or its share of each of the device's intervals.
fn add_gpu_values(
    database: &Database,
    process: &Process,
    events: &[String],
    regions: &mut [Region],
) -> Result<()> {
    let mut readings = vec![Vec::new(); events.len()];
    let sql = format!(
        "select name, time_ns, iif(scope = 'kernel', 0, ifnull(dur_ns, 0)), sum(value), kind = 'count' from counters
        where (scope = 'device' or scope = 'kernel' and pid = {}) and value is not null group by 1, 2, 3 order by 2",
        process.pid
    );
    database.for_each_row(&sql, |[name, time, duration, value, is_count]| -> Result<()> {
        if let (Some(event), Some(start), Some(length), Some(value)) =
            (index_among(events, name.text()), time.integer(), duration.integer(), value.double())
        {
            readings[event].push((start, start + length, value, is_count.integer() == Some(1)));
        }
        Ok(())
    })?;
    for (event, readings) in readings.iter().enumerate().filter(|(_, readings)| !readings.is_empty()) {
        let longest = readings.iter().map(|(start, end, ..)| end - start).max().unwrap_or(0);
        for region in regions.iter_mut() {
            let (from, to) = (region.start_ns, region.start_ns + region.dur_ns);
            let near = &readings[readings.partition_point(|(start, ..)| *start < from - longest)..];
            let (mut sum, mut shares) = (0.0, 0.0);
            for &(start, end, value, _) in
                near.iter().take_while(|(start, ..)| *start <= to).filter(|(_, end, ..)| *end >= from)
            {
                let share = if end == start {
                    1.0
                } else {
                    (end.min(to) - start.max(from)) as f64 / (end - start) as f64
                };
                (sum, shares) = (sum + share * value, shares + share);
            }
            let (.., is_count) = readings[0];
            region.values[event] = if is_count { Some(sum) } else { (shares > 0.0).then(|| sum / shares) };
        }
    }
    Ok(())
}

/// As PAPI does. All ranks make the same new name, so only the first rename succeeds.
fn set_earlier_output_aside(folder: &Path, file_of_rank: Option<&Path>, trace: &Trace) {
    let times = || {
        Some(
            fs::read_dir(folder)
                .ok()?
                .flatten()
                .filter_map(|entry| entry.metadata().ok())
                .map(|status| (status.mtime(), status.mtime_nsec())),
        )
    };
    let Some((seconds, nanoseconds)) = times().and_then(Iterator::min) else { return };
    let is_recent = seconds >= trace.manifest.created_unix_ns / 1_000_000_000 - RANKS_LAG_S;
    if file_of_rank.is_some_and(|file| is_recent && !file.exists()) {
        return;
    }
    let name = format!("{}-{}", folder.display(), local_time(seconds * 1_000_000_000, "%Y%m%d-%H%M%S"));
    let is_anothers = |name: &str| {
        let mut files = fs::read_dir(name)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.metadata().ok())
            .peekable();
        files.peek().is_some()
            && files.all(|status| (status.mtime(), status.mtime_nsec()) != (seconds, nanoseconds))
    };
    let name = if is_anothers(&name) { format!("{name}.{nanoseconds:09}") } else { name };
    let _ = fs::rename(folder, PathBuf::from(name));
}

/// `end` is `min` or `max`.
fn cpu_rate_mhz(end: &str) -> Option<f64> {
    let kilohertz =
        fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_{end}_freq")).ok();
    let of_driver = kilohertz.and_then(|text| text.trim().parse::<f64>().ok()).map(|rate| rate / 1e3);
    of_driver.or_else(|| cpu_fact("cpu MHz")?.parse().ok()).map(f64::floor)
}

/// Every number is a string there, and readers take the members in their order.
fn write_file(
    out: &mut dyn Write,
    events: &[String],
    regions: &[Region],
    rate_mhz: Option<f64>,
) -> io::Result<()> {
    let separator = |index: usize| if index == 0 { "" } else { "," };
    write!(out, "{{\n  \"papi_version\":\"{PAPI_VERSION}\",")?;
    let rates = [("max_cpu_rate_mhz", rate_mhz), ("min_cpu_rate_mhz", cpu_rate_mhz("min"))];
    let rates = rates.map(|(name, rate)| (name, rate.map(|rate| rate.to_string())));
    for (name, value) in [("cpu_info", cpu_fact("model name"))].into_iter().chain(rates) {
        value.iter().try_for_each(|value| write!(out, "\n  \"{name}\":{},", json!(value)))?;
    }
    write!(out, "\n  \"event_definitions\":{{")?;
    let counted = events
        .iter()
        .enumerate()
        .filter(|(event, _)| regions.iter().any(|region| region.values[*event].is_some()));
    for (index, (_, event)) in counted.enumerate() {
        let component = event.split_once(":::").map_or("perf_event", |(component, _)| component);
        write!(
            out,
            "{}\n    {}:{{\"component\":{},\"type\":\"delta\"}}",
            separator(index),
            json!(event),
            json!(component)
        )?;
    }
    write!(out, "\n  }},\n  \"threads\":{{")?;
    for (thread, regions) in regions.chunk_by(|a, b| a.tid == b.tid).enumerate() {
        write!(out, "{}\n    \"{thread}\":{{\n      \"regions\":{{", separator(thread))?;
        let mut open: Vec<(usize, i64)> = Vec::new();
        for (id, Region { name, start_ns, dur_ns, values, reads, .. }) in regions.iter().enumerate() {
            open.retain(|(_, end_ns)| end_ns > start_ns);
            let parent = open.last().map_or(-1, |(parent, _)| *parent as i64);
            open.push((id, start_ns + dur_ns));
            write!(out, "{}\n        \"{id}\":{{\n          \"name\":{}", separator(id), json!(name))?;
            write!(out, ",\n          \"parent_region_id\":\"{parent}\"")?;
            let figures = |ns: i64, values: &[Option<f64>]| {
                [&[rate_mhz.map(|rate| ns as f64 * rate / 1e3), Some(ns as f64)], values].concat()
            };
            let reads: Vec<_> = reads.iter().map(|(ns, values)| figures(*ns, values)).collect();
            let names = ["cycles", "real_time_nsec"].into_iter().chain(events.iter().map(String::as_str));
            for (column, (name, value)) in names.zip(figures(*dur_ns, values)).enumerate() {
                let Some(value) = value else { continue };
                let read = |(number, read): (usize, &Vec<Option<f64>>)| {
                    Some(format!(",\"read_{number}\":\"{:.0}\"", read[column]?))
                };
                match (1..).zip(&reads).filter_map(read).collect::<String>().as_str() {
                    "" => write!(out, ",\n          {}:\"{value:.0}\"", json!(name))?,
                    reads => write!(
                        out,
                        ",\n          {}:{{\"region_value\":\"{value:.0}\"{reads}}}",
                        json!(name)
                    )?,
                }
            }
            write!(out, "\n        }}")?;
        }
        write!(out, "\n      }}\n    }}")?;
    }
    writeln!(out, "\n  }}\n}}")
}
