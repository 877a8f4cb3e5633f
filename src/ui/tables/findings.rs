//! The findings as rows that open their evidence. `widgets::findings` draws them.

use crate::ui::link::Link;
use crate::ui::scene::Scene;
use crate::ui::widgets::table::{Rows, Table};

/// A finding's words change as it goes on, so its row is known by its place in the list.
pub fn table<'a>(scene: &'a Scene) -> Table<'a> {
    Rows::new("Findings", scene.findings().iter().enumerate(), |(index, _)| *index)
        .text("", |(_, remark)| remark.sentence.clone())
        .opens(|(_, remark)| remark.pointer.map(Link::Finding))
        .in_fixed_order()
        .or_else("")
}
