//! The process's memory as the kernel counts it.

use std::{fmt, fs, io};

/// The process's memory as the kernel counts it.
///
/// It displays as `virt/peak/res/peak(MB): 12.50 14.00 3.25 3.25`, where a MB is 2²⁰ bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProcessMemory {
    /// All address space that is mapped.
    pub virtual_bytes: u64,
    /// The most that was ever mapped.
    pub virtual_peak_bytes: u64,
    /// The part that is in RAM.
    pub resident_bytes: u64,
    /// The most that was ever in RAM.
    pub resident_peak_bytes: u64,
}

impl ProcessMemory {
    /// Reads the figures from `/proc/self/status`.
    ///
    /// # Errors
    /// If there is no such file, as on other systems than Linux.
    pub fn now() -> io::Result<Self> {
        // The file also holds the process's name, which may be any bytes.
        let status = fs::read("/proc/self/status")?;
        let status = String::from_utf8_lossy(&status);
        let bytes = |field: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(field));
            let kib = value.and_then(|value| value.split_whitespace().next()?.parse::<u64>().ok());
            kib.map(|kib| kib.saturating_mul(1024))
                .ok_or_else(|| io::Error::other(format!("/proc/self/status has no `{field}`")))
        };
        Ok(Self {
            virtual_bytes: bytes("VmSize:")?,
            virtual_peak_bytes: bytes("VmPeak:")?,
            resident_bytes: bytes("VmRSS:")?,
            resident_peak_bytes: bytes("VmHWM:")?,
        })
    }
}

impl fmt::Display for ProcessMemory {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("virt/peak/res/peak(MB):")?;
        [self.virtual_bytes, self.virtual_peak_bytes, self.resident_bytes, self.resident_peak_bytes]
            .into_iter()
            .try_for_each(|bytes| write!(out, " {:.2}", bytes as f64 / f64::from(1 << 20)))
    }
}
