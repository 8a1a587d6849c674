//! Finds a CUPTI that suits the program and the driver.
//!
//! Candidates are tried with `dlopen` alone, whose file accesses are not the program's and not traced.

use crate::Cupti;
use std::ffi::{c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::{env, mem};
use wakeline_gpu::loader::{self, Library};

/// Newest first.
const MAJOR_VERSIONS: [c_int; 2] = [13, 12];

pub fn cupti() -> Result<Cupti, String> {
    let mut loaded = Vec::new();
    loader::for_each_object(|object| loaded.push(object.path.to_owned()));

    // Two copies in one process would compete for the driver.
    if let Some(path) = loaded.iter().find(|path| is_named(path, "libcupti"))
        && let Some(library) = Library::already_loaded(path)
    {
        return Cupti::new(library, path);
    }

    search(&loaded)
}

/// For a process that is not the job's, and so has none of its libraries to go by. It looks among the packages
/// of each Python on PATH instead.
pub fn cupti_beside_job() -> Result<Cupti, String> {
    Library::load(Path::new("libcuda.so.1")).ok_or("NVIDIA's driver, libcuda.so.1, is not found")?;
    let programs = env::var_os("PATH").unwrap_or_default();
    let libraries =
        env::split_paths(&programs).filter_map(|folder| folder.parent()?.join("lib").read_dir().ok());
    let pythons =
        libraries.flatten().flatten().map(|entry| entry.path()).filter(|path| is_named(path, "python3"));
    let packages =
        pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name)));
    search(&packages.collect::<Vec<_>>())
}

/// `loaded` are the paths that say where the program's libraries are.
fn search(loaded: &[PathBuf]) -> Result<Cupti, String> {
    let driver = driver_major_version().ok_or("the CUDA driver does not tell its version")?;
    let mut names: Vec<_> = MAJOR_VERSIONS.into_iter().filter(|&major| major <= driver).collect();
    if names.is_empty() {
        return Err(format!("the driver is for CUDA {driver}, and CUPTI 12 or 13 needs a newer one"));
    }
    // The program may yet load the CUPTI that goes with its runtime.
    names.sort_by_key(|major| !loaded.iter().any(|path| is_named(path, &format!("libcudart.so.{major}"))));
    let names: Vec<_> = names.iter().map(|major| format!("libcupti.so.{major}")).collect();

    let folders = folders(loaded);
    for path in names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name))) {
        if let Some(library) = Library::load(&path) {
            return Cupti::new(library, &path);
        }
    }
    Err(format!(
        "found no {} (the driver is for CUDA {driver}) on the loader's path, beside libcudart, \
         under CUDA_HOME, among pip's packages or under /usr/local/cuda",
        names.join(" or ")
    ))
}

fn is_named(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
}

fn driver_major_version() -> Option<c_int> {
    type GetVersion = extern "C" fn(&mut c_int) -> c_int;
    let address = Library::already_loaded(Path::new("libcuda.so.1"))?.symbol("cuDriverGetVersion")?;
    // SAFETY: this is the function's type in cuda.h. It may be called before `cuInit` has returned.
    let get_version = unsafe { mem::transmute::<NonNull<c_void>, GetVersion>(address) };
    let mut version = 0;
    (get_version(&mut version) == 0).then_some(version / 1000)
}

/// Where to look, in order. The empty path stands for the loader's own search.
fn folders(loaded: &[PathBuf]) -> Vec<PathBuf> {
    let in_toolkit = |root: PathBuf| ["lib64", "extras/CUPTI/lib64", "lib"].map(|folder| root.join(folder));
    let in_packages =
        |root: &Path| ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"].map(|folder| root.join(folder));
    // A toolkit keeps the runtime in `lib64`, which is a link to `targets/*/lib`.
    let near_runtime = |folder: &Path| {
        [folder.to_owned(), folder.join("../../../extras/CUPTI/lib64"), folder.join("../extras/CUPTI/lib64")]
    };

    let runtimes = loaded.iter().filter(|path| is_named(path, "libcudart")).filter_map(|path| path.parent());
    let is_packages = |folder: &&Path| is_named(folder, "site-packages") || is_named(folder, "dist-packages");
    let mut packages = Vec::new();
    for folder in loaded.iter().filter_map(|path| path.ancestors().find(is_packages)) {
        if !packages.contains(&folder) {
            packages.push(folder);
        }
    }

    let mut folders = vec![PathBuf::new()];
    folders.extend(runtimes.flat_map(near_runtime));
    folders.extend(
        env::var_os("CUDA_HOME")
            .filter(|home| !home.is_empty())
            .into_iter()
            .map(PathBuf::from)
            .flat_map(in_toolkit),
    );
    folders.extend(packages.into_iter().flat_map(in_packages));
    folders.extend(in_toolkit("/usr/local/cuda".into()));
    folders
}
