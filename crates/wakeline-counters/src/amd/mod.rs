//! What a host has of AMD's, found out without starting any of it.

mod topology;
mod visible;

pub use topology::{Gpu, gpus, has_driver};
pub use visible::visible;

use std::env;
use std::path::PathBuf;

const USUAL_FOLDERS: [&str; 6] = [
    "/opt/rocm/lib",
    "/usr/local/lib",
    "/usr/lib64",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib",
];

/// The library of one of these names in the ROCm that the environment chooses.
pub fn find_library(names: &[&str]) -> Option<PathBuf> {
    let listed = |variable| -> Vec<PathBuf> {
        let list = env::var_os(variable).unwrap_or_default();
        env::split_paths(&list).filter(|folder| folder.is_absolute()).collect()
    };
    let chosen = listed("ROCM_PATH").into_iter().map(|root| root.join("lib"));
    let beside_programs = listed("PATH").into_iter().map(|programs| programs.with_file_name("lib"));
    let folders = listed("LD_LIBRARY_PATH").into_iter().chain(chosen).chain(beside_programs);
    folders
        .chain(USUAL_FOLDERS.map(PathBuf::from))
        .find_map(|folder| names.iter().map(|name| folder.join(name)).find(|path| path.is_file()))
}
