//! The marks, the latest first.

use crate::ui::link::Link;
use crate::ui::scene::Scene;
use crate::ui::widgets::table::{Rows, Table};

pub fn table<'a>(scene: &'a Scene) -> Table<'a> {
    Rows::new("Marks", scene.model.marks.iter().rev(), |mark| (mark.at_ns, mark.thread))
        .text("", |mark| scene.time_of_day(mark.at_ns).to_string())
        .text("thread", |mark| scene.model.thread_name(mark.thread).to_string())
        .text("mark", |mark| mark.text.to_string())
        .opens(|mark| Some(Link::Moment(mark.at_ns)))
        .or_else(crate::ui::hints::MARKS.of(scene.model))
}
