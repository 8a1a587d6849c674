//! The page's tables. A cell is a number or a text, and its column says how to show it.

use super::budget::{KB, text, within};
use crate::names;
use crate::units::count;
use serde_json::{Value, json};
use wakeline_analysis::{Call, Rank, Ranking, Site, Summary, Totals};
use wakeline_trace::file_name;

/// The most bytes of a name.
pub const NAME: usize = 300;
/// And of a table.
const TABLE: usize = 120 * KB;

/// A heading, and one of `name`, `text`, `id`, `time`, `count`, `bytes` and `share`.
type Column = (&'static str, &'static str);

const TIME: Column = ("Time", "time");
const MEAN: Column = ("Mean", "time");
const CALLS: Column = ("Calls", "count");
const COUNT: Column = ("Count", "count");
const BYTES: Column = ("Bytes", "bytes");
const FAILED: Column = ("Failed", "count");
const SOURCE: Column = ("Source", "text");

struct Tables<'a> {
    list: Vec<Value>,
    cuts: &'a mut Vec<String>,
}

pub fn tables(summary: &Summary, cuts: &mut Vec<String>) -> Value {
    let mut tables = Tables { list: Vec::new(), cuts };
    tables.of_threads(summary);
    tables.of_gpus(summary);
    tables.of_calls(summary);
    tables.of_ranks(&summary.overview.ranks.all);
    tables.list.into()
}

