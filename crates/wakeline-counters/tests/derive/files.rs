use crate::{Machine, assert_fails, build, inputs, values};
use wakeline_counters::derive::{Metrics, Reading};

const OLD: &str = "\
WAVES:
  architectures:
    gfx90a/gfx942: {block: SQ, event: 4}
Busy:
  description: Per SIMD
  architectures:
    gfx942:
      expression: reduce(accumulate(WAVES, HIGH_RES),sum)/simd_count
    gfx90a/gfx908:
      expression: Half*4
Half:
  architectures:
    gfx90a: {expression: a/2}
Broken:
  architectures:
    gfx90a:
      expression: 1+WAVSE
";

const NEW: &str = "\
rocprofiler-sdk:
  counters-schema-version: 1
  counters:
  - name: WAVES
    properties: []
    definitions: [{architectures: [gfx90a, gfx942], block: SQ, event: 4}]
  - name: Busy
    definitions:
    - architectures: [gfx942]
      expression: reduce(accumulate(WAVES, HIGH_RES),sum)/simd_count
    - architectures: [gfx90a, gfx908]
      expression: Half*4
  - name: Half
    definitions: [{architectures: [gfx90a], expression: a/2}]
  - name: Broken
    definitions:
    - expression: 1+WAVSE
";

fn load(
    bytes: impl AsRef<[u8]>,
    wanted: &[&str],
    architecture: Option<&'static str>,
) -> Result<Metrics, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run=1.yaml");
    std::fs::write(&path, bytes).unwrap();
    build(&[path.display()], wanted, &Machine { architecture })
}

#[test]
fn both_schemas_are_libraries() {
    for text in [OLD, NEW] {
        assert!(load(text, &["a"], None).unwrap().is_empty());
        assert!(load(text.replace("version: 1", "version: '1'"), &[], None).is_ok());
        let basic = load(text, &["waves", "a"], None).unwrap();
        assert!(!basic.defines("waves") && basic.is_only_in_file("waves") && !basic.is_only_in_file("a"));

        let countable = load(text, &["busy", "BUSY"], None).unwrap();
        assert_eq!(countable.each().map(|(name, _)| name).collect::<Vec<_>>(), ["busy"]);
        assert_eq!(values(&countable, &[Reading::new("a", Some(3.0))]), [Some(6.0)]);

        let chosen = load(text, &["Busy"], Some("gfx942:xnack-")).unwrap();
        let level = "accumulate(WAVES,HIGH_RES)";
        assert!(chosen.is_only_in_file(level));
        assert_eq!(values(&chosen, &[Reading::new(level, Some(32.0))]), [Some(2.0)]);
        assert_eq!(inputs(&load(text.replace("a/2", "absent/2"), &["Busy"], None).unwrap()), [level]);

        assert_fails(load(text, &["Busy"], Some("gfx908")), "Half has no definition for gfx908");
        assert_fails(load(text, &["Broken"], None), "run=1.yaml:17): \"WAVSE\"");
        assert_fails(load(text, &["Broken"], None), "did you mean WAVES?");
    }
}

#[test]
fn letter_case_decides_only_between_twins() {
    let twins = OLD.replace("Broken", "HALF").replace("1+WAVSE", "b/2");
    assert_eq!(inputs(&load(&twins, &["HALF", "Half"], None).unwrap()), ["b", "a"]);
    assert_fails(load(&twins, &["half"], None), "could be HALF or Half");
}

#[test]
fn files_from_windows_are_read() {
    let text = format!("\u{feff}{}", NEW.replace('\n', "\r\n"));
    let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), wide] {
        assert_eq!(inputs(&load(bytes, &["Busy"], None).unwrap()), ["a"]);
    }
}

#[test]
fn a_bad_file_is_refused() {
    assert_fails(load("", &[], None), "defines no counters");
    assert_fails(load("A:\n  architectures: [", &[], None), "line 2");
    assert_fails(load("delay: 2s", &[], None), "not a valid file of counters");
    assert_fails(load(b"A: \xff", &[], None), "not UTF-8");
    assert_fails(load(OLD.replace(", event: 4", ""), &[], None), "run=1.yaml:3 is incomplete");
    assert_fails(load(NEW.replace("version: 1", "version: 2"), &[], None), "version 2");
    assert_fails(load(" ".repeat(5 << 20), &[], None), "larger than 4 MiB");
}
