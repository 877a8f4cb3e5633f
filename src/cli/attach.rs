use super::observing::Observing;
use super::record::{WHEN_ASKED_TO_END, close};

use crate::recording::Recorder;
use crate::source::ProcessReader;
use crate::stacks::SymbolFolders;
use crate::target::readers_for;
use crate::ui::{self, App, Appearance, Feed, Terminal};
use anyhow::Result;
use std::path::PathBuf;

/// Watch a process, living or dead
///
/// The screen begins with the history that the probe holds. Any other process is observed from
/// now on: its event loops, threads, functions and memory growth, and those of its workers.
/// `?` lists the keys.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  profmon attach rover\n  profmon attach rover camera --record rover.pmon"
)]
pub struct Attach {
    /// Pids, names of processes or paths of segments; without any, a list to choose from
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    #[command(flatten)]
    session: Session,
    #[command(flatten)]
    symbols: SymbolFolders,
}

/// The options of every command that shows a living process.
#[derive(clap::Args)]
pub struct Session {
    /// Also record to this file
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Overwrite FILE if it exists
    #[arg(long, requires = "record")]
    force: bool,
    #[command(flatten)]
    observing: Observing,
    #[command(flatten)]
    appearance: Appearance,
}

impl Attach {
    pub fn run(self) -> Result<()> {
        self.symbols.search()?;
        self.session.show(readers_for(&self.targets)?)
    }
}

impl Session {
    /// Without `readers`, the user picks a process.
    pub fn show(self, mut readers: Vec<ProcessReader>) -> Result<()> {
        let mut terminal = Terminal::open(self.appearance)?;
        if readers.is_empty() {
            let Some(reader) = ui::pick(&mut terminal)? else { return Ok(()) };
            readers.push(reader);
        }
        self.observing.check(&readers)?;
        let recorder = self.record.map(|path| Recorder::create(&path, self.force)).transpose()?;
        let follower =
            self.observing.follow(readers, self.observing.followed(recorder), terminal.waker())?;
        let mut app = App::new(Feed::live(follower));
        let shown = app.show(&mut terminal);
        drop(terminal);
        app.into_feed()
            .finish()
            .map_or(Ok(()), |followed| close(followed, || WHEN_ASKED_TO_END))
            .and(shown)
    }
}
