//! Names, groups and scaling, against a stand-in for the kernel.

use perf_event_open_sys::bindings::{
    PERF_TYPE_HARDWARE as HARDWARE, PERF_TYPE_HW_CACHE as CACHE, PERF_TYPE_RAW as RAW,
    PERF_TYPE_SOFTWARE as SOFTWARE,
};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use wakeline_counters::cpu::{
    Core, Counter, Encoding, Event, Failure, GroupIncrease, MAX_EVENTS, Plan, Pmu, is_known, names,
};

struct Machine {
    registers: usize,
    allows_kernel: bool,
}

const ROOMY: Machine = Machine { registers: 8, allows_kernel: true };

impl Pmu for Machine {
    fn try_group(&self, events: &[Event]) -> Result<(), Failure> {
        let refused = |code| Err(Failure::Refused(io::Error::from_raw_os_error(code)));
        match events.iter().filter(|event| event.kind != SOFTWARE).count() {
            _ if !self.allows_kernel && events.iter().any(|event| !event.excludes_kernel) => {
                refused(libc::EACCES)
            }
            needed if needed <= self.registers => Ok(()),
            _ if self.registers == 0 => refused(libc::ENOENT),
            _ => Err(Failure::NeverRuns),
        }
    }

    fn try_sampling(&self, _: Event, _: u64) -> io::Result<()> {
        unreachable!("a plan does not sample")
    }
}

impl Machine {
    fn plan(&self, names: &str, together: &[&str]) -> anyhow::Result<Plan> {
        let words = |text: &str| text.split(' ').map(String::from).collect::<Vec<_>>();
        let together: Vec<_> = together.iter().copied().map(words).collect();
        Plan::for_machine(&words(names), &together, Some(Core::IceLake), self)
    }
}

fn event(name: &str) -> Event {
    let plan = ROOMY.plan(name, &[]).unwrap();
    assert_eq!(plan.counters[0].name, name, "it is kept as typed");
    plan.groups[0][0]
}

fn error(name: &str) -> String {
    ROOMY.plan(name, &[]).expect_err(name).to_string()
}

fn groups_of(plan: &Plan, name: &str) -> Vec<usize> {
    let counter = plan.counters.iter().find(|counter| counter.name == name).expect(name);
    let mut groups: Vec<_> = counter.terms.iter().map(|term| term.0).collect();
    groups.dedup();
    groups
}

#[test]
fn each_spelling_gives_the_kernels_code() {
    for (spellings, kind, code) in [
        ("page-faults Faults perf::PAGE-FAULTS PERF::perf_count_sw_page_faults", SOFTWARE, 2),
        ("instructions PAPI_TOT_INS papi_tot_ins perf::INSTRUCTIONS", HARDWARE, 1),
        ("L1-dcache-load-misses perf::PERF_COUNT_HW_CACHE_L1D:READ:MISS", CACHE, 0x1_0000),
        ("llc-stores perf::PERF_COUNT_HW_CACHE_LL:ACCESS:WRITE", CACHE, 0x102),
        ("r01c2 R1C2 r0x1c2", RAW, 0x1c2),
        ("PAPI_L1_DCM", RAW, 0x151),
    ] {
        for name in spellings.split(' ') {
            assert_eq!((event(name).kind, event(name).config), (kind, [code, 0, 0]), "{name}");
        }
    }
}

#[test]
fn modifiers_choose_user_space_or_the_kernel() {
    for (spellings, excludes_user, excludes_kernel) in [
        ("cycles cycles:uk PAPI_TOT_CYC:u:k", false, false),
        ("cycles:u r3c:U cycles:k=0 cycles:u=1:k=0 PAPI_TOT_CYC", false, true),
        ("cycles:k PAPI_TOT_CYC:k", true, false),
    ] {
        for (name, event) in spellings.split(' ').map(|name| (name, event(name))) {
            assert_eq!(
                (event.excludes_user, event.excludes_kernel),
                (excludes_user, excludes_kernel),
                "{name}"
            );
        }
    }
    assert!(error("cycles:u=0:k=0").contains("leaves out both"));
}

