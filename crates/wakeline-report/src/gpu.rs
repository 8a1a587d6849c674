//! The parts of the text report and of the short form that show GPUs.

use crate::grid::grid;
use crate::names;
use crate::text::{Column, NAME_WIDTH, bar, ranking, site};
use crate::units::{bytes, counted, percent, share, time};
use wakeline_analysis::{Device, Gpu, GpuLines, Overview, Ranking, Site, Summary};

const STALLS: usize = 2;

pub fn device_name<'a>(gpu: &Gpu, mut all: impl Iterator<Item = &'a Gpu>) -> String {
    let number = gpu.device.map_or("(unknown)".into(), |number| number.to_string());
    let has_other_hosts = all.any(|other| other.host != gpu.host);
    if has_other_hosts { format!("{number} on {}", names::name(&gpu.host, NAME_WIDTH)) } else { number }
}

pub fn devices(devices: &[Device]) -> Option<String> {
    devices.first()?;
    let rows = devices.iter().map(|device| {
        let (share, peak) = (device.busy_share(), device.peak_bytes.map_or("-".into(), bytes));
        let name = device_name(&device.gpu, devices.iter().map(|device| &device.gpu));
        vec![
            time(device.busy_ns),
            format!("{:8}", bar(share)),
            percent(share),
            time(device.idle_ns),
            peak,
            name,
        ]
    });
    let header = ["busy", "", "share", "idle", "peak memory", "GPU"];
    Some(grid(&header, rows.collect(), |column| column != 1 && column != 5))
}

pub fn by_region(Summary { overview, .. }: &Summary, columns: &[Column]) -> Option<String> {
    overview.gpu.regions.top.iter().find(|(region, _)| region.name.is_some())?;
    ranking("GPU work launched in region", &overview.gpu.regions, columns, |region| match region.name {
        Some(_) => names::name(&region.name, NAME_WIDTH),
        None => "(none)".into(),
    })
}

pub fn by_site(sites: &Ranking<Site>, columns: &[Column]) -> Option<String> {
    sites.top.iter().find(|(site, _)| site.function.is_some())?;
    ranking("GPU work launched from", sites, columns, site)
}

pub fn lines(GpuLines { lines, stalls }: &GpuLines) -> Option<String> {
    let of_all: Column = ("share", &|totals, _| percent(share(totals.time_ns, lines.all.time_ns)));
    let reasons: Column = ("stalled by", &|totals, place| {
        place.map(|place| main_stalls(&stalls[place], totals.time_ns, STALLS)).unwrap_or_default()
    });
    ranking("line sampled on GPU", lines, &[of_all, reasons], line)
}

fn main_stalls(stalls: &[(Option<String>, i64)], all_ns: i64, most: usize) -> String {
    let shown = stalls.iter().take(most);
    let shown =
        shown.map(|(stall, ns)| format!("{} {}", names::name(stall, 24), percent(share(*ns, all_ns))));
    shown.collect::<Vec<_>>().join(", ")
}

fn line(Site { function, file, line }: &Site) -> String {
    names::located(&Some(names::kernel(function, 40)), 40, file, *line)
}

pub fn in_short(Overview { gpu, .. }: &Overview) -> Option<String> {
    let busy = gpu.kernels.top.first().map(|(kernel, longest)| {
        let sum = |part: fn(&Device) -> i64| time(gpu.devices.iter().map(part).fold(0, i64::saturating_add));
        let peak = gpu.devices.iter().filter_map(|device| device.peak_bytes).max();
        format!(
            "{} busy, {} idle on {}{}; most in {} ({})",
            sum(|device| device.busy_ns),
            sum(|device| device.idle_ns),
            counted(gpu.devices.len() as i64, "device", "devices"),
            peak.map(|peak| format!(", peak {}", bytes(peak))).unwrap_or_default(),
            names::kernel(&kernel.name, 40),
            time(longest.time_ns),
        )
    });
    let region = gpu.regions.top.iter().find(|(region, _)| region.name.is_some()).map(|(region, work)| {
        let part = percent(share(work.time_ns, gpu.regions.all.time_ns));
        format!("{part} launched in {}", names::name(&region.name, 40))
    });
    let GpuLines { lines, stalls } = &gpu.sampled;
    let hottest = lines.top.first().zip(stalls.first()).map(|((site, own), stalls)| {
        let part = percent(share(own.time_ns, lines.all.time_ns));
        format!("{part} of samples in {}; {}", line(site), main_stalls(stalls, own.time_ns, 1))
    });
    let parts: Vec<_> = [busy, region, hottest].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| format!("  GPU      {}\n", parts.join("\n           ")))
}
