//! One file for each screen: the views, and what Enter leads to.

mod answer;
mod counters;
mod details;
mod durations;
mod functions;
mod heap;
mod help;
mod histogram;
mod overview;
mod processes;
mod request;
mod screen;
mod served;
mod site;
mod sources;
mod thread;
mod tick;
mod ticks;
mod timeline;
mod track;

pub use details::DetailsScreen;
pub use heap::{HeapView, OwnerScreen};
pub use help::HelpScreen;
pub use histogram::HistogramScreen;
pub use processes::ProcessesScreen;
pub use request::RequestScreen;
pub use screen::Screen;
pub use served::ServedScreen;
pub use site::SiteScreen;
pub use sources::SourcesScreen;
pub use thread::ThreadScreen;
pub use tick::TickScreen;
pub use timeline::TimelineView;
pub use track::TrackScreen;

pub const HEAP_VIEW: usize = 1;
pub const TICKS_VIEW: usize = 2;
pub const TIMELINE_VIEW: usize = 5;

pub fn views() -> [Box<dyn Screen>; 7] {
    [
        Box::new(overview::Overview),
        Box::<heap::HeapView>::default(),
        Box::new(ticks::TicksView),
        Box::new(durations::DurationsView),
        Box::new(counters::CountersView),
        Box::new(timeline::TimelineView),
        Box::<functions::FunctionsView>::default(),
    ]
}
