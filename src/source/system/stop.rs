//! Finds out whether a process is stopped, and by what.

use procfs::ProcessCGroup;
use procfs::process::Process;
use profmon_units::Time;
use profmon_update::{Stop, StoppedBy};
use std::path::Path;

/// Follows one process from update to update, to learn when its stop began.
#[derive(Default)]
pub struct Stops {
    has_looked: bool,
    current: Option<Stop>,
}

impl Stops {
    /// `state` is the letter in its `stat`.
    pub fn look(&mut self, process: &Process, state: Option<char>, at_ns: Time) -> Option<Stop> {
        let began_in_sight = std::mem::replace(&mut self.has_looked, true);
        let new = |by| Stop { by, since_ns: at_ns, began_in_sight };
        self.current = state
            .and_then(|it| stopped_by(process, it))
            .map(|by| self.current.map_or(new(by), |it| Stop { by, ..it }));
        self.current
    }
}

fn stopped_by(process: &Process, state: char) -> Option<StoppedBy> {
    match state {
        'T' => Some(StoppedBy::Signal),
        't' => Some(StoppedBy::Debugger),
        // A frozen thread looks as if it slept.
        'S' | 'D' => {
            let cgroups = process.cgroups().ok()?.0;
            let is_frozen = |cgroup| is_frozen(cgroup, Path::new("/sys/fs/cgroup"));
            cgroups.iter().any(is_frozen).then_some(StoppedBy::Freezer)
        }
        _ => None,
    }
}

fn is_frozen(cgroup: &ProcessCGroup, root: &Path) -> bool {
    // The root cgroup cannot be frozen.
    let Some(path) = cgroup.pathname.strip_prefix('/').filter(|path| !path.is_empty()) else {
        return false;
    };
    let has_line = |mount: &str, file: &str, line: &str| {
        let text = std::fs::read_to_string(root.join(mount).join(path).join(file));
        text.is_ok_and(|text| text.lines().any(|it| it == line))
    };
    match &cgroup.controllers[..] {
        // Version 2 is mounted at `unified` on a system that also has version 1.
        [] => ["", "unified"].iter().any(|mount| has_line(mount, "cgroup.events", "frozen 1")),
        [controller] => controller == "freezer" && has_line("freezer", "freezer.state", "FROZEN"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_of_cgroups_says_frozen_in_its_own_way() {
        for (controller, file, frozen, thawed) in [
            (None, "app/cgroup.events", "populated 1\nfrozen 1\n", "populated 1\nfrozen 0\n"),
            (None, "unified/app/cgroup.events", "frozen 1\n", "frozen 0\n"),
            (Some("freezer"), "freezer/app/freezer.state", "FROZEN\n", "THAWED\n"),
        ] {
            let controllers = controller.map(String::from).into_iter().collect();
            let cgroup = ProcessCGroup { hierarchy: 0, controllers, pathname: "/app".into() };
            let root = tempfile::tempdir().unwrap();
            let file = root.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            let found = [frozen, thawed].map(|text| {
                std::fs::write(&file, text).unwrap();
                is_frozen(&cgroup, root.path())
            });
            assert_eq!(found, [true, false], "{}", file.display());
        }
    }
}
