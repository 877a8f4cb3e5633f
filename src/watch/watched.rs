//! All that is kept of one watched process.

use super::detail::RecentDetail;
use super::detector::Detector;
use super::history::Summariser;
use super::rules::RuleWindow;
use crate::export::openmetrics::Histograms;
use crate::recording::{Header, Kind, Sealed};
use anyhow::Result;
use profmon_model::{Detail, Model};
use profmon_units::BootTime;
use profmon_update::Update;

pub struct Watched {
    /// When the process started.
    pub origin: BootTime,
    pub detail: RecentDetail,
    /// None once the process has ended and no open incident needs it.
    pub live: Option<Box<Live>>,
    /// When it ended, and the block that closes its stream.
    pub end: Option<(BootTime, Sealed)>,
}

pub struct Live {
    stream: u32,
    pub model: Model,
    pub detector: Detector,
    pub rules: Option<RuleWindow>,
    pub summariser: Summariser,
    pub histograms: Histograms,
}

impl Live {
    pub fn new(stream: u32, first: &Update, detector: Detector, rules: Option<RuleWindow>) -> Self {
        let mut model = Model { is_frugal: true, ..Model::default() };
        model.apply(first);
        let summariser = Summariser::after(first.at_ns);
        Self { stream, model, detector, rules, summariser, histograms: Histograms::default() }
    }

    pub fn apply(&mut self, update: &Update) {
        self.model.apply(update);
        self.summariser.add(update);
        if let Some(rules) = &mut self.rules {
            rules.apply(update);
        }
    }

    /// The block that the process begins with in a file of history.
    pub fn start_of_history(&self) -> Result<Sealed> {
        let header = Header::at(&self.model, self.stream, Kind::Start);
        Sealed::of(header, &[self.model.snapshot(Detail::Essentials)])
    }

    pub fn more_history(&mut self) -> Result<Option<Sealed>> {
        self.summariser.take(self.stream, &self.model)
    }

    pub fn end(&self) -> Result<Sealed> {
        Sealed::end(&self.model, self.stream)
    }
}

impl Watched {
    /// The process's part of an incident's recording.
    pub fn blocks_since(&mut self, time: BootTime) -> Result<Vec<Sealed>> {
        let end = match (&self.end, &self.live) {
            (Some((ended, _)), _) if *ended < time => return Ok(Vec::new()),
            (Some((_, end)), _) => Some(end.clone()),
            (None, live) => live.as_ref().map(|live| live.end()).transpose()?,
        };
        let mut blocks = self.detail.since(time, self.live.as_ref().map(|live| &live.model))?;
        blocks.extend(end);
        Ok(blocks)
    }

    /// None if the process has ended.
    pub fn running(&mut self) -> Option<&mut Live> {
        self.live.as_deref_mut().filter(|_| self.end.is_none())
    }
}
