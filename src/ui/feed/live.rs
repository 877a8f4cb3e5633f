//! Live data: a follower keeps a model for each process, and the screen shows one of them.

use super::status::{Status, candidate, work_of};
use crate::follow::{Followed, Follower};
use crate::recording::Recorder;
use crate::source::CensusWish;
use crate::ui::keys::{self, Action};
use crate::ui::sheet::{self, Member, Sheet, lifetime};
use crate::ui::tables::processes::Candidate;
use crate::ui::theme;
use crate::ui::window::Window;
use anyhow::Result;
use profmon_model::Model;
use profmon_units::{Bytes, Nanos, SECOND, Time};
use profmon_update::Process;
use ratatui::text::Span;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

/// A pause copies the models of this many other processes. The rest go on.
const MOST_PAUSED: usize = 8;
/// Opening the Heap view takes a new census if the latest is older than this.
const FRESH_CENSUS_NS: Nanos = SECOND.times(10);

pub struct Live {
    follower: Follower,
    /// The index of the process on the screen. It is `None` until the user chooses one.
    shown: Option<usize>,
    paused: Option<Box<Model>>,
    /// While paused: the other processes that ran then, each with its index.
    paused_others: Vec<(usize, Model)>,
}

impl Live {
    pub fn new(follower: Follower) -> Self {
        Self { follower, shown: None, paused: None, paused_others: Vec::new() }
    }

    pub fn finish(self) -> Followed {
        self.follower.finish()
    }

    pub fn with_model<T>(&self, visit: impl FnOnce(&Model) -> T) -> T {
        if let Some(model) = &self.paused {
            return visit(model);
        }
        let followed = self.follower.lock();
        visit(self.shown.map_or(followed.main_process(), |it| &followed.models[it]))
    }

    pub(super) fn shown_index(&self) -> usize {
        self.shown.unwrap_or_else(|| self.follower.lock().main_index())
    }

    pub(super) fn span(&self) -> Range<Time> {
        let mut span = sheet::span(self.follower.lock().models.iter().map(lifetime));
        span.end = self.paused.as_deref().map_or(span.end, |model| lifetime(model).end);
        span
    }

    pub(super) fn with_sheet<T>(
        &self,
        window: Window,
        visit: impl for<'a> FnOnce(&'a Model, Sheet<'a>) -> T,
    ) -> T {
        let (shown, followed) = (self.shown_index(), self.follower.lock());
        let model_of = |index: usize| {
            let other = self.paused_others.iter().find(|it| it.0 == index).map(|it| &it.1);
            let paused = self
                .paused
                .as_deref()
                .and_then(|own| if index == shown { Some(own) } else { other });
            paused.unwrap_or(&followed.models[index])
        };
        let (chosen, left_out) = sheet::choose(followed.models.iter().map(lifetime), &window);
        let members = chosen.into_iter().map(|index| Member {
            index,
            model: model_of(index),
            near: model_of(index),
        });
        visit(model_of(shown), Sheet { window, members: members.collect(), left_out })
    }

    fn pause(&mut self) {
        let shown = self.shown_index();
        self.shown = Some(shown);
        self.paused = Some(Box::new(self.with_model(Model::clone)));
        let followed = self.follower.lock();
        let others = followed
            .models
            .iter()
            .enumerate()
            .filter(|(index, it)| *index != shown && it.is_running());
        self.paused_others =
            others.take(MOST_PAUSED).map(|(index, model)| (index, model.clone())).collect();
    }

    pub fn process_count(&self) -> usize {
        self.follower.lock().models.len()
    }

    pub(super) fn candidates(&self) -> Vec<Candidate> {
        self.follower
            .lock()
            .models
            .iter()
            .map(|it| candidate(&it.process, it.peak_heap_bytes(), work_of(it)))
            .collect()
    }

    /// Keeps the current process on the screen from now on, because the user has opened its
    /// details.
    pub fn settle(&mut self) {
        self.follower.lock().is_main_settled = true;
    }

    pub fn choose(&mut self, index: usize) {
        (self.shown, self.paused) = (Some(index), None);
    }

    pub(super) fn status(&self) -> Status {
        let followed = self.follower.lock();
        let file = followed.recorder.as_ref().map(|recorder| {
            Span::styled(format!("● rec {}", Bytes(recorder.bytes())), theme::LATE)
        });
        let failure = followed.failure.as_ref().map(|error| format!("{error:#}"));
        let state = match self.paused {
            Some(_) => Span::styled("‖ paused", theme::SELECTED),
            None if followed.is_over => Span::styled("■ no longer read", theme::LATE),
            None => Span::styled("● live", theme::GOOD),
        };
        Status {
            is_moving: self.paused.is_none(),
            state,
            file,
            failure: failure.or_else(|| followed.recorder.as_ref()?.why_stuck()),
            bindings: vec![keys::PAUSE, keys::RECORD],
        }
    }

    pub(super) fn act(&mut self, action: Action) -> Result<Option<String>> {
        match action {
            Action::Pause if self.paused.is_some() => {
                (self.paused, self.paused_others) = Default::default()
            }
            Action::Pause => self.pause(),
            Action::Record => return self.toggle_recording().map(Some),
            Action::Census => {
                let (shown, mut followed) = (self.shown_index(), self.follower.lock());
                let is_under_way = followed.models[shown].censuses.percent.is_some();
                let wish = if is_under_way { CensusWish::Cancel } else { CensusWish::Take };
                followed.census_wishes.push((shown, wish));
            }
            _ => {}
        }
        Ok(None)
    }

    /// Without the observer, the process's memory is read only when the user presses the key for it.
    pub fn freshen_census(&self) {
        let (shown, mut followed) = (self.shown_index(), self.follower.lock());
        let model = &followed.models[shown];
        let latest = model.censuses.latest.as_ref();
        if followed.is_observed && latest.is_none_or(|it| model.now_ns - it.at_ns > FRESH_CENSUS_NS)
        {
            followed.census_wishes.push((shown, CensusWish::Take));
        }
    }

    fn toggle_recording(&self) -> Result<String> {
        let stopped = self.follower.lock().stop_recording()?;
        if let Some(recorder) = stopped {
            recorder.flush(|| Duration::from_secs(1))?;
            return Ok(format!(
                "Wrote {} to {}",
                Bytes(recorder.bytes()),
                recorder.path().display()
            ));
        }
        let process = self.follower.lock().models[0].process.clone();
        let path = fresh_path(&process);
        let recorder = Recorder::create(&path, false)?;
        let mut followed = self.follower.lock();
        followed.start_recording(recorder)?;
        if !followed.is_over {
            followed.failure = None;
        }
        Ok(format!("Recording to {}; r stops it", path.display()))
    }
}

/// Returns a name such as `rover-4711.pmon`, or `rover-4711-2.pmon` if that file exists.
fn fresh_path(process: &Process) -> PathBuf {
    // The name comes from the target, so it must not contain a folder or look like a flag.
    let letters = process.name.raw().chars().take(40);
    let name: String = letters.map(|it| if it.is_alphanumeric() { it } else { '_' }).collect();
    let stem = format!("{name}-{}", process.pid);
    let numbered = (2..10_000).map(|number| format!("{stem}-{number}.pmon"));
    let mut paths = [format!("{stem}.pmon")].into_iter().chain(numbered).map(PathBuf::from);
    paths
        .find(|path| path.symlink_metadata().is_err())
        .unwrap_or_else(|| format!("{stem}.pmon").into())
}
