//! Events written `pmu/terms/`, which the kernel describes under /sys.

use super::definition::{Definition, Undefined};
use super::refusal::SEE_LIST;
use super::{Event, Refusal};
use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = "/sys/bus/event_source/devices";

/// The starts of names that are no slip, though this machine may lack them.
const CORE_SOURCES: [&str; 5] = ["cpu", "cpu_core", "cpu_atom", "armv8_", "armv9_"];
const SYSTEM_WIDE_SOURCES: [&str; 10] = [
    "power",
    "power_core",
    "uncore_",
    "cstate_",
    "amd_l3",
    "amd_df",
    "amd_umc_",
    "arm_cmn_",
    "arm_dsu_",
    "nvidia_",
];
const MSR_EVENTS: [&str; 8] =
    ["tsc", "aperf", "mperf", "pperf", "smi", "ptsc", "irperf", "cpu_thermal_margin"];

/// One of the kernel's PMUs.
pub struct Source {
    pub name: String,
    folder: PathBuf,
}

fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

fn number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

impl Source {
    pub fn all() -> impl Iterator<Item = Self> {
        file_names(ROOT.as_ref()).into_iter().map(|name| Self { folder: Path::new(ROOT).join(&name), name })
    }

    pub fn of_kind(kind: u32) -> Option<Self> {
        Self::all().find(|source| source.kind() == Some(kind))
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.folder.join(file)).ok().map(|text| text.trim().into())
    }

    fn kind(&self) -> Option<u32> {
        self.read("type")?.parse().ok()
    }

    pub fn is_system_wide(&self) -> bool {
        self.folder.join("cpumask").exists()
    }

    pub fn events(&self) -> Vec<String> {
        // The files with a suffix tell of an event's unit and scale.
        file_names(&self.folder.join("events")).into_iter().filter(|name| !name.contains('.')).collect()
    }

    pub fn define(&self, terms: &str) -> Result<Definition, Undefined> {
        let kind = self.kind().ok_or_else(|| Refusal::new(format!("{ROOT} cannot be read"), SEE_LIST))?;
        let (mut event, mut factor, mut unit) = (Event::new(kind, 0), 1.0, None);
        let events = self.events();
        for term in terms.split(',').map(str::trim) {
            let Some(name) = events.iter().find(|name| name.eq_ignore_ascii_case(term)) else {
                self.set(term, &mut event)?;
                continue;
            };
            let read = |suffix| self.read(&format!("events/{name}{suffix}"));
            read("").unwrap_or_default().split(',').try_for_each(|term| self.set(term, &mut event))?;
            factor = read(".scale").and_then(|scale| scale.parse().ok()).unwrap_or(1.0);
            unit = read(".unit");
        }
        let mut definition = Definition::of(event);
        (definition.terms[0].1, definition.unit) = (factor, unit.or(definition.unit));
        Ok(definition)
    }

    /// Applies `field=value`, or a bare `field`, which means 1.
    fn set(&self, term: &str, event: &mut Event) -> Result<(), Undefined> {
        let (field, value) = field_and_value(term)?;
        let fields = file_names(&self.folder.join("format"));
        let format = match field {
            "config" | "config1" | "config2" => Some(format!("{field}:0-63")),
            _ if fields.iter().any(|known| known == field) => self.read(&format!("format/{field}")),
            _ => None,
        };
        let format = format.ok_or_else(|| match self.name.as_str() {
            "msr" if MSR_EVENTS.contains(&field) => {
                Refusal::new("this CPU, or its hypervisor, does not offer that register", SEE_LIST).into()
            }
            _ if term.contains('=') => {
                Undefined::Malformed(format!("the fields of {} are {}", self.name, fields.join(", ")))
            }
            _ => Undefined::Unknown,
        })?;
        deposit(&format, value, &mut event.config)
            .ok_or_else(|| Undefined::Malformed(format!("{value:#x} does not fit in {field} ({format})")))
    }
}

fn field_and_value(term: &str) -> Result<(&str, u64), Undefined> {
    let (field, value) = term.split_once('=').unwrap_or((term, "1"));
    let parts = Some(field.trim()).filter(|field| !field.is_empty()).zip(number(value.trim()));
    parts.ok_or_else(|| {
        Undefined::Malformed("write a name or FIELD=NUMBER, as in cpu/event=0xc2,umask=1/".into())
    })
}

/// Spreads `value` over the bits that a format such as `config:0-7,32-35` names.
fn deposit(format: &str, mut value: u64, config: &mut [u64; 3]) -> Option<()> {
    let (word, ranges) = format.split_once(':')?;
    let word = &mut config[["config", "config1", "config2"].iter().position(|name| *name == word)?];
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        for bit in first.parse::<u32>().ok()?..=last.parse().ok()? {
            *word = *word & !1u64.checked_shl(bit)? | (value & 1) << bit;
            value >>= 1;
        }
    }
    (value == 0).then_some(())
}

/// The arguments are in lower case.
pub fn define(name: &str, terms: &str) -> Result<Definition, Undefined> {
    if let Some(source) = Source::all().find(|source| source.name.eq_ignore_ascii_case(name)) {
        return source.define(terms);
    }
    terms.split(',').try_for_each(|term| field_and_value(term).map(drop))?;
    let is_among = |known: &[&str]| {
        known.iter().any(|known| name == *known || known.ends_with('_') && name.starts_with(known))
    };
    let absent = || Refusal::new(format!("this machine has no PMU called {name}"), SEE_LIST);
    Err(if is_among(&SYSTEM_WIDE_SOURCES) {
        Refusal::system_wide(name).into()
    } else if is_among(&CORE_SOURCES) {
        Undefined::NotOnThisCpu(absent())
    } else if name == "msr" && MSR_EVENTS.contains(&terms) {
        absent().into()
    } else {
        Undefined::Unknown
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_go_where_the_format_files_say() {
        let folder = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("type", "4"),
            ("format/event", "config:0-7,32-35"),
            ("format/umask", "config:8-15"),
            ("format/edge", "config:18"),
            ("format/ldlat", "config1:0-15"),
            ("events/loads", "event=0xcd,umask=0x1,ldlat=3"),
            ("events/loads.scale", "64"),
            ("events/loads.unit", "Bytes"),
        ] {
            let path = folder.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        let source = Source { name: "cpu".into(), folder: folder.path().into() };
        let config = |terms| source.define(terms).ok().map(|definition| definition.terms[0].0.config);
        assert_eq!(config("event=0x1c2, umask=1,edge"), Some([0x1_0004_01c2, 0, 0]));
        assert_eq!(config("loads,ldlat=4"), Some([0x1cd, 4, 0]));
        assert_eq!(config("config2=7"), Some([0, 0, 7]));
        for wrong in ["umask=256", "mask=1", "event=x", "", "../type"] {
            assert_eq!(config(wrong), None, "{wrong}");
        }
        let loads = source.define("loads").unwrap();
        assert_eq!((loads.terms[0].1, loads.unit.as_deref()), (64.0, Some("Bytes")));
    }

    #[test]
    fn only_the_clocks_of_the_software_pmu_count_nanoseconds() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("type"), "1\n").unwrap();
        let source = Source { name: "software".into(), folder: folder.path().into() };
        let units = ["config=1", "config=2"].map(|terms| source.define(terms).unwrap().unit);
        assert_eq!(units, [Some("ns".into()), None]);
    }
}
