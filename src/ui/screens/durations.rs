//! Every scope, interval and lane, on one logarithmic axis.

use super::screen::Screen;
use crate::ui::keys::{self, Binding};
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::{durations, requests};
use crate::ui::widgets::list::List;
use profmon_model::Model;
use profmon_update::Kind;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::widgets::Widget;

pub struct DurationsView;

impl Screen for DurationsView {
    fn title(&self, _: &Model) -> String {
        "Durations".to_owned()
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        let all = durations::table(&[Kind::Scope, Kind::Interval, Kind::Tick], scene);
        choices.arrange_all([all].into_iter().chain(requests::table(None, scene)))
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let spare =
            scene.area.height.saturating_sub(lists[0].full_height()).max(scene.area.height / 3);
        let height = lists.get(1).map_or(0, |requests| requests.full_height().min(spare));
        let areas = Layout::vertical([Fill(1), Length(height)]).areas::<2>(scene.area);
        lists.iter().zip(areas).for_each(|(list, area)| list.render(area, buffer));
    }

    fn flows(&self) -> bool {
        true
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[keys::SLOWEST, keys::FILTER, keys::SORT, keys::FIGURES, keys::ZOOM]
    }
}
