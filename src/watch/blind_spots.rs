//! Tells the user what the watch cannot see, since its silence would otherwise mean "all is well".

use profmon_update::label::Label;
use profmon_update::{EvidenceKind, Process, State, Update};
use std::collections::BTreeSet;

pub const NO_PROCESS_EVENTS: &str = "the kernel does not report starts and exits here, so a process \
    that lives for under a second may be missed, and a crash may pass for an exit; run it outside \
    a container, and on many kernels only with CAP_NET_ADMIN";
/// A target chooses some of the words, and must not make the set grow for ever.
const MOST_TOLD: usize = 256;

/// What has been told, without its figures, so that a changing count is not told again and again.
#[derive(Default)]
pub struct BlindSpots(BTreeSet<String>);

fn missed_without(kind: EvidenceKind) -> &'static str {
    match kind {
        EvidenceKind::Scheduler => "the time that threads wait for a CPU",
        EvidenceKind::SystemCalls => "what threads wait for",
        EvidenceKind::Memory => "the stacks of blocked threads, or who holds a lock",
        EvidenceKind::Perf => "where threads spend their time on the CPU",
        EvidenceKind::KernelPerf => "time in the kernel, or who took the CPU",
        EvidenceKind::Bpf => "who ended a wait, or the line of a crash",
        EvidenceKind::Sockets => "quick requests, or the name of any",
    }
}

impl BlindSpots {
    /// The messages that are new with this update of `process`.
    pub fn news(&mut self, update: &Update, process: &Process) -> Vec<String> {
        let evidence = update.observed.iter().flat_map(|it| &it.evidence);
        let refused = evidence.filter_map(|it| {
            Some(format!("cannot see {}; remedy: {}", missed_without(it.kind), it.remedy.as_ref()?))
        });
        let notes = update.observed.iter().flat_map(|it| it.notes.iter().chain(&it.untimed));
        let notes =
            notes.chain(update.process.iter().flat_map(|it| &it.notes)).map(Label::to_string);
        let unknown_end = (process.state == State::Exited(None)).then(|| {
            "a process has ended, and the system does not say how, so it is no incident".to_owned()
        });
        let messages = refused.chain(notes).chain(unknown_end);
        let messages = messages.map(|message| format!("for {}: {message}", process.name));
        messages.filter(|message| self.is_new(message)).collect()
    }

    fn is_new(&mut self, message: &str) -> bool {
        self.0.len() < MOST_TOLD
            && self.0.insert(message.replace(|it: char| it.is_ascii_digit(), ""))
    }
}
