//! The monitor's screen. Keys become actions, actions change view state, drawing changes nothing.

mod app;
mod chooser;
mod feed;
mod figures;
mod header_footer;
mod hints;
mod incidents;
pub mod keys;
mod link;
mod lists;
mod machine;
mod plain;
mod prompt;
mod scene;
mod screens;
mod search;
mod sheet;
mod site_row;
mod source_file;
mod tables;
mod terminal;
mod theme;
mod widgets;
mod window;

pub use app::App;
pub use feed::Feed;
pub use incidents::{browse, history};
pub use machine::MachineScreen;
pub use terminal::{Appearance, Terminal};
