//! What each colour means. Text has the terminal's own sixteen colours, so it suits the background.
//! Bars have shades of middling brightness. A colour never carries meaning alone: a symbol or a word
//! says the same.

use crate::model::Severity;
use crate::update::{NameId, State};
use ratatui::style::{Color, Modifier, Style};

pub const PLAIN: Style = Style::new();
pub const FAINT: Style = Style::new().fg(Color::DarkGray);
pub const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
pub const SELECTED: Style = STRONG.add_modifier(Modifier::REVERSED);
pub const KEY: Style = STRONG.fg(Color::LightBlue);
/// The border of the table that the keys act on.
pub const FOCUS: Style = Style::new().fg(Color::LightBlue);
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

/// For each of the bars' colours, its shades among the 256 colours, from low values to high ones.
const SHADES: [(Color, [u8; 6]); 5] = [
    (Color::Green, [29, 35, 41, 77, 113, 149]),
    (Color::LightBlue, [25, 26, 32, 33, 39, 45]),
    (Color::Cyan, [23, 30, 36, 37, 43, 44]),
    (Color::Magenta, [55, 91, 97, 133, 134, 170]),
    (Color::Yellow, [94, 130, 136, 172, 178, 214]),
];

/// The shade of a style's colour for a height from 0 to 1.
pub fn graded(style: Style, share: f64) -> Style {
    let shades = SHADES.iter().find(|(colour, _)| style.fg == Some(*colour));
    shades.map_or(style, |(_, all)| style.fg(Color::Indexed(all[((share * 6.0) as usize).min(5)])))
}

/// The one of the sixteen colours that a shade stands for.
pub fn ungraded(colour: Color) -> Color {
    let Color::Indexed(index) = colour else { return colour };
    SHADES.iter().find(|(_, all)| all.contains(&index)).map_or(colour, |(plain, _)| *plain)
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
