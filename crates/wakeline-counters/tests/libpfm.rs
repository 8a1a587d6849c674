//! Compares the presets' codes with libpfm4's, for cores that this machine need not have.
//!
//! The library takes its core from `LIBPFM_FORCE_PMU` once, so each core gets a process. It knows only
//! the cores of the architecture that it was built for; `LD_LIBRARY_PATH` chooses another build.

use perf_event_open_sys::bindings::PERF_TYPE_RAW;
use std::io::Write;
use std::process::Command;
use wakeline_counters::cpu::{Core, Encoding, native_event, native_pmus};

const FORCED: &str = "LIBPFM_FORCE_PMU";
const COMPARED: &str = "all codes agree";

fn names_in_libpfm(core: Core) -> &'static [&'static str] {
    match core {
        Core::Skylake => &["skl", "skx", "clx"],
        Core::IceLake => &["icl", "icx"],
        Core::SapphireRapids => &["spr", "emr", "gnr"],
        Core::Zen2 => &["amd64_fam17h_zen2"],
        Core::Zen3 => &["amd64_fam19h_zen3"],
        Core::Zen4 => &["amd64_fam19h_zen4"],
        Core::Zen5 => &["amd64_fam1ah_zen5"],
        Core::Neoverse => &["arm_n1", "arm_n2", "arm_v1", "arm_v2"],
    }
}

fn every_pmu() -> impl Iterator<Item = (Core, &'static str)> {
    Core::ALL.into_iter().flat_map(|core| names_in_libpfm(core).iter().map(move |pmu| (core, *pmu)))
}

/// Gets past the test runner, which hides what a passing test prints.
fn say(line: &str) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

fn code_in_libpfm(core: Core, name: &str) -> Result<[u64; 3], String> {
    let code =
        |name: &str| native_event(name).unwrap_or(Err("no such event".into())).map(|event| event.config);
    match name.split_once(':') {
        Some(("LONGEST_LAT_CACHE", "REFERENCE")) if core == Core::IceLake => {
            code("LONGEST_LAT_CACHE:REFERENCES")
        }
        // From Ice Lake on it takes these masks one at a time, though Intel's own `4_FLOPS` and `VECTOR` are unions.
        Some((event @ "FP_ARITH_INST_RETIRED", masks)) => masks.split(':').try_fold([0; 3], |union, mask| {
            let part = code(&format!("{event}:{mask}"))?;
            Ok(std::array::from_fn(|word| union[word] | part[word]))
        }),
        _ => code(name),
    }
}

fn compare(core: Core) {
    let mut wrong = Vec::new();
    for encoding in Encoding::all_for(Some(core)) {
        // Forcing a core turns off the library's `perf::` events, whose codes are the kernel's own constants.
        for (_, ours) in encoding.terms.iter().filter(|(_, ours)| ours.event.kind == PERF_TYPE_RAW) {
            let theirs = code_in_libpfm(core, ours.name);
            if theirs != Ok(ours.event.config) {
                let (preset, name, code) = (encoding.preset, ours.name, ours.event.config);
                wrong.push(format!("PAPI_{preset}: {name} is {code:x?}, but libpfm4 has {theirs:x?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
    say(COMPARED);
}

#[test]
#[ignore = "needs libpfm4"]
fn presets_have_libpfms_codes() {
    if let Ok(forced) = std::env::var(FORCED) {
        let (core, _) = every_pmu().find(|(_, pmu)| *pmu == forced).expect("a core with presets");
        if native_pmus().is_some_and(|known| known.contains(&forced)) {
            compare(core);
        }
        return;
    }
    let (mut checked, mut skipped, mut failures) = (Vec::new(), Vec::new(), String::new());
    for (core, pmu) in every_pmu() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let child = child
            .args(["--exact", "presets_have_libpfms_codes", "--ignored", "--nocapture"])
            .env(FORCED, pmu);
        let output = child.output().unwrap();
        let (label, said) = (format!("{} ({pmu})", core.name()), String::from_utf8_lossy(&output.stderr));
        if !output.status.success() {
            failures += &format!("{label}, {}: {said}\n", output.status);
        } else if said.contains(COMPARED) {
            checked.push(label);
        } else {
            skipped.push(label);
        }
    }
    say(&format!("checked against libpfm4: {}", checked.join(", ")));
    if !skipped.is_empty() {
        say(&format!("skipped, since this libpfm4 does not know them: {}", skipped.join(", ")));
    }
    assert!(failures.is_empty(), "{failures}");
    assert!(!checked.is_empty(), "no core was checked: is libpfm4 installed?");
}
