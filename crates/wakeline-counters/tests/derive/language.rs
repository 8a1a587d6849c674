use crate::{assert_fails, constants, evaluate, given, inputs, values};
use wakeline_counters::derive::{Dimensions, Reading};

fn on(name: &str, dimension: &str, place: &str, value: f64) -> Reading {
    Reading { dimensions: Dimensions::from_iter([(dimension, place)]), ..Reading::new(name, Some(value)) }
}

#[test]
fn arithmetic_has_the_usual_rules_and_no_infinities() {
    let readings = [Reading::new("A", Some(12.0)), Reading::new("b", Some(3.0)), Reading::new("c", None)];
    for (text, expected) in [
        ("a - b - 1", Some(8.0)),
        ("a/b/2", Some(2.0)),
        ("1+a*-b", Some(-35.0)),
        ("--a+.5+1.e1+25E-2", Some(22.75)),
        ("a*1e9/DUR_NS/4 // a comment\n+1", Some(4.0)),
        ("Reduce(a, AVG)", Some(12.0)),
        ("a/(b - 3)", None),
        ("1/(a/0)", None),
        ("0*c", None),
        ("1e308*a", None),
    ] {
        assert_eq!(values(&given(&[format!("x={text}")]).unwrap(), &readings), [expected], "{text}");
    }
    assert_eq!(values(&given(&["x=a+faults"]).unwrap(), &readings), []);
}

#[test]
fn the_longest_known_name_wins() {
    for (text, expected) in [
        ("a-b", &["a-b"][..]),
        ("b-a-2", &["b", "a"]),
        ("Page-Faults/task-clock/page-faults", &["Page-Faults", "task-clock"]),
        ("msr/tsc//cycles:u//comment", &["msr/tsc/", "cycles:u"]),
        ("perf::PAGE-FAULTS-gpu.dram_read_bytes", &["perf::PAGE-FAULTS", "gpu.dram_read_bytes"]),
        ("cpu/event=0x3c/*'odd+name'-\"a\"-b", &["cpu/event=0x3c/", "odd+name", "a", "b"]),
    ] {
        assert_eq!(inputs(&given(&[format!("x={text}")]).unwrap()), expected, "{text}");
    }
}

#[test]
fn metrics_use_one_another_and_may_take_a_counters_name() {
    let metrics = given(&["x=Faults+1", "faults=faults*2"]).unwrap();
    assert!(metrics.defines("X") && !metrics.defines("a"));
    assert_eq!(values(&metrics, &[Reading::new("faults", Some(5.0))]), [Some(11.0), Some(10.0)]);
}

#[test]
fn an_error_points_at_the_place() {
    assert_eq!(
        given(&["x=2*pag-faults/task-clock"]).unwrap_err(),
        "in the metric x: \"pag-faults\" is not a known counter, metric or constant\n  2*pag-faults/task-clock\n    ^\n\
         hint: did you mean page-faults? `wakeline list counters` shows the counters"
    );
    for (word, part) in [
        ("x=msr/tcs//a", "did you mean msr/tsc/?"),
        ("x=cycles:uu", "\"cycles:uu\" is not"),
        ("x=", "found the end"),
        ("x=(a", "expected ')'"),
        ("x=a)", "closes nothing"),
        ("x=a b", "expected an operator"),
        ("x=2a", "2a is not a number"),
        ("x=1e999", "too large"),
        ("x='a", "not closed"),
        ("x=max(a,b)", "max is not a function"),
        ("x=reduce(a,mean)", "one of sum"),
        ("x=select(a,[d=[3:1]])", "not a range"),
        ("x=accumulate(a,HIGH_RES)", "cannot be accumulated"),
        (
            "x=disk.read+net.sent",
            "[disk] where the right has [interface]\n  disk.read+net.sent\n           ^",
        ),
        ("x=reduce(disk.read,sum,[disc])", "no dimension disc"),
        ("=a", "cannot be the name"),
        ("a/b", "cannot read a/b"),
    ] {
        assert_fails(given(&[word]), part);
    }
    assert_fails(given(&["x=y", "y=1+z", "z=Y"]), "cycle: y -> z -> y");
    assert_fails(given(&["x=1", "X=2"]), "defined twice");
}

#[test]
fn limits_hold_and_shared_definitions_are_worked_out_once() {
    let nested = |depth| [format!("x={}a{}", "(".repeat(depth), ")".repeat(depth))];
    assert!(given(&nested(64)).is_ok());
    assert_fails(given(&nested(65)), "more than 64 deep");
    assert_fails(given(&nested(100_000)), "longer than 16 KiB");
    assert_fails(given(&[format!("x=1{}", "+1".repeat(3000))]), "more than 4096");

    let doubling = |length: usize| -> Vec<String> {
        (0..length).map(|n| if n == 0 { "m0=a".into() } else { format!("m{n}=m{0}+m{0}", n - 1) }).collect()
    };
    let results = values(&given(&doubling(64)).unwrap(), &[Reading::new("a", Some(1.0))]);
    assert_eq!(results[63], Some(2_f64.powi(63)));
    assert_fails(given(&doubling(65)), "more than 64 deep");
    assert_fails(given(&doubling(20_000).into_iter().rev().collect::<Vec<_>>()), "more than 64 deep");
}

#[test]
fn dimensions_may_be_texts() {
    let readings = [on("a", "disk", "sdb", 2.0), on("a", "disk", "s\"a", 6.0)];
    let shares = evaluate(&given(&["x=a/reduce(a,sum)"]).unwrap(), &readings);
    let shares: Vec<_> = shares.iter().map(|one| (one.dimensions.to_json().unwrap(), one.value)).collect();
    assert_eq!(shares, [(r#"{"disk":"s\"a"}"#.into(), Some(0.75)), (r#"{"disk":"sdb"}"#.into(), Some(0.25))]);
    let chosen = given(&["x=select(a,[DISK=sdb])-select(a,[disk=['s\"a']])"]).unwrap();
    assert_eq!(evaluate(&chosen, &readings), [Reading::new("x", Some(-4.0))]);
}

#[test]
fn a_gpus_only_instance_acts_as_a_number() {
    let at = |name, index: u64, value| Reading {
        dimensions: Dimensions::from_iter([("DIMENSION_INSTANCE", index)]),
        ..Reading::new(name, Some(value))
    };
    let readings = [at("a", 0, 12.0), at("b", 0, 2.0), at("b", 1, 3.0)];
    assert_eq!(values(&given(&["x=a/b"]).unwrap(), &readings), [Some(6.0), Some(4.0)]);
}

#[test]
fn a_late_mismatch_is_null_and_is_reported() {
    let (readings, mut reports) = ([on("a", "disk", "sda", 1.0), on("b", "disk", "sdb", 1.0)], Vec::new());
    let metrics = given(&["x=a+b"]).unwrap();
    let results = metrics.evaluate_reporting(&readings, &constants, &mut |one| reports.push(one.to_string()));
    assert_eq!(results, [Reading::new("x", None)]);
    assert!(
        reports.len() == 1 && reports[0].contains("{\"disk\":\"sdb\"}\n  a+b\n   ^\nhint"),
        "{reports:?}"
    );
}
