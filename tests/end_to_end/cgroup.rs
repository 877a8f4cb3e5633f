//! A cgroup of the test's own, in either version.

use crate::command::wait_for;
use std::fs;
use std::path::{Path, PathBuf};

/// Drop it after its processes have ended.
pub struct Cgroup(PathBuf);

impl Cgroup {
    /// Each choice is a parent folder, a setting and its value. None if no choice is allowed.
    pub fn with(choices: [(&str, &str, &str); 2]) -> Option<Self> {
        choices.into_iter().find_map(|(parent, setting, value)| {
            Path::new(parent).join("cgroup.procs").exists().then_some(())?;
            let mut builder = tempfile::Builder::new();
            let group = Self(builder.prefix("profmon-test").tempdir_in(parent).ok()?.keep());
            fs::write(group.0.join(setting), value).is_ok().then_some(group)
        })
    }

    pub fn add(&self, pid: &str) {
        fs::write(self.0.join("cgroup.procs"), pid).unwrap();
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        wait_for("an empty cgroup", || fs::remove_dir(&self.0).ok());
    }
}
