//! Imports the input as one of rocprofv3's CSV files. Its seeds are in `tests/fixtures/import/csv`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("1_kernel_trace.csv");
    std::fs::write(&file, input).unwrap();
    let _ = wakeline_formats::import::import(&[file], &folder.path().join("trace"), false);
});
