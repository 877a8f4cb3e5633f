//! Keeps what is served up to date with its processes.

use super::Served;
use crate::model::Model;
use crate::source::{self, Watch};
use crate::target::Target;
use anyhow::{Error, Result};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

pub struct Follower {
    served: Arc<Mutex<Served>>,
    /// Of the processes that have not ended.
    watches: Vec<Watch>,
    /// The segments that could not be read, so that each is mentioned once.
    refused: HashSet<Vec<PathBuf>>,
}

impl Follower {
    pub fn new(served: Arc<Mutex<Served>>) -> Self {
        Self { served, watches: Vec::new(), refused: HashSet::new() }
    }

    pub fn add(&mut self, target: Target) -> Result<()> {
        match target {
            Target::Process(watch) => self.follow(*watch)?,
            Target::Recording(mut player) => self.served.lock().add(player.last_model()?),
        }
        Ok(())
    }

    fn follow(&mut self, mut watch: Watch) -> Result<()> {
        let mut model = Model::default();
        model.apply(&watch.read()?);
        self.served.lock().add(model);
        self.watches.extend(Some(watch).filter(|watch| !watch.has_ended()));
        Ok(())
    }

    /// Returns why processes are left out.
    pub fn look_for_processes(&mut self) -> Vec<Error> {
        let mut errors = Vec::new();
        let listings = source::living_probed(|pid| self.watches.iter().all(|it| it.pid() != pid));
        let before = std::mem::take(&mut self.refused);
        for listing in listings {
            if let Err(error) = listing.watch().and_then(|watch| self.follow(watch)) {
                if !before.contains(&listing.segments) {
                    errors.push(error.context(format!("process {} is left out", listing.pid)));
                }
                self.refused.insert(listing.segments);
            }
        }
        self.served.lock().forget_old_ends(Instant::now());
        errors
    }

    /// Returns why processes are no longer followed, apart from their end.
    pub fn update(&mut self) -> Vec<Error> {
        let mut errors = Vec::new();
        self.watches.retain_mut(|watch| match watch.read() {
            Ok(update) => {
                self.served.lock().apply(watch.pid(), &update);
                !watch.has_ended()
            }
            Err(error) => {
                self.served.lock().remove(watch.pid());
                errors.push(error.context(format!("cannot follow process {}", watch.pid())));
                false
            }
        });
        errors
    }
}
