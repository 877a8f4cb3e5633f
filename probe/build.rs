//! Decides whether the probe records on this target, and tells the monitor where its source is.

use std::env;

fn main() {
    let is = |key: &str, value: &str| env::var(key).is_ok_and(|found| found == value);
    let supported = is("CARGO_CFG_TARGET_OS", "linux")
        && is("CARGO_CFG_TARGET_POINTER_WIDTH", "64")
        && (is("CARGO_CFG_TARGET_ARCH", "x86_64") || is("CARGO_CFG_TARGET_ARCH", "aarch64"));
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(live)");
    if supported && env::var_os("CARGO_FEATURE_ENABLED").is_some() {
        println!("cargo::rustc-cfg=live");
    }
    println!("cargo::metadata=source={}", env::var("CARGO_MANIFEST_DIR").unwrap_or_default());
}
