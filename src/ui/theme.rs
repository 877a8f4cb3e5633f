//! What each colour means. Only the terminal's own sixteen colours are used, so they suit its
//! background. A colour never carries meaning alone: a symbol or a word says the same.

use crate::model::Severity;
use crate::update::{NameId, State};
use ratatui::style::{Color, Modifier, Style};

pub const PLAIN: Style = Style::new();
pub const FAINT: Style = Style::new().fg(Color::DarkGray);
pub const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
pub const SELECTED: Style = STRONG.add_modifier(Modifier::REVERSED);
pub const KEY: Style = STRONG.fg(Color::LightBlue);
pub const GOOD: Style = Style::new().fg(Color::Green);
/// Yellow is hard to read on a white background, so use it for symbols and not for text.
pub const WARNING: Style = Style::new().fg(Color::Yellow);
pub const LATE: Style = STRONG.fg(Color::Red);

pub const BUDGET: Style = Style::new().fg(Color::Red);
pub const TICKS: Style = GOOD;
pub const HEAP: Style = Style::new().fg(Color::LightBlue);
pub const RESIDENT: Style = Style::new().fg(Color::Magenta);
pub const RATE: Style = Style::new().fg(Color::Cyan);

/// Gives a name the same colour on every screen. It is never red, which is kept for late ticks.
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
