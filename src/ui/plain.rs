//! Converts a drawn screen for a terminal that has no Unicode, few colours or none.

use ratatui::buffer::Buffer;
use ratatui::style::Color;

pub fn remove_colour(picture: &mut Buffer) {
    for cell in &mut picture.content {
        (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
    }
}

/// `count` is how many colours the terminal has.
pub fn keep_to_colours(count: u16, picture: &mut Buffer) {
    for cell in picture.content.iter_mut().filter(|_| count <= 256) {
        cell.fg = super::theme::stand_ins(cell.fg)
            .map_or(cell.fg, |both| both[usize::from(count == 256)]);
    }
}

pub fn keep_to_ascii(picture: &mut Buffer) {
    for cell in picture.content.iter_mut().filter(|cell| !cell.symbol().is_ascii()) {
        cell.set_char(cell.symbol().chars().next().map_or('?', likeness));
    }
}

fn likeness(symbol: char) -> char {
    match symbol {
        '▁' => '_',
        '▂' | '·' | '…' | '┄' => '.',
        '▃' | '┊' => ':',
        '─' | '–' | '━' | '\u{2800}'..='\u{28ff}' => '-',
        '▄' | '▅' | '‖' => '=',
        '▆' | '▇' | '●' | '◆' => '*',
        '█' | '▉' | '▊' | '▋' | '■' => '#',
        '│' | '▌' | '▍' | '▎' | '▏' => '|',
        '╭' | '╮' | '╰' | '╯' | '┣' | '┫' => '+',
        '░' | '≈' | '±' => '~',
        '▒' => '%',
        '╱' => '/',
        '›' | '▸' | '→' => '>',
        '←' | '‹' => '<',
        '↑' | '▲' | '↗' => '^',
        '↓' | '▼' => 'v',
        '×' | '✕' | '╳' => 'x',

        'µ' => 'u',

        _ => '?',
    }
}
