//! The builds of the probe that `build.rs` has packed into this executable.

use anyhow::{Context, Result};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub const HEADER: &str = include_str!(concat!(env!("OUT_DIR"), "/profmon.h"));

pub struct Library {
    pub name: &'static str,
    packed: &'static [u8],
}

macro_rules! library {
    ($name:literal) => {
        library!($name as $name)
    };
    ($name:literal as $installed:expr) => {
        Library {
            name: $installed,
            packed: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".zst")),
        }
    };
}

pub static STATIC: Library = library!("libprofmon.a");
pub static PRELOAD: Library = library!("libprofmon_preload.so");
pub static SHARED: Library = library!("libprofmon.so" as env!("SONAME"));

impl Library {
    /// Tells one build from another.
    pub fn checksum(&self) -> u32 {
        crc32fast::hash(self.packed)
    }

    /// Replaces an older file as a whole, since a running program may have mapped it.
    pub fn write_into(&self, folder: &Path) -> Result<PathBuf> {
        let path = folder.join(self.name);
        let write = || -> Result<()> {
            let file = tempfile::NamedTempFile::new_in(folder)?;
            zstd::stream::copy_decode(self.packed, &file)?;
            file.as_file().set_permissions(Permissions::from_mode(0o644))?;
            Ok(file.persist(&path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}
