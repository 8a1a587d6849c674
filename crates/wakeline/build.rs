//! Builds the libraries that load into traced programs, for the executable to carry.
//!
//! They need their own profile (no unwinding, and no standard library for the preloaded one), so a
//! second cargo builds them, in a target folder of its own.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    let crates =
        PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets CARGO_MANIFEST_DIR")).join("..");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let target = env::var("TARGET").expect("cargo sets TARGET");
    let processor = env::var("CARGO_CFG_TARGET_ARCH").expect("cargo sets CARGO_CFG_TARGET_ARCH");
    let built = out.join(&target).join("injected");
    for name in [
        "wakeline-arch",
        "wakeline-spool",
        "wakeline-preload",
        "wakeline-demangle",
        "wakeline-gpu",
        "wakeline-nvidia",
        "wakeline-cuda",
        "wakeline-amd",
        "wakeline-rocm",
        "../Cargo.toml",
    ] {
        println!("cargo::rerun-if-changed={}", crates.join(name).display());
    }

    // Clippy makes no executable, so it can do without them.
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    if env::var_os("CLIPPY_ARGS").is_some() {
        return embed(&out, ["/dev/null"; 3].map(PathBuf::from));
    }

    let build = |name: &str, crate_type: &str| {
        run(Command::new(env::var_os("CARGO").expect("cargo sets CARGO"))
            .args([
                "rustc",
                "--profile",
                "injected",
                "--crate-type",
                crate_type,
                "--target",
                &target,
                "--manifest-path",
            ])
            .arg(crates.join(name).join("Cargo.toml"))
            .arg("--target-dir")
            .arg(&out)
            // HSA closes its tools when it stops, and our threads and exit handlers outlive that.
            .args(["--", "-Clink-arg=-Wl,-z,nodelete"])
            // Flags for the executable, such as clippy's or a coverage tool's, have no place there.
            .env_remove("CARGO_ENCODED_RUSTFLAGS")
            .env_remove("RUSTC_WORKSPACE_WRAPPER"));
    };
    build("wakeline-cuda", "cdylib");
    build("wakeline-rocm", "cdylib");
    build("wakeline-preload", "staticlib");

    // rustc cannot export versioned symbols, so we link this one ourselves.
    let preload = built.join("libwakeline.so");
    run(Command::new(env::var_os("RUSTC_LINKER").unwrap_or("cc".into()))
        .args(["-shared", "-nostartfiles", "-o"])
        .arg(&preload)
        .arg("-Wl,--undefined=read,--gc-sections,--as-needed,--strip-debug,-Bsymbolic,-z,now,-z,defs,-z,noexecstack")
        .args(["-Xlinker", "--version-script", "-Xlinker"])
        .arg(crates.join(format!("wakeline-arch/src/{processor}/exports.map")))
        .arg(built.join("libwakeline_preload.a"))
        .arg("-lpthread"));

    embed(&out, [preload, built.join("libwakeline_cuda.so"), built.join("libwakeline_rocm.so")]);
}

/// Writes the expression that `commands/recording.rs` includes.
fn embed(out: &Path, libraries: [PathBuf; 3]) {
    let [preload, cuda, rocm] = libraries.map(|path| {
        let hash =
            BuildHasherDefault::<DefaultHasher>::new().hash_one(fs::read(&path).expect("it has been built"));
        format!("Library {{ contents: include_bytes!({path:?}), hash: {hash} }}")
    });
    fs::write(
        out.join("libraries.rs"),
        format!("Libraries {{ preload: {preload}, cuda: {cuda}, rocm: {rocm} }}"),
    )
    .expect("OUT_DIR is writable");
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(status.success(), "{command:?} failed");
}
