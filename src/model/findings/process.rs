//! Findings about a process or a thread that has failed.

use super::finding::{Fact, Finding, Severity, Subject};
use crate::model::Model;
use crate::update::{Thread, ThreadId};

pub fn findings(model: &Model) -> Vec<Finding> {
    let threads = model.threads.iter();
    let mut found: Vec<_> = threads.filter_map(|(id, it)| last_scopes(*id, it, model)).collect();
    if found.is_empty() && model.process.state.has_failed() {
        let fact = Fact::Failed(model.process.state);
        found.push(Finding::new(Severity::Trouble, Subject::Process, fact).at(model.now_ns));
    }
    found
}

fn last_scopes(id: ThreadId, thread: &Thread, model: &Model) -> Option<Finding> {
    thread.open.first()?;
    let open = thread.open.iter().map(|scope| scope.name).collect();
    let (fact, time) = match thread.panicked_at_ns {
        Some(at_ns) => (Fact::Panicked(open), at_ns),
        None if model.process.state.has_failed() => (Fact::LastSeenIn(open), model.now_ns),
        None => return None,
    };
    Some(Finding::new(Severity::Trouble, Subject::Thread(id), fact).at(time))
}
