use crate::symbols::SymbolFolders;
use crate::target::player_for_screen;
use crate::ui::{self, App, Appearance, Feed, Terminal};
use anyhow::Result;
use std::path::PathBuf;

/// Look through a recording
///
/// It opens at its end, with the whole run in sight. Space plays it, `[` and `]` seek, `w` goes to
/// the slowest tick and `?` lists the keys.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  profmon replay rover.pmon")]
pub struct Replay {
    /// The recording
    file: PathBuf,
    /// The process to show first, of a recording that holds several [default: the first, or one
    /// with far more heap]
    #[arg(long)]
    pid: Option<u32>,
    #[command(flatten)]
    appearance: Appearance,
    #[command(flatten)]
    symbols: SymbolFolders,
}

impl Replay {
    pub fn run(self) -> Result<()> {
        self.symbols.search()?;
        let mut app = App::new(Feed::replay(player_for_screen(&self.file, self.pid)?)?);
        ui::show(&mut app, &mut Terminal::open(self.appearance)?)
    }
}
