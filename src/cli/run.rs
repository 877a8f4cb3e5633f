use super::say;
use crate::follow::{Followed, Follower};
use crate::launch::{Console, Launch, Running, end_like};
use crate::recording::Recorder;
use crate::report::sentences::heap_flaw;
use crate::report::table::table;
use crate::source::Children;
use crate::ui::{App, Appearance, Feed, Terminal};
use anyhow::{Result, anyhow, ensure};
use profmon_model::Model;
use profmon_stacks::SymbolFolders;
use profmon_units::{Bytes, Grouped, counted};
use profmon_update::State;
use rustix::process::Signal;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

const PROCESSES_SHOWN: usize = 8;
/// For how long the screen waits for the program's probe, and the recording for a pipe's reader.
const PATIENCE: Duration = Duration::from_secs(10);
const NO_PROBE: &str = "nothing was recorded: the probe did not start in the program. Either the \
    program ended while its libraries were loaded, or the loader ignored LD_PRELOAD, as it does for \
    a program that is static, setuid or has file capabilities";

/// Profile the heap of an unmodified program and of its children
///
/// The program has to be dynamically linked. It keeps its arguments, input, output, signals and
/// exit status. Bytes are counted as the allocator hands them out, in usable sizes.
///
/// While the screen is up, the program's output is held. `q` closes the screen, shows the output
/// and leaves the program in the foreground; Ctrl-C also interrupts it. `p` lists its children.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  profmon run -- python3 server.py\n  \
    PROFMON_SAMPLE=64KiB profmon run -o build.pmon -- make")]
pub struct Run {
    /// Record to this file, without a screen
    #[arg(short, long, value_name = "FILE", group = "file")]
    output: Option<PathBuf>,
    /// Record to this file, with the screen
    #[arg(long, value_name = "FILE", group = "file")]
    record: Option<PathBuf>,
    /// Overwrite FILE if it exists
    #[arg(long, requires = "file")]
    force: bool,
    #[command(flatten)]
    observing: super::observing::Observing,
    #[command(flatten)]
    appearance: Appearance,
    #[command(flatten)]
    symbols: SymbolFolders,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// Wakes the screen, once there is one.
type Waker = Arc<OnceLock<Box<dyn Fn() + Send + Sync>>>;

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let has_screen = self.output.is_none();
        let mut launch = Launch::prepare(&self.command[0], &self.command[1..])?;
        ensure!(
            !has_screen || std::io::stdout().is_terminal(),
            "stdout is not a terminal; record without a screen: `profmon run -o FILE -- PROGRAM`"
        );
        self.symbols.search()?;
        let mut console = has_screen.then(|| launch.give_own_terminal()).transpose()?;
        let path = self.output.as_ref().or(self.record.as_ref());
        let recorder = path.map(|path| Recorder::create(path, self.force)).transpose()?;
        // Neither a device nor a link to one, such as /dev/stdout, is this command's to remove.
        let is_plain = |path: &&PathBuf| path.symlink_metadata().is_ok_and(|it| it.is_file());
        let discard = || _ = path.filter(is_plain).map(std::fs::remove_file);
        let mut program = launch.start().inspect_err(|_| discard())?;

