//! What each colour means. Text has the terminal's own sixteen colours, so it suits the background.
//! Bars have shades of middling brightness. A colour never carries meaning alone: a symbol or a word
//! says the same.

use profmon_model::Severity;
use profmon_update::{NameId, State};
use ratatui::style::{Color, Modifier, Style};
use std::sync::LazyLock;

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
pub const UNMEASURED: Style = STRONG.fg(Color::Magenta);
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

/// The shades of one of the bars' colours, from low values to high ones.
struct Ramp {
    plain: Color,
    ends: [[u8; 3]; 2],
    /// For a terminal with 256 colours.
    indexes: [u8; 4],
}

const RAMPS: [Ramp; 6] = [
    Ramp { plain: Color::Green, ends: [[34, 139, 94], [150, 215, 90]], indexes: [29, 35, 77, 113] },
    Ramp {
        plain: Color::LightBlue,
        ends: [[36, 78, 160], [84, 196, 250]],
        indexes: [25, 32, 33, 39],
    },
    Ramp { plain: Color::Cyan, ends: [[22, 110, 122], [72, 214, 208]], indexes: [30, 37, 43, 44] },
    Ramp {
        plain: Color::Magenta,
        ends: [[104, 60, 162], [222, 124, 226]],
        indexes: [91, 97, 134, 170],
    },
    Ramp {
        plain: Color::Yellow,
        ends: [[160, 110, 32], [238, 192, 72]],
        indexes: [130, 136, 178, 214],
    },
    Ramp {
        plain: Color::Red,
        ends: [[196, 48, 56], [255, 126, 84]],
        indexes: [160, 196, 203, 209],
    },
];
const SHADES: u8 = 24;

impl Ramp {
    fn shade(&self, level: u8) -> Color {
        let [low, high] = self.ends.map(|end| end.map(i32::from));
        let [red, green, blue] = [0, 1, 2].map(|it| {
            (low[it] + (high[it] - low[it]) * i32::from(level) / i32::from(SHADES)) as u8
        });
        Color::Rgb(red, green, blue)
    }
}

/// The shade of a style's colour for a height from 0 to 1.
pub fn graded(style: Style, share: f64) -> Style {
    let ramp = RAMPS.iter().find(|ramp| style.fg == Some(ramp.plain));
    ramp.map_or(style, |ramp| {
        style.fg(ramp.shade(((share * f64::from(SHADES)) as u8).min(SHADES - 1)))
    })
}

/// What stands for a shade among the 16 colours, and among the 256.
pub fn stand_ins(shade: Color) -> Option<[Color; 2]> {
    static ALL: LazyLock<foldhash::HashMap<Color, [Color; 2]>> = LazyLock::new(|| {
        let of = |ramp: &'static Ramp| {
            (0..SHADES).map(move |level| {
                (
                    ramp.shade(level),
                    [ramp.plain, Color::Indexed(ramp.indexes[usize::from(level * 4 / SHADES)])],
                )
            })
        };
        RAMPS.iter().flat_map(of).collect()
    });
    matches!(shade, Color::Rgb(..)).then(|| ALL.get(&shade).copied())?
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