impl Tables<'_> {
    fn of_threads(&mut self, Summary { overview, stacks, waits, region_self_ns, .. }: &Summary) {
        let columns = [("Function", "name"), SOURCE, ("Self", "time"), ("With callees", "time")];
        self.ranked("Functions", &columns, &overview.profile.functions, |at, function, totals| {
            let name = text(&function.name, NAME);
            Some(json!([name, place(&function.file, None), totals.time_ns, stacks.function_total_ns[at]]))
        });
        let columns = [("Region", "name"), TIME, ("Self", "time"), COUNT, MEAN];
        self.ranked("Regions", &columns, &overview.regions, |at, region, totals| {
            let name = name(&region.name) + if region.mark { " (mark)" } else { "" };
            Some(json!([name, totals.time_ns, region_self_ns[at], totals.count, mean(totals)]))
        });
        let columns = [("Function", "name"), SOURCE, ("Waited in", "name"), TIME, COUNT, MEAN];
        self.ranked("Waits", &columns, waits, |_, wait, totals| {
            let (function, place) = site(&wait.site);
            Some(json!([function, place, name(&wait.call.name), totals.time_ns, totals.count, mean(totals)]))
        });
        let columns = [("Held longest by", "name"), SOURCE, ("Lock", "name"), ("Waited for", "time"), COUNT];
        self.ranked("Locks", &columns, &overview.locks.waits, |at, lock, totals| {
            let (holder, place) = overview.locks.holders[at].first().map(|(holder, _)| site(holder)).unzip();
            Some(json!([holder, place, name(&lock.object), totals.time_ns, totals.count]))
        });
    }

    fn of_gpus(&mut self, Summary { overview, .. }: &Summary) {
        let columns = [("Name", "name"), ("Kind", "text"), TIME, COUNT, MEAN, BYTES];
        self.ranked("Kernels", &columns, &overview.gpu.kernels, |_, kernel, totals| {
            let short = kernel.name.as_ref().map(|_| text(&names::kernel(&kernel.name, NAME), NAME));
            Some(json!([short, name(&kernel.kind), totals.time_ns, totals.count, mean(totals), totals.bytes]))
        });
        let columns = [
            ("GPU", "id"),
            ("Host", "text"),
            ("Busy", "time"),
            ("Idle", "time"),
            ("Busy share", "share"),
            ("Peak memory", "bytes"),
        ];
        let devices = overview.gpu.devices.iter().map(|one| {
            json!([
                one.gpu.device,
                name(&one.gpu.host),
                one.busy_ns,
                one.idle_ns,
                one.busy_share(),
                one.peak_bytes
            ])
        });
        self.add("GPUs", &columns, devices.collect(), None);
    }

    fn of_calls(&mut self, Summary { overview, calls, sites, .. }: &Summary) {
        let columns = [("File", "name"), TIME, CALLS, ("Read", "bytes"), ("Written", "bytes"), FAILED];
        self.ranked("Files", &columns, &overview.files, |_, file, totals| {
            let Totals { time_ns, count, read_bytes, written_bytes, errors, .. } = totals;
            Some(json!([name(&file.path), time_ns, count, read_bytes, written_bytes, errors]))
        });
        let is_mpi = |call: &Call| matches!(call.api.as_deref(), Some("mpi" | "mpiio"));
        let columns = [("Call", "name"), ("API", "text"), TIME, CALLS, MEAN, BYTES, FAILED];
        for (title, wanted) in [("MPI calls", true), ("Calls", false)] {
            self.ranked(title, &columns, calls, |_, call, totals| {
                let Totals { time_ns, count, bytes, errors, .. } = totals;
                let row = || {
                    json!([name(&call.name), name(&call.api), time_ns, count, mean(totals), bytes, errors])
                };
                (is_mpi(call) == wanted).then(row)
            });
        }
        self.ranked(
            "Call sites",
            &[("Function", "name"), SOURCE, TIME, CALLS, MEAN, BYTES],
            sites,
            |_, one, totals| {
                let (function, place) = site(one);
                Some(json!([function, place, totals.time_ns, totals.count, mean(totals), totals.bytes]))
            },
        );
    }

    fn of_ranks(&mut self, ranks: &[Rank]) {
        let times = ["Compute", "MPI", "I/O", "GPU", "Wall"].map(|title| (title, "time"));
        let columns = [&[("Rank", "id"), ("Host", "text")], &times[..], &[("Sent", "bytes")]].concat();
        let mut ranks: Vec<_> = ranks.iter().collect();
        ranks.sort_by_key(|rank| std::cmp::Reverse(rank.compute_ns()));
        let row = |rank: &Rank| {
            let Rank { wall_ns, mpi_ns, io_ns, gpu_ns, sent, .. } = rank;
            json!([
                rank.rank,
                name(&rank.host),
                rank.compute_ns(),
                mpi_ns,
                io_ns,
                gpu_ns,
                wall_ns,
                sent.bytes
            ])
        };
        self.add("Ranks", &columns, ranks.into_iter().map(row).collect(), None);
    }

    fn ranked<K>(
        &mut self,
        title: &str,
        columns: &[Column],
        ranking: &Ranking<K>,
        row: impl Fn(usize, &K, &Totals) -> Option<Value>,
    ) {
        let rows = ranking.top.iter().enumerate().filter_map(|(at, (key, totals))| row(at, key, totals));
        let is_whole = ranking.rest(ranking.top.len()) == Totals::default();
        let lack = if ranking.exact { "" } else { ", and a row may lack some of its events" };
        self.add(title, columns, rows.collect(), (!is_whole || !ranking.exact).then_some(lack));
    }

    /// `lack` is `Some` if `rows` are not all.
    fn add(&mut self, title: &str, columns: &[Column], rows: Vec<Value>, lack: Option<&str>) {
        let all = rows.len();
        let rows = within(TABLE, rows);
        if rows.is_empty() {
            return;
        }
        if lack.is_some() || rows.len() < all {
            let (listed, lack) = (count(rows.len() as i64), lack.unwrap_or_default());
            self.cuts.push(format!("Tables: {title} has only its first {listed} rows{lack}."));
        }
        self.list.push(json!({ "title": title, "columns": columns, "rows": rows }));
    }
}

fn name(name: &Option<String>) -> String {
    text(name.as_deref().unwrap_or("(unknown)"), NAME)
}

fn site(site: &Site) -> (String, Option<String>) {
    (name(&site.function), place(&site.file, site.line))
}

fn place(file: &Option<String>, line: Option<i64>) -> Option<String> {
    let file = text(file_name(file.as_ref()?), 80);
    Some(line.map_or(file.clone(), |line| format!("{file}:{line}")))
}

fn mean(totals: &Totals) -> i64 {
    totals.time_ns / totals.count.max(1)
}
