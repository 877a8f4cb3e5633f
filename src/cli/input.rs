//! The arguments of every command that reads a TARGET once.

use crate::model::Model;
use crate::symbols::SymbolFolders;
use crate::target::{Processes, Target, TimeRange, in_words};
use crate::units::counted;
use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct Input {
    /// A pid, a process's name, a segment's path or a recording
    pub target: String,
    /// The process to take from a recording that holds several
    #[arg(long)]
    pub pid: Option<u32>,
    #[command(flatten)]
    pub time_range: TimeRange,
    #[command(flatten)]
    symbols: SymbolFolders,
}

impl Input {
    pub fn open(&self) -> Result<Target> {
        Ok(self.open_with_note()?.0)
    }

    /// The note says so if the user has not chosen a process, and would want another one.
    pub fn open_with_note(&self) -> Result<(Target, Option<String>)> {
        self.symbols.search()?;
        let target = Target::open(&self.target, self.pid)?;
        ensure!(
            self.pid.is_none() || matches!(target, Target::Recording(_)),
            "--pid chooses among the processes of a recording; give a process's pid as the TARGET"
        );
        let mut note = None;
        if let Some((pid, all)) = self.pid.map_or_else(|| several_processes(&target), |_| None) {
            let (first, pids) = (all.name_of(pid), all.in_words());
            super::say(format_args!("this is process {first}; --pid chooses among {pids}"));
            note = all.far_larger_than(pid).map(|larger| {
                let (words, pid) = (in_words(larger), larger.process.pid);
                format!("Process {words} has far more heap than this one; --pid {pid} shows it.")
            });
            note = note.or_else(|| note_on_workers(&target));
        }
        tell_of_harm(&self.target, &target);
        Ok((target, note))
    }

    pub fn model(&self) -> Result<Model> {
        let (target, note) = self.open_with_note()?;
        let mut model = target.model(&self.time_range)?;
        model.process.notes.extend(note.as_deref().map(Into::into));
        Ok(model)
    }
}

/// For a command without `--pid`.
pub fn open_first(name: &str) -> Result<Target> {
    let target = Target::open(name, None)?;
    if let Some((pid, all)) = several_processes(&target) {
        let (first, pids) = (all.name_of(pid), all.in_words());
        super::say(format_args!("this is process {first} of {name}, which holds {pids}"));
    }
    tell_of_harm(name, &target);
    Ok(target)
}

fn note_on_workers(target: &Target) -> Option<String> {
    let Target::Recording(player) = target else { return None };
    let (_, worker) = crate::target::most_stalled_worker(player)?;
    let finding = crate::report::sentences::remarks(&worker).into_iter().next()?.sentence;
    Some(format!("In worker {0}, which --pid {0} shows: {finding}", worker.process.pid))
}

/// The pid that is shown, and all processes.
fn several_processes(target: &Target) -> Option<(u32, Processes)> {
    let Target::Recording(player) = target else { return None };
    player.recording().has_several_pids().then(|| (player.pid(), Processes::of(player.recording())))
}

/// Most outputs have no place to say that their recording is not whole.
fn tell_of_harm(name: &str, target: &Target) {
    let Target::Recording(player) = target else { return };
    if let parts @ 1.. = player.recording().damaged_parts() {
        super::say(format_args!("skipped {} of {name}", counted(parts, "damaged part")));
    }
    if !player.is_closed() {
        super::say(format_args!("{name} was cut short, or is still being written"));
    }
}
