//! Puts the preload library where the loader can read it.

use crate::libraries::PRELOAD;
use anyhow::{Context, Result, ensure};
use rustix::fs::StatVfsMountFlags;
use std::fs;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

pub struct Preload {
    pub path: PathBuf,
    _temporary: Option<TempDir>,
}

impl Preload {
    /// The cache comes first: a daemon that outlives `run` passes the path on to its children.
    pub fn install() -> Result<Self> {
        if let Some(path) = cached() {
            return Ok(Self { path, _temporary: None });
        }
        let temporary = || {
            let folder = tempfile::Builder::new().prefix("profmon-").tempdir()?;
            fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755))?;
            check(folder.path())?;
            anyhow::Ok(Self { path: PRELOAD.write_into(folder.path())?, _temporary: Some(folder) })
        };
        temporary().context("there is no place for the preload library; set TMPDIR to a folder")
    }
}

fn cached() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = chosen.or_else(|| Some(std::env::home_dir()?.join(".cache")))?;
    // Under sudo the home may be another user's, who must not choose the code that root runs.
    let user = rustix::process::geteuid().as_raw();
    let is_ours = |path: &Path| path.metadata().is_ok_and(|it| it.uid() == user);
    if !cache.is_absolute() || !cache.ancestors().find(|it| it.exists()).is_some_and(is_ours) {
        return None;
    }
    let folder = cache.join(format!("profmon/{:08x}", PRELOAD.checksum()));
    fs::DirBuilder::new().recursive(true).mode(0o755).create(&folder).ok()?;
    check(&folder).ok().filter(|()| is_ours(&folder))?;
    let path = folder.join(PRELOAD.name);
    if is_ours(&path) { Some(path) } else { PRELOAD.write_into(&folder).ok() }
}

fn check(folder: &Path) -> Result<()> {
    let name = folder.display();
    let has_separator = folder.to_string_lossy().contains([' ', ':']);
    ensure!(!has_separator, "LD_PRELOAD cannot name {name}, which has a space or a colon");
    let is_noexec = rustix::fs::statvfs(folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC);
    ensure!(!is_noexec, "{name} is mounted noexec");
    Ok(())
}
