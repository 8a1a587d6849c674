//! The parts of the text report that show counters, telemetry and derived metrics.

use crate::grid::grid;
use crate::text::{NAME_WIDTH, ROWS};
use crate::units::{count, counted, quantity};
use crate::{gpu, names};
use std::collections::{BTreeMap, BTreeSet};
use wakeline_analysis::{Figure, Figures, Image, Kind, Series, Sheet, Summary};

/// More series than this make further tables.
const COLUMNS: usize = 6;
const HOSTS: usize = 2;
const DEVICES: usize = 8;
/// Disks, interfaces and the like, for one name of a host's.
const DIMENSIONS: usize = 3;
const IN_SHORT_FORM: usize = 6;

/// A column of resources sums the telemetry of its kind that has this word in its name.
const RESOURCES: [(&str, Kind, &str); 6] = [
    ("CPU", Kind::Count, "cpu"),
    ("peak RSS", Kind::Level, "rss"),
    ("faults", Kind::Count, "fault"),
    ("switches", Kind::Count, "switch"),
    ("storage read", Kind::Count, "read"),
    ("written", Kind::Count, "writ"),
];

/// A sign that a cell can carry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sign {
    Scaled,
    Partial,
    Unknown,
    Range,
    Intervals,
    Recursive,
}

/// Writes cells, and remembers which signs they need explained.
#[derive(Default)]
struct Legend(BTreeSet<Sign>);

impl Legend {
    fn sign(&mut self, sign: Sign, applies: bool) -> &'static str {
        if !applies {
            return "";
        }
        self.0.insert(sign);
        Self::spell(sign).0
    }

    fn spell(sign: Sign) -> (&'static str, &'static str) {
        match sign {
            Sign::Scaled => ("~", "scaled up from part of the time"),
            Sign::Partial => ("+?", "lacks readings that are unknown"),
            Sign::Unknown => ("?", "unknown"),
            Sign::Range => ("..", "from the lowest process to the highest"),
            Sign::Intervals => (" to ", "from the lowest interval to the highest"),
            Sign::Recursive => (" *", "nests in itself, and inner instances count again"),
        }
    }

    fn cell(&mut self, series: &Series, figure: &Figure) -> String {
        let show = |value| quantity(value, series.unit.as_deref(), &series.name);
        let number = match (figure.value(series.kind), figure.range) {
            (Some(value), _) => show(value),
            (_, Some((low, high))) => {
                let sign = if figure.over_intervals { Sign::Intervals } else { Sign::Range };
                format!("{}{}{}", show(low), self.sign(sign, true), show(high))
            }
            _ => return self.sign(Sign::Unknown, true).into(),
        };
        self.qualify(number, figure)
    }

    /// For a GPU's readings.
    fn sum_or_mean(&mut self, series: &Series, figure: &Figure) -> String {
        match figure.sum_or_mean(series.kind) {
            Some(value) => self.qualify(quantity(value, series.unit.as_deref(), &series.name), figure),
            None => self.sign(Sign::Unknown, true).into(),
        }
    }

    /// For readings over time, of which the lowest matters as much as the highest.
    fn span(&mut self, series: &Series, figure: &Figure) -> String {
        let show = |value| quantity(value, series.unit.as_deref(), &series.name);
        match figure.range.map(|(low, high)| (show(low), show(high))) {
            Some((low, high)) if series.kind != Kind::Count => {
                self.qualify(if low == high { low } else { format!("{low} to {high}") }, figure)
            }
            _ => self.cell(series, figure),
        }
    }

    fn qualify(&mut self, number: String, figure: &Figure) -> String {
        let scaled = self.sign(Sign::Scaled, figure.scaled);
        format!("{scaled}{number}{}", self.sign(Sign::Partial, figure.unknown > 0 || figure.lower_bound))
    }

    /// A whole line, or nothing.
    fn explain(self, start: &str) -> String {
        let signs = self.0.into_iter().map(Self::spell);
        let meanings: Vec<_> = signs.map(|(sign, meaning)| format!("`{}` {meaning}", sign.trim())).collect();
        if meanings.is_empty() { "".into() } else { format!("{start}{}\n", meanings.join("; ")) }
    }
}

pub fn by_region(summary: &Summary) -> Option<String> {
    table(&summary.overview.counters.regions, "counters in region", None, Legend::cell, |region, legend| {
        let is_recursive = summary.recursive_regions.contains(region);
        names::name(region, NAME_WIDTH) + legend.sign(Sign::Recursive, is_recursive)
    })
}

