//! The models of a collector, one of them on the screen.

use super::status::{Status, candidate};
use crate::collector::{Collected, Collector};
use crate::model::Model;
use crate::recording::Recorder;
use crate::ui::keys::{self, Action};
use crate::ui::tables::processes::Candidate;
use crate::ui::theme;
use crate::units::Bytes;
use anyhow::Result;
use ratatui::text::Span;
use std::path::PathBuf;

pub struct Live {
    collector: Collector,
    /// None until the user chooses.
    shown: Option<usize>,
    paused: Option<Box<Model>>,
}

impl Live {
    pub fn new(collector: Collector) -> Self {
        Self { collector, shown: None, paused: None }
    }

    pub fn finish(self) -> Collected {
        self.collector.finish()
    }

    pub fn with_model<T>(&self, visit: impl FnOnce(&Model) -> T) -> T {
        if let Some(model) = &self.paused {
            return visit(model);
        }
        let collected = self.collector.lock();
        visit(self.shown.map_or(collected.first_process(), |it| &collected.models[it]))
    }

    pub fn process_count(&self) -> usize {
        self.collector.lock().models.len()
    }

    pub(super) fn candidates(&self) -> Vec<Candidate> {
        self.collector.lock().models.iter().map(candidate).collect()
    }

    pub fn choose(&mut self, index: usize) {
        (self.shown, self.paused) = (Some(index), None);
    }

    pub(super) fn status(&self) -> Status {
        let collected = self.collector.lock();
        let file = collected.recorder.as_ref().map(|recorder| {
            Span::styled(format!("● rec {}", Bytes(recorder.bytes())), theme::LATE)
        });
        let state = match self.paused {
            Some(_) => Span::styled("‖ paused", theme::SELECTED),
            None if collected.is_over => Span::styled("■ no longer read", theme::LATE),
            None => Span::styled("● live", theme::GOOD),
        };
        Status {
            is_moving: self.paused.is_none(),
            state,
            file,
            failure: collected.failure.as_ref().map(|error| format!("{error:#}")),
            bindings: vec![keys::PAUSE, keys::RECORD],
        }
    }

    pub(super) fn act(&mut self, action: Action) -> Result<Option<String>> {
        match action {
            Action::Pause if self.paused.is_some() => self.paused = None,
            Action::Pause => self.paused = Some(Box::new(self.with_model(Model::clone))),
            Action::Record => return self.toggle_recording().map(Some),
            _ => {}
        }
        Ok(None)
    }

    fn toggle_recording(&self) -> Result<String> {
        let mut collected = self.collector.lock();
        if let Some(recorder) = collected.stop_recording()? {
            return Ok(format!(
                "Wrote {} to {}",
                Bytes(recorder.bytes()),
                recorder.path().display()
            ));
        }
        let path = fresh_path(&collected.models[0]);
        collected.start_recording(Recorder::create(&path, false)?)?;
        if !collected.is_over {
            collected.failure = None;
        }
        Ok(format!("Recording to {}; r stops it", path.display()))
    }
}

/// As `rover-4711.pmon`, or `rover-4711-2.pmon` if that is taken.
fn fresh_path(model: &Model) -> PathBuf {
    // The name comes from the target, so it may not choose a folder or look like a flag.
    let letters = model.process.name.raw().chars().take(40);
    let name: String = letters.map(|it| if it.is_alphanumeric() { it } else { '_' }).collect();
    let stem = format!("{name}-{}", model.process.pid);
    let numbered = (2..10_000).map(|number| format!("{stem}-{number}.pmon"));
    let mut paths = [format!("{stem}.pmon")].into_iter().chain(numbered).map(PathBuf::from);
    paths
        .find(|path| path.symlink_metadata().is_err())
        .unwrap_or_else(|| format!("{stem}.pmon").into())
}
