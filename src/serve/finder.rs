//! Finds the processes for `serve --all`.

use crate::source::{self, ProcessReader};
use anyhow::Error;
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Finder {
    looked: Option<Instant>,
    /// The segments of each process that the latest search found, and whether they could be
    /// opened. With this, a process that cannot be read is not mentioned every second.
    tried: HashMap<Vec<PathBuf>, bool>,
}

impl Finder {
    /// The processes with a probe that are not among `followed`. `tell` gets why one is left out.
    pub fn look(&mut self, followed: &[u32], tell: impl Fn(&Error)) -> Vec<ProcessReader> {
        if self.looked.is_some_and(|looked| looked.elapsed() < LOOK_EVERY) {
            return Vec::new();
        }
        let (before, mut found) = (std::mem::take(&mut self.tried), Vec::new());
        for listing in source::living_probed(|pid| !followed.contains(&pid)) {
            let was_opened = before.get(&listing.segments).copied();
            // If it was opened and is not followed now, then reading it has failed.
            let is_opened = was_opened == Some(true)
                || match listing.open() {
                    Ok(reader) => {
                        found.push(reader);
                        true
                    }
                    Err(error) if was_opened.is_none() => {
                        tell(&error.context(format!("process {} is left out", listing.pid)));
                        false
                    }
                    Err(_) => false,
                };
            self.tried.insert(listing.segments, is_opened);
        }
        self.looked = Some(Instant::now());
        found
    }
}