#[test]
fn a_pmus_events_are_known_even_where_it_is_absent() {
    for name in ["msr/tsc/", "MSR/TSC/", "cpu/config=0x1c2/u", "power/config=2/"] {
        assert!(is_known(name), "{name}");
    }
    assert!(error("msr/tsc").contains("end it with a slash"));
    assert!(error("msr/tsc/p").contains("only u or k"));
    assert!(error("cpu/event=x/").contains("FIELD=NUMBER"));
    assert!(error("nonesuch/tsc/").contains("no counter is called"));
}

#[test]
fn an_unknown_name_is_an_error_with_the_nearest() {
    for (typed, meant) in
        [("page-fualts", "page-faults"), ("papi_tot_inst", "PAPI_TOT_INS"), ("task_clock", "task-clock")]
    {
        assert!(error(typed).contains(&format!("did you mean {meant}?")), "{}", error(typed));
    }
    for name in ["zzzzzz", "", "r", "r+1", "r10000000000000000", "cycles:x", "PAPI_", "é\0"] {
        assert!(!is_known(name), "{name:?}");
    }
    assert!(!error("zzzzzz").contains("did you mean"));
}

#[test]
fn every_encoded_preset_is_listed() {
    let listed: Vec<_> = names().collect();
    for encoding in Core::ALL.into_iter().flat_map(|core| Encoding::all_for(Some(core))) {
        assert!(listed.contains(&format!("PAPI_{}", encoding.preset)), "{}", encoding.preset);
    }
}

#[test]
fn members_of_a_ratio_share_a_group() {
    let (machine, names) = (Machine { registers: 2, ..ROOMY }, "cycles branches instructions branch-misses");
    let unasked = machine.plan(names, &[]).unwrap();
    assert_ne!(groups_of(&unasked, "cycles"), groups_of(&unasked, "instructions"));
    let plan = machine.plan(names, &["INSTRUCTIONS cycles", "branch-misses branches"]).unwrap();
    assert_eq!(groups_of(&plan, "cycles"), groups_of(&plan, "instructions"));
    assert_eq!(groups_of(&plan, "branches"), groups_of(&plan, "branch-misses"));
    assert_eq!((plan.groups.len(), plan.apart.len()), (2, 0));
}

#[test]
fn a_set_that_does_not_fit_is_counted_apart_and_named() {
    let plan = Machine { registers: 2, ..ROOMY }.plan("r1 r2 r3 PAPI_DP_OPS", &["r1 r2 r3"]).unwrap();
    assert_eq!(plan.apart, [["r1", "r2", "r3"]]);
    assert!(plan.groups.iter().all(|group| group.len() <= 2));
    let terms = plan.counters[3]
        .terms
        .iter()
        .map(|&(group, index, factor)| (plan.groups[group][index].config[0], factor));
    assert_eq!(terms.collect::<Vec<_>>(), [(0x1c7, 1.0), (0x4c7, 2.0), (0x10c7, 4.0), (0x40c7, 8.0)]);
}

#[test]
fn software_never_shares_with_hardware() {
    let plan = ROOMY.plan("page-faults cycles task-clock instructions", &["page-faults cycles"]).unwrap();
    let kinds: Vec<Vec<_>> =
        plan.groups.iter().map(|group| group.iter().map(|event| event.kind).collect()).collect();
    assert_eq!(kinds, [[HARDWARE; 2], [SOFTWARE; 2]]);
    assert!(plan.apart.is_empty());
}

#[test]
fn an_event_is_opened_once_and_there_is_a_limit() {
    let plan = ROOMY.plan("PAPI_LD_INS PAPI_SR_INS PAPI_LST_INS PAPI_LD_INS", &[]).unwrap();
    assert_eq!((plan.counters.len(), plan.groups.concat().len()), (3, 2));
    let raw = |count| (0..count).map(|code| format!("r{code:x}")).collect::<Vec<_>>().join(" ");
    assert!(ROOMY.plan(&raw(MAX_EVENTS), &[]).is_ok());
    assert!(error(&raw(MAX_EVENTS + 1)).contains("several runs"));
}

