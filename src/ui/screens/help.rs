//! The help screen: what the words and signs mean, and what the keys and the mouse do.

use super::screen::Screen;
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::widgets::list::List;
use crate::ui::widgets::table::{Rows, Table};
use crate::ui::{keys, theme};
use profmon_model::Model;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::text::Line;
use ratatui::widgets::Widget;

type Entry = (&'static str, &'static str);

const SIDE_BY_SIDE: u16 = 156;

const WORDS: [Entry; 24] = [
    ("tick", "One pass of a loop"),
    ("lane", "All the ticks of one loop on one thread"),
    ("!", "A late tick: it was over its budget, or it started late"),
    ("◆", "A mark: a note that the program left at that time"),
    ("scope", "A timed block of code, inside a tick or by itself"),
    ("interval", "A timed job that may cross threads, such as a request"),
    ("probe", "The library inside the program, which keeps the worst moments"),
    ("observer", "The part of profmon that takes stacks from outside"),
    ("stats: run", "Figures are of the whole run, not only of the visible window"),
    ("not kept", "It is in the totals, but the single event was dropped"),
    ("inferred", "The loop was found from outside, without a probe"),
    ("stall", "A tick that took five times the usual, and 20 ms or more"),
    ("call site", "A call stack that allocates"),
    ("poll", "A stretch in which a request runs without giving up its thread"),
    ("(no stack)", "Time without samples; fast loops are sampled only when overdue"),
    ("self, total", "Time without, and with, the scopes or functions inside"),
    ("p50, p99", "Half, and 99%, of the durations are shorter than this"),
    ("jitter", "How far ticks start from their usual period, at p99"),
    ("≈", "An estimate from samples"),
    ("▂▃▄", "Each column is the highest value of its time"),
    ("┄", "The budget. In a lane's strip, a full cell is the budget"),
    ("▒", "A tick that hangs or does not come, or a wait for a CPU"),
    ("░", "The thread is blocked"),
    ("╱", "A gap: nobody was reading, so nothing is known"),
];

const MOUSE: [Entry; 4] = [
    ("click", "Select a row, a view, a time or a key; click again to open"),
    ("wheel", "Scroll a table, or zoom a chart"),
    ("drag", "Choose a range of time in a chart; Esc gives it up"),
    ("shift-drag", "Select text, in most terminals; M works in all"),
];

pub struct HelpScreen;

fn table<'a>(title: &str, entries: impl IntoIterator<Item = Entry>) -> Table<'a> {
    Rows::new(title, entries, |(_, help)| *help)
        .text("", |(label, _)| Line::styled(*label, theme::KEY))
        .text("", |(_, help)| *help)
        .in_fixed_order()
        .or_else("")
}

impl Screen for HelpScreen {
    fn title(&self, _: &Model) -> String {
        "Help".to_owned()
    }

    fn lists<'a>(&'a self, _: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        let keys = keys::ALL.iter().map(|binding| (binding.label, binding.help));
        choices.arrange_all([table("Words", WORDS), table("Keys", keys), table("Mouse", MOUSE)])
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let [words, keys, mouse] = lists else { return };
        let mouse_height = Length(mouse.full_height().min(scene.area.height / 4));
        let areas: [_; 3] = if scene.area.width >= SIDE_BY_SIDE {
            let [left, right] = Layout::horizontal([Fill(6), Fill(7)]).areas(scene.area);
            let [top, bottom] =
                Layout::vertical([Length(words.full_height()), Fill(1)]).areas(left);
            [top, right, bottom]
        } else {
            let words_height = Length(words.full_height().min(scene.area.height * 2 / 5));
            Layout::vertical([words_height, Fill(1), mouse_height]).areas(scene.area)
        };
        [words, keys, mouse]
            .into_iter()
            .zip(areas)
            .for_each(|(list, area)| list.render(area, buffer));
    }

    fn flows(&self) -> bool {
        true
    }
}
