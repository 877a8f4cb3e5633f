//! Builds the probe's C library and preload library, which the one executable has to carry.
//!
//! Cargo cannot yet depend on another package's `cdylib`, so a second Cargo builds both from the
//! probe's source. It runs offline, and so chooses among the versions that the first one has
//! fetched. The lock file would not do: `cargo install` ignores it.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const LIBRARIES: [&str; 3] = ["libprofmon.a", "libprofmon.so", "libprofmon_preload.so"];

/// Its number rises only if a program that was built for an earlier library could not use this one.
const SONAME: &str = "libprofmon.so.1";

const WORKSPACE: &str = r#"
[workspace]
members = ["library", "preload"]
resolver = "3"

[profile.dev]
panic = "abort"
debug = false
incremental = false

[profile.release]
panic = "abort"
lto = true
codegen-units = 1
"#;

fn main() -> Result<(), Box<dyn Error>> {
    let probe = PathBuf::from(env::var("DEP_PROFMON_PROBE_SOURCE").map_err(|_| "no probe source")?);
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for input in ["src", "c", "Cargo.toml"] {
        println!("cargo::rerun-if-changed={}", probe.join(input).display());
    }
    fs::copy(probe.join("c/profmon.h"), out.join("profmon.h"))?;
    println!("cargo::rustc-env=SONAME={SONAME}");
    let is_release = env::var("PROFILE")? == "release";
    // Clippy has an `OUT_DIR` of its own and links nothing, so it need not wait for them.
    let is_lint = env::var_os("CLIPPY_ARGS").is_some();
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    let built = if is_lint { None } else { Some(build(&probe, &out.join("probe"), is_release)?) };
    for name in LIBRARIES {
        let bytes = built.as_ref().map_or(Ok(Vec::new()), |folder| fs::read(folder.join(name)))?;
        let packed = zstd::bulk::compress(&bytes, if is_release { 15 } else { 1 })?;
        fs::write(out.join(format!("{name}.zst")), packed)?;
    }
    Ok(())
}

/// Returns the folder of the libraries.
fn build(probe: &Path, root: &Path, is_release: bool) -> Result<PathBuf, Box<dyn Error>> {
    write_package(probe, root, "library", "profmon")?;
    write_package(probe, root, "preload", "profmon_preload")?;
    fs::write(root.join("Cargo.toml"), WORKSPACE)?;
    let soname = format!("-Clink-arg=-Wl,-soname,{SONAME}");
    // They are built one by one, since the static library needs a feature that the others must not get.
    compile(root, is_release, &["--package=preload"])?;
    compile(root, is_release, &["--package=library", "--", &soname])?;
    let archive =
        ["--package=library", "--crate-type=staticlib", "--features=profmon-probe/__archive"];
    compile(root, is_release, &archive)?;
    let profile = if is_release { "release" } else { "debug" };
    Ok(root.join("target").join(env::var("TARGET")?).join(profile))
}

fn compile(root: &Path, is_release: bool, arguments: &[&str]) -> Result<(), Box<dyn Error>> {
    let target = env::var("TARGET")?;
    let mut cargo = Command::new(env::var("CARGO")?);
    // Cargo waits for its own lock if this is spelled otherwise than the build folder, as behind a symlink.
    cargo.current_dir(root).args(["rustc", "--offline", "--target-dir"]).arg(root.join("target"));
    cargo.arg("--target");
    cargo.arg(&target).args(is_release.then_some("--release")).args(arguments);
    // The libraries run in other people's programs, so the monitor's own flags are not for them.
    // Stacks are walked through their frames, and their exit and thread handlers must stay valid.
    let mut flags = vec![
        "-Cforce-unwind-tables=yes".to_owned(),
        "-Ctarget-feature=-crt-static".to_owned(),
        "-Cstrip=debuginfo".to_owned(),
        "-Clink-arg=-Wl,-z,nodelete".to_owned(),
    ];
    flags.extend(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    cargo.env("CARGO_BUILD_BUILD_DIR", root.join("target")).env_remove("RUSTC_WORKSPACE_WRAPPER");
    if !cargo.status()?.success() {
        return Err(format!("cannot build the probe's C libraries in {}", root.display()).into());
    }
    Ok(())
}

#[allow(clippy::unnecessary_debug_formatting)] // A quoted and escaped path is what TOML needs.
fn write_package(probe: &Path, root: &Path, package: &str, library: &str) -> std::io::Result<()> {
    let source = probe.join(format!("c/{package}.rs"));
    let manifest = format!(
        r#"
        package = {{ name = "{package}", edition = "2024" }}
        lib = {{ name = "{library}", path = {source:?}, crate-type = ["cdylib"] }}
        dependencies.profmon-probe = {{ path = {probe:?}, features = ["__c"] }}
        "#
    );
    fs::create_dir_all(root.join(package))?;
    fs::write(root.join(package).join("Cargo.toml"), manifest)
}
