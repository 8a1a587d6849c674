//! Imports any bytes as a file of trace events. `tests/fixtures/import` holds seeds.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("input");
    std::fs::write(&file, input).unwrap();
    let _ = wakeline_formats::import::import(&[file], &folder.path().join("trace"), false);
});
