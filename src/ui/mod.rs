//! The monitor's screen. Keys become actions, actions change view state, drawing changes nothing.

mod app;
mod feed;
mod figures;
mod header_footer;
pub mod keys;
mod link;
mod lists;
mod picker;
mod plain;
mod prompt;
mod scene;
mod screens;
mod search;
mod site_row;
mod tables;
mod terminal;
mod theme;
mod widgets;
mod window;

pub use app::App;
pub use feed::Feed;
pub use picker::pick;
pub use terminal::{Appearance, Terminal};

use anyhow::Result;
use terminal::Event;

/// Shows `app` until the user leaves, a signal asks to, or the terminal is gone.
pub fn show(app: &mut App, terminal: &mut Terminal) -> Result<()> {
    loop {
        terminal.draw(|buffer| app.draw(buffer))?;
        for event in terminal.events(app.timeout()) {
            match event {
                Event::Key(key) if app.press(key, terminal.area()).is_break() => return Ok(()),
                Event::Quit | Event::CtrlC => return Ok(()),
                _ => {}
            }
        }
        app.advance();
    }
}
