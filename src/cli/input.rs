//! The arguments of every command that reads a TARGET once.

use crate::report::{IncidentReport, Report, RunReport};
use crate::target::{
    Excerpt, Processes, Selection, Target, TimeRange, in_words, most_stalled, standings, workers,
};
use anyhow::{Result, ensure};
use profmon_model::Model;
use profmon_stacks::SymbolFolders;
use profmon_units::counted;

#[derive(clap::Args)]
pub struct Input {
    /// A pid, a process's name, a segment's path, a recording or the DIR of `watch`
    pub target: String,
    /// The process to take from a recording or a DIR that holds several
    #[arg(long)]
    pub pid: Option<u32>,
    #[command(flatten)]
    pub time_range: TimeRange,
    #[command(flatten)]
    symbols: SymbolFolders,
}

impl Input {
    pub fn open(&self) -> Result<Opened> {
        self.symbols.search()?;
        Opened::new(&self.target, self.pid, &self.time_range)
    }
}

pub struct Opened {
    pub selection: Selection,
    is_chosen: bool,
    /// The processes of the recording's server, with their streams.
    workers: Vec<(usize, Model)>,
}

impl Opened {
    pub fn new(name: &str, pid: Option<u32>, range: &TimeRange) -> Result<Self> {
        let selection = Selection::open(name, pid, range)?;
        ensure!(
            pid.is_none() || selection.main.target.player().is_some(),
            "--pid chooses among the processes of a recording; give a process's pid as the TARGET"
        );
        tell_of_harm(name, &selection.main.target);
        let Excerpt { target, range } = &selection.main;
        let workers = target.player().map(|it| workers(it, range)).unwrap_or_default();
        let opened = Self { selection, is_chosen: pid.is_some(), workers };
        opened.unwatched().for_each(super::say);
        Ok(opened)
    }

    /// A sentence for each time at which no `watch` ran.
    pub fn unwatched(&self) -> impl Iterator<Item = String> {
        self.selection.unwatched.iter().map(|gap| {
            format!(
                "No watch was running for {} from {}.",
                gap.end - gap.start,
                gap.start.format("%Y-%m-%d %H:%M:%S")
            )
        })
    }

    /// For a command that takes one process. It says which, if the user has not chosen one, and
    /// returns a note if the user would want another.
    fn tell_of_others(&self) -> Option<String> {
        let player = self.selection.main.target.player().filter(|_| !self.is_chosen)?;
        let (pid, recording) =
            (player.pid(), Some(player.recording()).filter(|it| it.has_several_pids())?);
        if self.selection.is_folder {
            super::say(format_args!(
                "this is process {pid}; --pid chooses another, and `profmon report` lists them"
            ));
            return None;
        }
        let all = Processes::of(recording);
        super::say(format_args!(
            "this is process {}; --pid chooses among {}",
            all.name_of(pid),
            all.in_words()
        ));
        let note = all.far_larger_than(pid).map(|larger| {
            let (words, pid) = (in_words(larger), larger.process.pid);
            format!("Process {words} has far more heap than this one; --pid {pid} shows it.")
        });
        note.or_else(|| {
            let (_, worker) = most_stalled(&self.workers, pid)?;
            let finding = crate::report::verdict::remarks(worker).0.into_iter().next()?.sentence;
            Some(format!("In worker {0}, which --pid {0} shows: {finding}", worker.process.pid))
        })
    }

    pub fn into_main(self) -> Excerpt {
        self.tell_of_others();
        self.selection.main
    }

    pub fn into_target(self) -> Target {
        self.into_main().target
    }

    pub fn into_model(self) -> Result<Model> {
        Ok(self.into_model_by(|Excerpt { target, range }| target.model(&range))?.0)
    }

    /// Also returns the other processes whose requests it has added to the model's.
    fn into_model_by(
        mut self,
        read: impl FnOnce(Excerpt) -> Result<Model>,
    ) -> Result<(Model, Vec<Model>)> {
        let notes: Vec<String> =
            self.tell_of_others().into_iter().chain(self.unwatched()).collect();
        let mut model = read(self.selection.main)?;
        model.process.notes.extend(notes.iter().map(|note| note.as_str().into()));
        // The model of a living server has its workers already.
        if !self.workers.is_empty() {
            model.workers = standings(&self.workers);
        }
        if !self.is_chosen {
            model.add_requests_of_workers();
        }
        self.workers.retain(|(_, it)| !self.is_chosen && it.process.pid != model.process.pid);
        Ok((model, self.workers.into_iter().map(|(_, worker)| worker).collect()))
    }

    /// `read` makes the model of the main process.
    pub fn into_report(mut self, read: impl FnOnce(Excerpt) -> Result<Model>) -> Result<Report> {
        let incidents = self.selection.incidents.iter().map(IncidentReport::of).collect();
        let runs = if self.selection.is_folder { self.selection.all()? } else { Vec::new() };
        let players = runs.into_iter().filter_map(|run| run.target.into_player());
        let processes = players.map(RunReport::of).collect::<Result<_>>()?;
        let (model, workers) = self.into_model_by(read)?;
        let mut report = Report::of(&model);
        for worker in &workers {
            report.intervals.iter_mut().for_each(|interval| interval.add_slowest_of(worker));
        }
        (report.incidents, report.processes) = (incidents, processes);
        Ok(report)
    }
}

/// Most outputs have no place to say that their recording is not whole.
fn tell_of_harm(name: &str, target: &Target) {
    let Some(player) = target.player() else { return };
    if let parts @ 1.. = player.recording().damaged_parts() {
        super::say(format_args!("skipped {} of {name}", counted(parts, "damaged part")));
    }
    if !player.is_closed() && !player.recording().is_history() {
        super::say(format_args!("{name} was cut short, or is still being written"));
    }
}
