//! The environment variables that the probe reads, once, in `start`.

use crate::error::Failure;
use bytesize::ByteSize;
use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

pub const SMALLEST_SEGMENT: u64 = 64 << 10;
const LARGEST_SEGMENT: u64 = 4 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Causes {
    Off,
    WhereCheap,
    On,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub size: u64,
    /// Mean bytes between two samples of call sites; 0 for none.
    pub sample_interval: u64,
    pub causes: Causes,
    pub monotonic_clock: bool,
    pub summary: bool,
    /// False if `PROFMON_FIELDS` is `off`. The layer for `tracing` reads its other values.
    pub keeps_labels: bool,
    /// The pid of the `profmon run` above this process.
    pub collector: Option<u32>,
}

impl Settings {
    /// None if the probe is switched off.
    pub fn from_environment() -> Result<Option<Self>, Failure> {
        if read("PROFMON", "on or off", switch)? == Some(false) {
            return Ok(None);
        }
        let size = read("PROFMON_SIZE", "a size from 64KiB to 4GiB, such as 128MiB", |text| {
            bytes(text).filter(|size| (SMALLEST_SEGMENT..=LARGEST_SEGMENT).contains(size))
        })?;
        let causes = match read("PROFMON_CAUSES", "on or off", switch)? {
            Some(true) => Causes::On,
            Some(false) => Causes::Off,
            None => Causes::WhereCheap,
        };
        let clock = read("PROFMON_CLOCK", "monotonic", |text| (text == "monotonic").then_some(()))?;
        let sample = read("PROFMON_SAMPLE", "off, or a size up to 1GiB, such as 64KiB", |text| {
            if text == "off" { Some(0) } else { bytes(text).filter(|&size| size <= 1 << 30) }
        })?;
        Ok(Some(Self {
            size: size.unwrap_or(32 << 20),
            sample_interval: sample.unwrap_or(512 << 10),
            causes,
            monotonic_clock: clock.is_some(),
            summary: read("PROFMON_SUMMARY", "on or off", switch)?.unwrap_or(false),
            keeps_labels: read("PROFMON_FIELDS", "", |text| Some(switch(text)))?
                .flatten()
                .unwrap_or(true),
            collector: read("PROFMON_COLLECTOR", "left to `profmon run`", |text| {
                text.parse().ok()
            })?,
        }))
    }
}

/// It reads `environ` itself, because a host such as bash has a `getenv` of its own.
/// `env::vars_os` would copy every variable, and the host's heap would count that.
#[allow(unsafe_code)]
pub fn from_environment(variable: &str) -> Option<OsString> {
    unsafe extern "C" {
        static environ: *const *const libc::c_char;
    }
    // SAFETY: `environ` is null, or a list of C strings that ends with a null pointer. As with
    // `getenv`, the host must not change its environment from another thread meanwhile.
    unsafe {
        let first = Some(environ).filter(|first| !first.is_null())?;
        let entries = (0..).map(|index| *first.add(index)).take_while(|entry| !entry.is_null());
        let mut texts = entries.map(|entry| CStr::from_ptr(entry).to_bytes());
        let value =
            texts.find_map(|it| it.strip_prefix(variable.as_bytes())?.strip_prefix(b"="))?;
        Some(OsStr::from_bytes(value).to_owned())
    }
}

fn read<T>(
    variable: &'static str,
    expected: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Failure> {
    let Some(text) = from_environment(variable).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let value = parse(&text.to_string_lossy().trim().to_ascii_lowercase());
    value.map(Some).ok_or(Failure::Setting { variable, expected })
}

fn switch(text: &str) -> Option<bool> {
    match text {
        "1" | "on" | "true" | "yes" => Some(true),
        "0" | "off" | "false" | "no" => Some(false),
        _ => None,
    }
}

fn bytes(text: &str) -> Option<u64> {
    text.parse::<ByteSize>().ok().map(|size| size.as_u64())
}
