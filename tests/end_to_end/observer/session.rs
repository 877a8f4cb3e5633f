//! Records a program with the real binary, and reads back the causes of its ticks.

pub use crate::planted::functions;

use crate::capture::Capture;
use crate::command::{PROFMON, wait_for};
use crate::compiler::Workshop;
use crate::program::Program;
use profmon::report::CauseReport;
use profmon::target::{Target, TimeRange};
use profmon_model::{Cause, Model, Usual};
use profmon_update::{EvidenceKind, SeriesId, Tick};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::process::{Child, Command, Stdio};

/// Compiles a program of `tests/programs/c` with the static probe.
pub fn compile(workshop: &Workshop, source: &str, more_flags: &[&str]) -> String {
    workshop.compile_once(source, more_flags, || {
        let mut flags = workshop.sdk(&["--cflags", "--libs", "--static"]);
        *flags.iter_mut().find(|flag| *flag == "-lprofmon").unwrap() = "-l:libprofmon.a".into();
        flags.extend(more_flags.iter().map(ToString::to_string));
        workshop.compile(source, &flags);
    })
}

/// Starts `scenes.c`, with frame pointers, since those make blocked threads harder to unwind.
pub fn scenes(workshop: &Workshop, arguments: &[String]) -> Program {
    let path = compile(workshop, "scenes.c", &["-fno-omit-frame-pointer"]);
    let mut program = Program::spawn(Command::new(path).args(arguments));
    program.line();
    program
}

/// Plays a scene, and returns the number of its tick.
pub fn play(program: &mut Program, scene: &str) -> u64 {
    program.step(scene).parse().unwrap()
}

/// Dropping it kills the monitor.
pub struct Session {
    pub monitor: Child,
    path: String,
    pub capture: Capture,
}

impl Session {
    pub fn start(program: &Program, workshop: &Workshop) -> Self {
        Self::start_with(Command::new(PROFMON), program, &workshop.path("observed.pmon"))
    }

    /// `profmon` is the command up to profmon's own arguments. It returns once the observer runs.
    pub fn start_with(mut profmon: Command, program: &Program, path: &str) -> Self {
        profmon.args(["record", &program.pid, "--force", "-o", path]).stderr(Stdio::null());
        let capture = Capture::if_kept(&mut profmon, &program.pid);
        let session = Self { monitor: profmon.spawn().unwrap(), path: path.to_owned(), capture };
        // The observer sleeps between its rounds. After a few, it follows the threads that tick or run.
        // It starts the kernel's programs in the round after they are loaded.
        let mut enough = 20;
        wait_for("the observer", || {
            let threads = fs::read_dir(format!("/proc/{}/task", session.monitor.id())).unwrap();
            let all: Vec<String> = threads
                .flatten()
                .flat_map(|it| fs::read_to_string(it.path().join("status")))
                .collect();
            let named = |name| all.iter().find(|it| it.starts_with(&format!("Name:\t{name}\n")));
            let (_, sleeps) = named("observer")?.split_once("\nvoluntary_ctxt_switches:")?;
            let sleeps: u32 = sleeps.split_whitespace().next()?.parse().ok()?;
            if named("loader").is_some() {
                enough = enough.max(sleeps + 8);
            }
            (sleeps > enough).then_some(())
        });
        session
    }

    pub fn open_files(&self) -> Vec<String> {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.monitor.id())).unwrap().flatten();
        entries
            .filter_map(|entry| Some(fs::read_link(entry.path()).ok()?.display().to_string()))
            .collect()
    }

    pub fn finish(mut self) -> Recorded {
        kill_process(Pid::from_child(&self.monitor), Signal::TERM).unwrap();
        assert!(crate::deadline::end_of(&mut self.monitor).success());
        let (mut ticks, mut notes) = (BTreeMap::new(), Vec::new());
        let model =
            Target::open(&self.path, None).unwrap().walk(&TimeRange::default(), |_, update| {
                for (lane, new) in &update.ticks {
                    ticks.extend(new.0.iter().map(|tick| ((*lane, tick.number), tick.clone())));
                }
                notes.extend(
                    update.observed.iter().flat_map(|it| &it.notes).map(ToString::to_string),
                );
                Ok(())
            });
        Recorded { model: model.unwrap(), ticks, notes, path: self.path.clone() }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.monitor.kill();
        crate::deadline::end_of(&mut self.monitor);
    }
}

pub struct Recorded {
    pub model: Model,
    pub ticks: BTreeMap<(SeriesId, u64), Tick>,
    /// All that the observer has noted, also what no longer held at the end.
    pub notes: Vec<String>,
    pub path: String,
}

impl Recorded {
    pub fn has(&self, kind: EvidenceKind) -> bool {
        self.model.observed.evidence.iter().any(|it| it.kind == kind && it.remedy.is_none())
    }

    /// Skips the calling test unless the system lets an ordinary user observe.
    pub fn is_complete(&self) -> bool {
        let is_complete = self.has(EvidenceKind::Perf) && self.has(EvidenceKind::Memory);
        if !is_complete {
            crate::isolation::skip("perf_event_paranoid at 2 or less, and no seccomp filter");
        }
        is_complete
    }

    /// The time that a tick was seen running in this function, as a share of all its samples.
    pub fn share_of(&self, number: u64, function: &str) -> f64 {
        let portions = &self.tick(number).1.observed.as_ref().unwrap().portions;
        let sampled = portions
            .iter()
            .filter_map(|it| Some((self.model.stack(it.stack?), it.duration_ns.as_f64())));
        let inside = sampled
            .clone()
            .filter(|(steps, _)| steps.iter().any(|it| it.function().raw() == function));
        inside.map(|it| it.1).sum::<f64>() / sampled.map(|it| it.1).sum::<f64>()
    }

    /// The tick with this number in the lane called `control`.
    pub fn tick(&self, number: u64) -> (SeriesId, &Tick) {
        let lane = *self
            .model
            .lanes
            .keys()
            .find(|id| self.model.name(id.name).raw() == "control")
            .unwrap();
        (lane, &self.ticks[&(lane, number)])
    }

    /// As the JSON of a report has it.
    pub fn cause(&self, number: u64) -> Value {
        let (lane, tick) = self.tick(number);
        let cause =
            Cause::of(tick, &Usual::of(&self.model.lanes[&lane], self.model.clock), &self.model);
        serde_json::to_value(CauseReport::of(cause, &self.model)).unwrap()
    }
}