pub fn by_process(summary: &Summary) -> Option<String> {
    let counters = &summary.overview.counters;
    let sheet = &counters.processes;
    let all = (sheet.lines.len() > 1).then_some(&counters.job);
    table(sheet, "counters of process", all, Legend::cell, |key, _| image(key, sheet))
}

pub fn by_kernel(summary: &Summary) -> Option<String> {
    let name = |name: &_, _: &mut _| names::kernel(name, NAME_WIDTH);
    table(&summary.gpu_counters.kernels, "counters of kernel", None, Legend::sum_or_mean, name)
}

/// A line for each series and a column for each device, since the series are many and their names long.
pub fn by_device(summary: &Summary) -> Option<String> {
    let (sheet, mut legend) = (&summary.gpu_counters.devices, Legend::default());
    let shown = sheet.lines.get(..DEVICES).unwrap_or(&sheet.lines);
    let is_never_so = |series: &Series, figure: &Figure| {
        series.unit.as_deref() == Some("boolean") && figure.range == Some((0.0, 0.0))
    };
    let all =
        shown.iter().flat_map(|(_, figures)| figures).filter(|(series, figure)| !is_never_so(series, figure));
    let all: BTreeSet<_> = all.map(|(series, _)| series).collect();
    all.first()?;
    let rows = all.into_iter().map(|series| {
        let mut cell = |figure| legend.sum_or_mean(series, figure);
        let cells = shown.iter().map(|(_, figures)| figures.get(series).map_or("-".into(), &mut cell));
        let how = if series.kind == Kind::Count { "sum" } else { "mean" };
        cells.chain([how.into(), label(series)]).collect()
    });
    let name = |device| format!("GPU {}", gpu::device_name(device, sheet.lines.iter().map(|line| &line.0)));
    let header: Vec<_> =
        shown.iter().map(|line| name(&line.0)).chain(["", "counter of device"].map(String::from)).collect();
    Some(grid(&header, rows.collect(), |column| column < shown.len()) + &footer(sheet, DEVICES, legend))
}

fn table<K>(
    sheet: &Sheet<K>,
    title: &str,
    all: Option<&Figures>,
    show: fn(&mut Legend, &Series, &Figure) -> String,
    name: impl Fn(&K, &mut Legend) -> String,
) -> Option<String> {
    let mut legend = Legend::default();
    let shown = sheet.lines.iter().take(ROWS).map(|(key, figures)| (name(key, &mut legend), figures));
    let lines: Vec<_> = shown.chain(all.map(|figures| ("(all)".into(), figures))).collect();
    let series: BTreeSet<_> = lines.iter().flat_map(|(_, figures)| figures.keys()).collect();
    let mut grids = Vec::new();
    for columns in Vec::from_iter(series).chunks(COLUMNS) {
        let rows = lines.iter().map(|(name, figures)| {
            let cell =
                |&series| figures.get(series).map_or("-".into(), |figure| show(&mut legend, series, figure));
            columns.iter().map(cell).chain([name.clone()]).collect()
        });
        let header: Vec<_> = columns.iter().map(|series| label(series)).chain([title.into()]).collect();
        grids.push(grid(&header, rows.collect(), |column| column < columns.len()));
    }
    (!grids.is_empty()).then(|| grids.join("\n") + &footer(sheet, ROWS, legend))
}

pub fn resources(summary: &Summary) -> Option<String> {
    let (sheet, mut legend) = (&summary.overview.counters.resources, Legend::default());
    sheet.lines.first()?;
    let rows = sheet.lines.iter().take(ROWS).map(|(key, figures)| {
        let cells = RESOURCES.map(|(_, kind, word)| {
            let is_part = |series: &Series| {
                series.kind == kind && series.resource().is_some_and(|name| name.contains(word))
            };
            let mut parts = figures.iter().filter(|(series, _)| is_part(series));
            let Some((series, &(mut all))) = parts.next() else { return "-".into() };
            parts.filter(|(other, _)| other.unit == series.unit).for_each(|(_, figure)| all.add(figure));
            legend.cell(series, &all)
        });
        cells.into_iter().chain([image(key, sheet)]).collect()
    });
    let header: Vec<_> = RESOURCES.iter().map(|column| column.0).chain(["process"]).collect();
    Some(grid(&header, rows.collect(), |column| column < RESOURCES.len()) + &footer(sheet, ROWS, legend))
}

