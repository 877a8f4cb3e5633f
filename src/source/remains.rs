//! Finds the segments that a program under this `profmon run` made without being seen to.

use super::inbox::{Inbox, Key};
use super::segment::Segment;
use profmon_proc::Proc;

/// What else an ended program under this `run` has left behind.
#[derive(Default)]
pub(super) struct Remains {
    /// Of probes that it linked, and that `known` lacks.
    pub segments: Vec<Segment>,
    pub was_replaced: bool,
}

/// Also removes the program's segments from the inbox. `own` is the one that it was found by.
pub(super) fn take_remains(inbox: &mut Inbox, own: Key, known: &[Segment]) -> Remains {
    let first = known.first().map(Segment::about).unwrap_or_default();
    let has_exited = known.iter().any(|segment| segment.about().exit.is_some());
    let runs_on = |proc: Proc| proc.started_ns <= first.started_ns && proc.runs_on();
    let mut remains = Remains::default();
    let has_later_segment = inbox.keys_of(own.0).last().is_some_and(|&last| last > own);
    if !inbox.has_all_of(own) || !has_exited && !has_later_segment {
        // The process is asked first: by the time that it has gone, its next program's segment is
        // there.
        remains.was_replaced = Proc::open(first.pid).ok().flatten().is_some_and(runs_on);
        inbox.list();
    }
    inbox.remove(own);
    for key in inbox.keys_of(own.0) {
        let Some(segment) = inbox.open(key).and_then(|file| Segment::open(file).ok()) else {
            // It is still being made, so the process has gone on to another program.
            remains.was_replaced |= key > own;
            continue;
        };
        let about = segment.about();
        remains.was_replaced |= about.starts_with_program && about.started_ns > first.started_ns;
        if !about.starts_with_program && about.run == first.run && !segment.file().is_alive() {
            inbox.remove(key);
            if known.iter().all(|it| it.about().started_ns != about.started_ns) {
                remains.segments.push(segment);
            }
        }
    }
    remains
}
