use super::observing::Observing;
use super::record::{WHEN_ASKED_TO_END, close};

use crate::recording::Recorder;
use crate::source::ProcessReader;
use crate::target::readers_for;
use crate::ui::{App, Appearance, Feed, MachineScreen, Terminal};
use anyhow::Result;
use profmon_stacks::SymbolFolders;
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
    /// Pids, names of processes or paths of segments; without any, the machine's screen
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
        self.session.show(readers_for(&self.targets)?, None)
    }
}

impl Session {
    /// Without `readers`, the user chooses processes on the machine's screen. `message` stays until the first key.
    pub fn show(self, readers: Vec<ProcessReader>, message: Option<&str>) -> Result<()> {
        let mut terminal = Terminal::open(self.appearance)?;
        let (mut app, mut shown);
        if readers.is_empty() {
            let mut machine = MachineScreen::open(&terminal)?;
            loop {
                let Some(reader) = machine.choose(&mut terminal)? else { return Ok(()) };
                app = self.app(vec![reader], &terminal)?;
                // A second process would need a second file.
                app = if self.record.is_none() { app.inside_a_list() } else { app };
                shown = app.show(&mut terminal);
                if !app.has_gone_back() {
                    break;
                }
                finish(app)?;
            }
        } else {
            app = message.into_iter().fold(self.app(readers, &terminal)?, App::saying);
            shown = app.show(&mut terminal);
        }
        drop(terminal);
        finish(app).and(shown)
    }

    fn app(&self, readers: Vec<ProcessReader>, terminal: &Terminal) -> Result<App> {
        self.observing.check(&readers)?;
        let recorder =
            self.record.as_ref().map(|path| Recorder::create(path, self.force)).transpose()?;
        let follower =
            self.observing.follow(readers, self.observing.followed(recorder), terminal.waker())?;
        Ok(App::new(Feed::live(follower)))
    }
}

fn finish(app: App) -> Result<()> {
    app.into_feed().finish().map_or(Ok(()), |followed| close(followed, || WHEN_ASKED_TO_END))
}
