//! Converts a drawn screen for a terminal that has no Unicode or no colours.

use ratatui::buffer::Buffer;
use ratatui::style::Color;

pub fn remove_colour(picture: &mut Buffer) {
    for cell in &mut picture.content {
        (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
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
        '─' | '–' | '━' => '-',
        '▄' | '▅' | '‖' => '=',
        '▆' | '▇' | '●' | '◆' => '*',
        '█' | '▉' | '▊' | '▋' | '■' => '#',
        '│' | '▌' | '▍' | '▎' | '▏' => '|',
        '╭' | '╮' | '╰' | '╯' | '┣' | '┫' => '+',
        '░' => '~',
        '▒' => '%',
        '╱' => '/',
        '›' | '▸' | '→' => '>',
        '←' | '‹' => '<',
        '↑' | '▲' | '↗' => '^',
        '↓' | '▼' => 'v',
        '×' | '✕' | '╳' => 'x',
        '≈' => '~',
        'µ' => 'u',
        _ => '?',
    }
}
