//! What each colour means. They are the terminal's own sixteen, so they suit its background, and
//! whatever a colour says a symbol or a word says too.

use crate::model::Severity;
use crate::update::{NameId, State};
use ratatui::style::{Color, Modifier, Style};

pub const PLAIN: Style = Style::new();
pub const FAINT: Style = Style::new().fg(Color::DarkGray);
pub const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
pub const SELECTED: Style = STRONG.add_modifier(Modifier::REVERSED);
pub const KEY: Style = STRONG.fg(Color::LightBlue);
pub const GOOD: Style = Style::new().fg(Color::Green);
/// Too pale on white for words.
pub const WARNING: Style = Style::new().fg(Color::Yellow);
pub const LATE: Style = STRONG.fg(Color::Red);

pub const BUDGET: Style = Style::new().fg(Color::Red);
pub const TICKS: Style = GOOD;
pub const HEAP: Style = Style::new().fg(Color::LightBlue);
pub const RESIDENT: Style = Style::new().fg(Color::Magenta);
pub const RATE: Style = Style::new().fg(Color::Cyan);

/// The same for a name on every screen. Red is left to what is late.
pub fn hue(name: NameId) -> Style {
    const HUES: [Color; 5] =
        [Color::Cyan, Color::Magenta, Color::Green, Color::Yellow, Color::LightBlue];
    Style::new().fg(HUES[name as usize % HUES.len()])
}

pub fn sign(severity: Severity) -> (&'static str, Style) {
    match severity {
        Severity::Trouble => ("!!", LATE),
        Severity::Warning => (" ▲", WARNING),
        Severity::Note => (" ·", FAINT),
    }
}

pub fn of_state(state: State) -> Style {
    match state {
        State::Running => GOOD,
        State::Exited(None | Some(0)) | State::Replaced => SELECTED,
        State::Exited(_) | State::Died => LATE,
    }
}
