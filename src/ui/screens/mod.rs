//! One file for each screen: the five views, and what Enter leads to.

mod counters;
mod details;
mod durations;
mod heap;
mod help;
mod histogram;
mod overview;
mod processes;
mod site;
mod tick;
mod ticks;
mod track;

pub use details::DetailsScreen;
pub use help::HelpScreen;
pub use histogram::HistogramScreen;
pub use processes::ProcessesScreen;
pub use site::SiteScreen;
pub use tick::TickScreen;
pub use track::TrackScreen;

use super::keys::{Action, Binding};
use super::lists::Choices;
use super::scene::Scene;
use super::widgets::list::List;
use crate::model::Model;
use crate::units::Time;
use crate::update::{SeriesId, Tick};
use ratatui::buffer::Buffer;

pub const TICKS_VIEW: usize = 2;

pub fn views() -> [Box<dyn Screen>; 5] {
    [
        Box::new(overview::Overview),
        Box::new(heap::HeapView),
        Box::new(ticks::TicksView),
        Box::new(durations::DurationsView),
        Box::new(counters::CountersView),
    ]
}

/// Where Enter on a row leads.
pub enum Link {
    /// To its worst tick: under the cursor, or else in the window.
    Lane(SeriesId),
    Tick(SeriesId, Tick),
    /// To the timelines, with the cursor there.
    Moment(Time),
    Process(usize),
    Screen(Box<dyn Screen>),
}

pub trait Screen {
    /// Its part of the path in the header.
    fn title(&self, model: &Model) -> String;

    fn lists<'a>(&'a self, _scene: &'a Scene, _choices: &Choices) -> Vec<List<'a>> {
        Vec::new()
    }

    /// Into `scene.area`.
    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer);

    /// Beyond those of its tables, the most useful first.
    fn bindings(&self) -> &'static [&'static Binding] {
        &[]
    }

    /// Whether the arrows lead from one table into the next.
    fn flows(&self) -> bool {
        false
    }

    /// False for an action that is not its own.
    fn act(&mut self, _action: Action, _scene: &Scene) -> bool {
        false
    }

    /// The tick that it shows.
    fn tick(&self) -> Option<(SeriesId, &Tick)> {
        None
    }
}