#[test]
fn without_the_kernel_its_events_are_unavailable_and_others_say_so() {
    let machine = Machine { allows_kernel: false, ..ROOMY };
    let plan = machine.plan("cs migrations cycles:k page-faults task-clock PAPI_TOT_INS", &[]).unwrap();
    let unavailable: Vec<_> = plan.unavailable.iter().map(|(name, _)| name).collect();
    assert_eq!(unavailable, ["cs", "migrations", "cycles:k"]);
    assert!(plan.unavailable.iter().all(|(_, refusal)| refusal.hint.contains("perf_event_paranoid=1")));
    assert_eq!(plan.user_only, ["page-faults"]);
    assert!(plan.groups.concat().iter().all(|event| event.excludes_kernel));
    assert!(ROOMY.plan("cs:u", &[]).unwrap().unavailable[0].1.cause.contains("would read zero"));
}

#[test]
fn a_known_name_that_cannot_be_counted_has_a_cause() {
    let plan = Machine { registers: 0, ..ROOMY }.plan("PAPI_TOT_INS PAPI_TLB_SD page-faults", &[]).unwrap();
    assert_eq!((plan.counters.len(), plan.unavailable.len()), (1, 2));
    assert!(plan.unavailable.iter().all(|(_, refusal)| refusal.cause.contains("no hardware counters")));
    assert!(ROOMY.plan("PAPI_TLB_SD", &[]).unwrap().unavailable[0].1.cause.contains("on Ice Lake"));
}

#[test]
fn values_are_scaled_by_their_groups_time() {
    let increase =
        |enabled_ns, running_ns, value| GroupIncrease { enabled_ns, running_ns, values: vec![value] };
    let counter = |terms: &[_]| Counter { name: String::new(), unit: None, terms: terms.to_vec() };
    let single = counter(&[(0, 0, 1.0)]);
    assert_eq!(single.value(&[increase(100, 100, 7)]), (Some(7.0), 1.0));
    assert_eq!(single.value(&[increase(100, 25, 7)]), (Some(28.0), 0.25));
    assert_eq!(single.value(&[increase(100, 0, 0)]), (None, 0.0), "it never got a turn");
    assert_eq!(single.value(&[increase(0, 0, 0)]), (Some(0.0), 1.0), "the thread slept");
    assert_eq!(single.value(&[]), (None, 0.0));
    let difference = counter(&[(0, 0, 2.0), (1, 0, -1.0)]);
    assert_eq!(difference.value(&[increase(100, 50, 10), increase(100, 25, 3)]), (Some(28.0), 0.25));
    assert_eq!(difference.value(&[increase(100, 100, 1), increase(100, 100, 3)]), (Some(0.0), 1.0));
    assert_eq!(difference.value(&[increase(100, 100, 1), increase(100, 0, 0)]), (None, 0.0));
}

#[test]
fn the_manual_says_which_cores_have_each_preset() {
    let mut cores_by_preset = BTreeMap::<_, Vec<_>>::new();
    for core in Core::ALL {
        for encoding in Encoding::all_for(Some(core)) {
            cores_by_preset.entry(encoding.preset).or_default().push(core.name());
        }
    }
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for (preset, cores) in cores_by_preset {
        let text = if cores.len() == Core::ALL.len() { "All below".into() } else { cores.join(", ") };
        rows.entry((Reverse(cores.len()), text)).or_default().push(format!("`{preset}`"));
    }
    let rows = rows.iter().map(|((_, cores), presets)| format!("| {} | {cores} |\n", presets.join(" ")));
    let table = format!("|---|---|\n{}\n", rows.collect::<String>());
    assert!(include_str!("../../../docs/counter-names.md").contains(&table), "it should have:\n{table}");
}
