//! Records a running process, and reads the stacks in the recording while it grows.

use crate::deadline::PATIENCE;
use crate::isolation::skip;
use crate::program::Program;
use profmon::target::{Target, TimeRange};
use profmon_model::Model;
use profmon_update::EvidenceKind::{Memory, Perf};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub struct Recording {
    pub monitor: Program,
    folder: TempDir,
}

/// Each stack as its functions, innermost first. The last word is `(cut)` or `(whole)`.
pub fn stacks(model: &Model) -> Vec<String> {
    let text = |(id, stack): (&u32, &profmon_update::Stack)| {
        let names = model.stack(*id).into_iter().map(|step| step.short_function().to_string());
        let end = if stack.is_cut { "(cut)" } else { "(whole)" };
        format!(" {} {end}", names.collect::<Vec<_>>().join(" "))
    };
    model.stacks.stacks.iter().map(text).collect()
}

/// Whether one stack has these functions, each called by the next.
pub fn has_calls(model: &Model, calls: &str) -> bool {
    stacks(model).iter().any(|stack| stack.contains(&format!(" {calls} ")))
}

pub fn has_whole(model: &Model, calls: &str) -> bool {
    stacks(model).iter().any(|it| it.contains(&format!(" {calls} ")) && it.ends_with("(whole)"))
}

pub fn has_lane(model: &Model, name: &str) -> bool {
    model.lanes.keys().any(|lane| model.name(lane.name).raw() == name)
}

pub fn has_note(model: &Model, words: &str) -> bool {
    model.observed.notes.iter().any(|note| note.raw().contains(words))
}

impl Recording {
    /// `profmon` is the command up to its own arguments. It may run as any user.
    pub fn start(mut profmon: Command, target: &Program) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
        profmon.args(["record", &target.pid, "-o"]).arg(folder.path().join("stacks.pmon"));
        Self { monitor: Program::spawn(profmon.stderr(Stdio::null())), folder }
    }

    pub fn path(&self) -> String {
        self.folder.path().join("stacks.pmon").display().to_string()
    }

    /// Returns the recording once it has what is wanted. None if the test has to be skipped.
    #[track_caller]
    pub fn until(&self, is_done: impl Fn(&Model) -> bool) -> Option<Model> {
        let (path, start) = (self.path(), Instant::now());
        loop {
            std::thread::sleep(Duration::from_millis(200));
            let target = Target::open(&path, None);
            let model = target.and_then(|it| it.walk(&TimeRange::default(), |_, _| Ok(())));
            let is_late = start.elapsed() > PATIENCE;
            let model = match model {
                Err(error) if is_late => panic!("{error}"),
                Err(_) => continue,
                Ok(model) => model,
            };
            let mut evidence = model.observed.evidence.iter();
            if evidence.any(|it| [Memory, Perf].contains(&it.kind) && it.remedy.is_some()) {
                skip("perf events, and the right to read another process's memory");
                return None;
            }
            if is_done(&model) {
                return Some(model);
            }
            let lanes: Vec<_> = model.lanes.keys().map(|lane| model.name(lane.name)).collect();
            assert!(!is_late, "{:#?} {lanes:?} {:?}", stacks(&model), model.observed.notes);
        }
    }
}
