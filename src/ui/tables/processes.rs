//! Processes to choose from: on this machine, or among those being watched.

use crate::ui::link::Link;
use crate::ui::theme;
use crate::ui::widgets::table::{Rows, Table};
use profmon_update::State;
use profmon_update::label::Label;
use ratatui::text::Line;

#[derive(Clone, Debug)]
pub struct Candidate {
    pub pid: u32,
    pub name: Label,
    pub state: State,
    pub remark: String,
}

pub fn table(candidates: &[Candidate]) -> Table<'_> {
    let state = |state: State| Line::styled(state.to_string(), theme::of_state(state));
    // A pid alone does not identify a row: it appears twice after an exec, or when it is reused.
    Rows::new("Processes", candidates.iter().enumerate(), |(_, it)| {
        (it.pid, &it.name, it.state.to_string())
    })
    .text("", |(_, it)| format!("{:>9}", it.pid))
    .text("name", |(_, it)| it.name.to_string())
    .text("state", move |(_, it)| state(it.state))
    .text("", |(_, it)| it.remark.clone())
    .opens(|(index, _)| Some(Link::Process(*index)))
    .or_else("There is no other process. Try `profmon demo`.")
}
