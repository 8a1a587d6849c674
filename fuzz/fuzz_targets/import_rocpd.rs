//! Imports the input as a rocpd database. Its seeds are in `tests/fixtures/import/rocpd`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("1_results.db");
    std::fs::write(&file, input).unwrap();
    let _ = wakeline_formats::import::import(&[file], &folder.path().join("trace"), false);
});