        // Whatever fails from here on, the program runs to its end.
        let (children, waker) = (Children::of(program.pid()).map(Arc::new), Waker::default());
        let patience = if has_screen { PATIENCE } else { Duration::MAX };
        let feed = match &children {
            Ok(children) => collect(
                &program,
                children.clone(),
                self.observing.followed(recorder),
                patience,
                waker.clone(),
            ),
            Err(error) => Err(anyhow!("cannot follow the program: {error:#}")),
        };
        let feed = match &mut console {
            Some(console) => self.show(feed, &program, console, &waker),
            None => feed.map(|follower| follower.map(Feed::live)),
        };
        let status = program.wait()?;
        drop(console);
        let unrecorded = children.as_deref().map(Children::unrecorded).unwrap_or_default();
        for (reason, count) in &unrecorded {
            say(format_args!("{} not recorded: {reason}", counted(*count, "program")));
        }
        let closed = feed.and_then(|feed| {
            let Some(followed) = feed.and_then(Feed::finish) else {
                discard();
                say(if unrecorded.is_empty() { NO_PROBE } else { "nothing was recorded" });
                return Ok(());
            };
            close(followed)
        });
        drop(children);
        match closed {
            Err(error) if status.success() => return Err(error),
            Err(error) => say(format_args!("{error:#}")),
            Ok(()) => {}
        }
        drop(program);
        Ok(end_like(status))
    }

    /// Shows the screen until the user leaves it, and then gives the terminal to the program.
    fn show(
        &self,
        follower: Result<Option<Follower>>,
        program: &Running,
        console: &mut Console,
        waker: &Waker,
    ) -> Result<Option<Feed>> {
        let on_screen = |follower: Follower| {
            // A launcher that has called `exec` already is not what the first picture is about.
            let is_over = || follower.lock().main_process().process.state == State::Replaced;
            let start = Instant::now();
            while is_over() && start.elapsed() < Duration::from_secs(1) {
                std::thread::sleep(Duration::from_millis(20));
            }
            let mut app = App::new(Feed::live(follower)).saying(
                "2 shows who holds the heap. q leaves this screen for the program's output.",
            );
            console.hold_output();
            let shown = Terminal::open(self.appearance).and_then(|mut terminal| {
                let _ = waker.set(Box::new(terminal.waker()));
                let saw_ctrl_c = app.show(&mut terminal).map(|()| terminal.saw_ctrl_c);
                if !program.has_ended() {
                    terminal.leave_keys();
                }
                saw_ctrl_c
            });
            console.release_output();
            match shown {
                Ok(true) => program.handle.send_to_group(Signal::INT),
                Ok(false) if program.has_ended() => {}
                Ok(false) => say(format_args!(
                    "the program still runs; Ctrl-C interrupts it, and `profmon attach {}` shows it again",
                    program.pid()
                )),
                Err(error) => say(format_args!("{error:#}")),
            }
            app.into_feed()
        };
        let feed = follower.map(|follower| follower.map(on_screen));
        if !program.has_ended()
            && let Err(error) = console.pass_keys_on(program.handle.clone())
        {
            say(format_args!("the program gets no keys: {error:#}"));
        }
        feed
    }
}

/// None if no process had a probe in time.
fn collect(
    program: &Running,
    children: Arc<Children>,
    followed: Followed,
    patience: Duration,
    waker: Waker,
) -> Result<Option<Follower>> {
    let Some(first) = program.first_reader(&children, patience) else { return Ok(None) };
    let more = move |_: &[u32]| children.newcomers();
    let notify = move || _ = waker.get().map(|wake| wake());
    Follower::start(followed, Some(first), more, notify).map(Some)
}

fn close(followed: Followed) -> Result<()> {
    say(summary(&followed.models).trim_end());
    let flaws: BTreeSet<_> = followed.models.iter().flat_map(|it| &it.process.heap_flaws).collect();
    for flaw in flaws {
        let mut affected = followed.models.iter().filter(|it| it.process.heap_flaws.contains(flaw));
        let Some(Model { process, .. }) = affected.next() else { continue };
        let others = Some(affected.count()).filter(|&count| count > 0);
        let others = others.map(|count| format!(" and {count} more")).unwrap_or_default();
        say(format_args!("{} ({}){others}: {}", process.name, process.pid, heap_flaw(*flaw)));
    }
    if let running @ 1.. = followed.models.iter().filter(|model| model.is_running()).count() {
        say(format_args!("{running} of them outlived the program, and can be attached to"));
    }
    super::record::close(followed, || PATIENCE)
}

/// The processes with the largest heaps.
fn summary(models: &[Model]) -> String {
    let mut heaps: Vec<_> = models.iter().filter_map(|it| Some((it, it.heap.as_ref()?))).collect();
    heaps.sort_by_key(|(_, heap)| std::cmp::Reverse(heap.peak_bytes));
    let rows = heaps.iter().take(PROCESSES_SHOWN).map(|(Model { process, .. }, heap)| {
        [
            process.pid.to_string(),
            process.name.to_string(),
            Bytes(heap.peak_bytes).to_string(),
            Bytes(heap.live_bytes).to_string(),
            Grouped(heap.counts().allocations).to_string(),
            process.state.to_string(),
        ]
    });
    let headings = [">pid", "program", ">peak heap", ">at the end", ">allocations", ""];
    let cut = if heaps.len() > PROCESSES_SHOWN { "; the largest" } else { "" };
    let table = if heaps.is_empty() { String::new() } else { table(headings, rows) };
    format!("followed {}{cut}\n{table}", counted(models.len() as u64, "program"))
}
