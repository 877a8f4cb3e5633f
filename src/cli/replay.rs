use crate::recording::folder::is_watch_folder;
use crate::target::player_for_screen;
use crate::ui::{self, App, Appearance, Feed, Terminal};
use anyhow::Result;
use profmon_stacks::SymbolFolders;
use std::path::PathBuf;

/// Look through a recording, or the incidents in the DIR of `watch`
///
/// A recording opens at its end, with the whole run in sight. Space plays it, `[` and `]` seek, `w` goes to
/// the slowest tick and `?` lists the keys.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  profmon replay rover.pmon\n  profmon replay /var/lib/profmon")]
pub struct Replay {
    /// The recording, or the DIR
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
        let mut app = match (is_watch_folder(&self.file), self.pid) {
            (true, None) => return ui::browse(&self.file, &mut Terminal::open(self.appearance)?),
            (true, pid) => ui::history(&self.file, pid)?,
            (false, pid) => {
                let player = player_for_screen(&self.file, pid)?;
                let incident =
                    player.recording().incidents().find(|it| it.pid == player.pid()).cloned();
                let app = App::new(Feed::replay(player)?);
                match incident {
                    Some(incident) => app.at_incident(&incident, false)?,
                    None => app,
                }
            }
        };
        app.show(&mut Terminal::open(self.appearance)?)
    }
}