pub fn hosts(summary: &Summary) -> Option<String> {
    let (sheet, mut legend) = (&summary.overview.counters.hosts, Legend::default());
    sheet.lines.first()?;
    let mut text = String::new();
    for (name, figures) in sheet.lines.iter().take(HOSTS) {
        text += &format!("Host {}, with all else that ran on it:\n", names::name(name, NAME_WIDTH));
        text += &host(figures, &mut legend);
    }
    Some(text + &footer(sheet, HOSTS, legend))
}

/// Names that begin with the same word share a line: `host.disk_read` is `read` on the line `disk`.
fn host(figures: &Figures, legend: &mut Legend) -> String {
    let mut by_name: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for (series, figure) in figures {
        by_name.entry(&series.name).or_default().push((series, figure));
    }
    let mut lines: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (name, mut parts) in by_name {
        let (topic, detail) = match name.strip_prefix("host.") {
            Some(name) => name.split_once(['_', '.']).unwrap_or((name, "")),
            None => (name, ""),
        };
        let size = |(series, figure): &(&Series, &Figure)| figure.value(series.kind).unwrap_or(0.0);
        parts.sort_by(|a, b| size(b).total_cmp(&size(a)));
        let shown = parts
            .iter()
            .take(DIMENSIONS)
            .map(|(series, figure)| legend.span(series, figure) + &dimensions(series));
        let more = (parts.len() > DIMENSIONS).then(|| format!("{} more", parts.len() - DIMENSIONS));
        let shown = shown.chain(more).collect::<Vec<_>>().join(", ");
        lines.entry(topic).or_default().push(format!("{} {shown}", short(detail)).trim_start().into());
    }
    lines.into_iter().map(|(topic, parts)| format!("  {:8} {}\n", short(topic), parts.join("; "))).collect()
}

pub fn values(summary: &Summary) -> Option<String> {
    let (sheet, mut legend) = (&summary.overview.counters.values, Legend::default());
    sheet.lines.first()?;
    let shown = sheet.lines.iter().take(ROWS).flat_map(|(_, figures)| figures);
    let rows = shown
        .map(|(series, figure)| vec![count(figure.readings), legend.span(series, figure), label(series)]);
    let header = ["readings", "range", "program's value"];
    Some(grid(&header, rows.collect(), |column| column < 2) + &footer(sheet, ROWS, legend))
}

/// For the summary of `run`.
pub fn in_short(job: &Figures) -> Option<String> {
    let mut legend = Legend::default();
    let shown = job.iter().take(IN_SHORT_FORM);
    let shown = shown.map(|(series, figure)| format!("{} {}", label(series), legend.cell(series, figure)));
    let more = (job.len() > IN_SHORT_FORM).then(|| format!("{} more", job.len() - IN_SHORT_FORM));
    let shown = shown.chain(more).collect::<Vec<_>>().join(", ");
    (!job.is_empty()).then(|| format!("  Counters {shown}\n{}", legend.explain("           ")))
}

fn footer<K>(sheet: &Sheet<K>, shown: usize, legend: Legend) -> String {
    let mut text = String::new();
    if let more @ 1.. = (sheet.lines.len() + sheet.unlisted).saturating_sub(shown) {
        text += &format!("({} not shown)\n", counted(more as i64, "other", "others"));
    }
    if !sheet.exact {
        text += "note: too many to hold, so a line may lack some readings; `wakeline query` is exact\n";
    }
    text + &legend.explain("note: ")
}

fn image(image: &Image, sheet: &Sheet<Image>) -> String {
    let mut text = image.rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
    text += &names::name(&image.command, 32);
    text.extend(image.pid.map(|pid| format!(" [{pid}]")));
    if sheet.lines.iter().any(|(other, _)| other.host != image.host) {
        text += &format!(" on {}", names::name(&image.host, 24));
    }
    text
}

fn label(series: &Series) -> String {
    short(&series.name) + &dimensions(series)
}

/// Such as ` (sda)`. A number says little without its key.
fn dimensions(series: &Series) -> String {
    let Some(text) = &series.dimensions else { return "".into() };
    let values = serde_json::from_str::<serde_json::Map<_, _>>(text).map(|object| {
        let word = |(key, value): (&String, &serde_json::Value)| {
            value.as_str().map_or_else(|| format!("{key} {value}"), String::from)
        };
        object.iter().map(word).collect::<Vec<_>>().join(" ")
    });
    format!(" ({})", short(values.as_ref().unwrap_or(text)))
}

fn short(text: &str) -> String {
    names::name(&Some(text.into()), 40)
}
