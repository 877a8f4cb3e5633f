use super::say;
use crate::collector::{Collected, Collector};
use crate::launch::{Launch, Running, end_like};
use crate::model::Model;
use crate::recording::Recorder;
use crate::report::table::table;
use crate::source::Brood;
use crate::symbols::SymbolFolders;
use crate::units::{Bytes, Grouped, counted};
use anyhow::Result;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

const PROCESSES_SHOWN: usize = 8;

/// Profile the heap of an unmodified program and of its children
///
/// The program has to be dynamically linked. It keeps its arguments, input, output, signals and
/// exit status. Bytes are counted as the allocator hands them out, in usable sizes.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  profmon run -- python3 server.py\n  \
    PROFMON_SAMPLE=64KiB profmon run -o build.pmon -- make")]
pub struct Run {
    /// Record to this file, without a screen
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Overwrite FILE if it exists
    #[arg(long, requires = "output")]
    force: bool,
    #[command(flatten)]
    symbols: SymbolFolders,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        self.symbols.search()?;
        let launch = Launch::prepare(&self.command[0], &self.command[1..])?;
        let recorder = Recorder::create(&self.output, self.force)?;
        let discard = || _ = self.output.is_file().then(|| std::fs::remove_file(&self.output));
        let mut program = launch.start().inspect_err(|_| discard())?;
        let brood = Arc::new(Mutex::new(Brood::default()));
        let collector = collect(&program, &brood, Some(recorder), || ());
        // Whatever happens to the recording, the program runs to its end.
        let status = program.wait()?;
        let closed = match collector {
            Ok(Some(collector)) => close(collector.finish()),
            Ok(None) => {
                discard();
                say(format_args!("nothing was recorded: {NO_PROBE}"));
                Ok(())
            }
            Err(error) => Err(error),
        };
        drop(brood);
        match closed {
            Err(error) if status.success() => return Err(error),
            Err(error) => say(format_args!("{error:#}")),
            Ok(()) => {}
        }
        Ok(end_like(status))
    }
}

const NO_PROBE: &str = "the probe did not start in the program. The loader ignores LD_PRELOAD for \
    one that is static, setuid or has file capabilities";

/// None if the program has ended, and no process had a probe.
fn collect(
    program: &Running,
    brood: &Arc<Mutex<Brood>>,
    recorder: Option<Recorder>,
    notify: impl Fn() + Send + 'static,
) -> Result<Option<Collector>> {
    let brood = brood.clone();
    let mut waiting =
        program.first_watches(&mut brood.lock().unwrap_or_else(PoisonError::into_inner));
    if waiting.is_empty() {
        return Ok(None);
    }
    let first = waiting.remove(0);
    let more = move || {
        waiting.extend(brood.lock().unwrap_or_else(PoisonError::into_inner).newcomers());
        std::mem::take(&mut waiting)
    };
    Collector::start(first, recorder, more, notify).map(Some)
}

fn close(collected: Collected) -> Result<()> {
    say(summary(&collected.models).trim_end());
    if let running @ 1.. = collected.models.iter().filter(|model| model.is_running()).count() {
        say(format_args!(
            "{} of them outlived the program, and can be attached to",
            Grouped(running)
        ));
    }
    super::record::close(collected)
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
    format!("followed {}{cut}\n{}", counted(models.len() as u64, "program"), table(headings, rows))
}
