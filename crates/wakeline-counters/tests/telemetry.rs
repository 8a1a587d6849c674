//! The readers of the host, on made-up files of hardware and kernels that a test machine may lack.

use std::fs;
use std::os::unix::fs::symlink;
use tempfile::TempDir;
use wakeline_counters::telemetry::{self, Host};

const SECOND: u64 = 1_000_000_000;

struct Machine(TempDir);

impl Machine {
    fn with(files: &[(&str, &str)]) -> Self {
        let machine = Self(TempDir::new().unwrap());
        machine.set(files);
        machine
    }

    fn set(&self, files: &[(&str, &str)]) {
        for (path, text) in files {
            let path = self.0.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }

    /// The readings over a time in which these files change.
    fn change(&self, elapsed_ns: u64, files: &[(&str, &str)]) -> Vec<String> {
        let mut host = Host::open(self.0.path());
        self.set(files);
        let show = |reading: telemetry::Reading| {
            format!("{}{} {}", reading.metric.name(), reading.dimensions.unwrap_or_default(), reading.value)
        };
        host.read(elapsed_ns).into_iter().map(show).collect()
    }
}

#[test]
fn what_is_missing_or_damaged_has_no_readings() {
    let files = [
        ("proc/stat", "cpu  0 0 0 0 0 0 0 0\n"),
        ("proc/meminfo", "MemTotal: 5 kB\n"),
        ("proc/net/dev", "x:"),
    ];
    assert_eq!(Machine::with(&files).change(SECOND, &[]), [""; 0]);
}

#[test]
fn energy_wraps_around_and_domains_do_not_overlap() {
    let machine = Machine::with(&[]);
    let file = |zone: &str, name: &str| format!("sys/class/powercap/intel-rapl{zone}/{name}");
    let zones =
        [(":0", "package-0"), (":0:0", "core"), (":0:1", "dram"), (":1", "psys"), ("-mmio:0", "package-0")];
    for (zone, name) in zones {
        machine.set(&[
            (&file(zone, "name"), name),
            (&file(zone, "energy_uj"), "65000000000\n"),
            (&file(zone, "max_energy_range_uj"), "65002000000\n"),
        ]);
    }
    let (package, dram) = (file(":0", "energy_uj"), file(":0:1", "energy_uj"));
    assert_eq!(
        machine.change(SECOND, &[(&package, "3000000\n"), (&dram, "65000500000\n")]),
        [r#"host.energy{"domain":"package-0"} 5"#, r#"host.energy{"domain":"package-0/dram"} 0.5"#]
    );
    assert_eq!(machine.change(3600 * SECOND, &[(&package, "4000000\n")]), [""; 0]);
}

#[test]
fn a_disk_counts_once() {
    let statistics = |amount: u32| {
        let line = |name| format!("8 0 {name} 1 0 {amount} 0 1 0 {} 0 0 {amount} 0\n", 2 * amount);
        ["nvme0c0n1", "nvme0n1", "nvme0n1p1", "dm-0"].map(line).concat()
    };
    let machine = Machine::with(&[
        ("proc/diskstats", &statistics(10)),
        ("sys/block/nvme0c0n1/device", ""),
        ("sys/block/dm-0/size", ""),
        ("sys/devices/nvme-subsystem/nvme0n1/device", ""),
    ]);
    symlink("../devices/nvme-subsystem/nvme0n1", machine.0.path().join("sys/block/nvme0n1")).unwrap();
    assert_eq!(
        machine.change(SECOND, &[("proc/diskstats", &statistics(12))]),
        [
            r#"host.disk_read{"disk":"nvme0c0n1"} 1024"#,
            r#"host.disk_written{"disk":"nvme0c0n1"} 2048"#,
            r#"host.disk_busy{"disk":"nvme0c0n1"} 2000000"#
        ]
    );
    assert_eq!(machine.change(SECOND, &[("proc/diskstats", &statistics(1))]), [""; 0]);
}

#[test]
fn throttling_is_that_of_the_ancestor_with_the_quota() {
    let machine = Machine::with(&[
        ("proc/self/cgroup", "0::/job/step\n"),
        ("proc/self/mountinfo", "1 0 0:1 / /cg rw shared:1 - cgroup2 cgroup2 rw\n"),
        ("cg/job/step/cpu.max", "max 100000\n"),
        ("cg/job/step/cpu.stat", "nr_throttled 0\nthrottled_usec 0\n"),
        ("cg/job/cpu.max", "50000 100000\n"),
        ("cg/job/cpu.stat", "nr_throttled 1\nthrottled_usec 10\n"),
    ]);
    assert_eq!(
        machine.change(SECOND, &[("cg/job/cpu.stat", "nr_throttled 3\nthrottled_usec 17\n")]),
        [
            r#"host.cgroup_throttled{"cgroup":"/job"} 7000"#,
            r#"host.cgroup_throttled_periods{"cgroup":"/job"} 2"#
        ]
    );
}

#[test]
fn throttling_in_a_container_of_version_1() {
    let mounts = "1 0 0:1 /box /set rw - cgroup cgroup rw,cpuset\n2 0 0:2 /box /cpu rw - cgroup cgroup rw,cpu,cpuacct\n";
    let machine = Machine::with(&[
        ("proc/self/cgroup", "3:cpuset:/box\n2:cpu,cpuacct:/box\n0::/\n"),
        ("proc/self/mountinfo", mounts),
        ("cpu/cpu.cfs_quota_us", "50000\n"),
        ("cpu/cpu.stat", "nr_throttled 1\nthrottled_time 10\n"),
    ]);
    let readings = machine.change(SECOND, &[("cpu/cpu.stat", "nr_throttled 1\nthrottled_time 17\n")]);
    assert_eq!(readings[0], r#"host.cgroup_throttled{"cgroup":"/box"} 7"#);
}

#[test]
fn a_dimension_is_escaped_as_in_a_derived_row() {
    let machine = Machine::with(&[("proc/net/dev", "a\\b: 1\n")]);
    let readings = machine.change(SECOND, &[("proc/net/dev", "a\\b: 3\n")]);
    assert_eq!(readings, [r#"host.network_received{"interface":"a\\b"} 2"#]);
}

#[test]
fn frequency_is_the_mean_of_the_policies_that_answer() {
    let machine = Machine::with(&[
        ("sys/devices/system/cpu/cpufreq/policy0/scaling_cur_freq", "2000000\n"),
        ("sys/devices/system/cpu/cpufreq/policy1/scaling_cur_freq", "<unknown>\n"),
        ("sys/devices/system/cpu/cpufreq/policy2/scaling_cur_freq", "3000000\n"),
    ]);
    let mut host = Host::open(machine.0.path());
    // A busy machine reads one at a time.
    let [.., readings] = [(); 3].map(|()| host.read(SECOND));
    assert_eq!(readings[0].value, 2.5e9);
}

#[test]
fn every_name_is_probed_and_documented() {
    let (probed, docs) = (telemetry::probe(), include_str!("../../../docs/telemetry.md"));
    assert!(telemetry::names().all(|name| docs.contains(&format!("| `{name}` |"))));
    for wanted in ["process.cpu_user", "process.rss", "host.memory_used"] {
        assert_eq!(probed.iter().find(|(name, ..)| *name == wanted).unwrap().3, Ok(()));
    }
}
