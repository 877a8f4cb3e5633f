//! Finds the folders of a process's cgroups, of either version.

use procfs::process::{MountInfo, Process};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The cgroup file systems are mounted at boot, so the list is read once.
static MOUNTS: LazyLock<Vec<MountInfo>> = LazyLock::new(|| {
    let all = Process::myself().and_then(|own| own.mountinfo()).into_iter().flatten();
    all.filter(|mount| mount.fs_type.starts_with("cgroup")).collect()
});

/// The numbers in a cgroup's file, or on its line that begins with `key`.
pub fn numbers(folder: &Path, file: &str, key: &str) -> Vec<u64> {
    let text = std::fs::read_to_string(folder.join(file)).unwrap_or_default();
    let line = text.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
    line.split_whitespace().map_while(|word| word.parse().ok()).collect()
}

/// The folders of the process's cgroup for this controller and of those above it, as far as the
/// monitor sees them.
pub fn cgroup_folders(pid: u32, controller: &str) -> Option<Vec<PathBuf>> {
    let groups = Process::new(pid as i32).ok()?.cgroups().ok()?.0;
    let version_1 =
        groups.iter().find(|group| group.controllers.iter().any(|name| name == controller));
    let group = version_1.or_else(|| groups.iter().find(|group| group.hierarchy == 0))?;
    let mount = MOUNTS.iter().find(|mount| match version_1 {
        Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key(controller),
        None => mount.fs_type == "cgroup2",
    })?;
    let inside = Path::new(&group.pathname).strip_prefix(&mount.root).ok()?;
    Some(inside.ancestors().map(|folder| mount.mount_point.join(folder)).collect())
}
