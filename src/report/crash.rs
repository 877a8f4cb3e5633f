//! Where a process crashed, or who killed it.

use super::causes::StackReport;
use profmon_model::{Model, Place};
use profmon_update::label::Label;
use profmon_update::{Crash, EvidenceKind, Killed};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct CrashReport {
    pub signal: String,
    /// In hexadecimal, since not every reader of JSON keeps 64 bits.
    pub address: Option<String>,
    pub thread: Option<Label>,
    #[serde(flatten)]
    pub stack: StackReport,
    pub stack_overflow: bool,
    /// The process that sent the signal. Without one, it came from the thread's own fault.
    pub sender: Option<SenderReport>,
}

#[derive(Debug, Serialize)]
pub struct SenderReport {
    /// None for a process outside the monitor's container.
    pub pid: Option<u32>,
    pub name: Label,
}

fn signal_name(crash: &Crash) -> String {
    Killed { signal: crash.signal, by_oom_killer: false }.signal_name()
}

impl CrashReport {
    pub fn of(model: &Model) -> Option<Self> {
        let crash = model.process.crash.as_ref()?;
        let sender = crash.sender.clone();
        Some(Self {
            signal: signal_name(crash),
            address: crash.address.map(|address| format!("{address:#x}")),
            thread: crash.thread.clone(),
            stack: StackReport::of(crash.stack.map(Place::whole), model),
            stack_overflow: crash.is_stack_overflow,
            sender: sender.map(|(pid, name)| SenderReport { pid: (pid != 0).then_some(pid), name }),
        })
    }
}

/// None unless a fault or another process is known to have killed it.
pub fn in_words(model: &Model) -> Option<String> {
    let Some(crash) = &model.process.crash else {
        model.process.killed.filter(|it| it.is_fault())?;
        let bpf = model.observed.evidence.iter().find(|it| it.kind == EvidenceKind::Bpf);
        let remedy = bpf.and_then(|it| it.remedy.as_ref());
        let remedy = remedy.map(|it| format!(" To see the next one: {it}.")).unwrap_or_default();
        return Some(format!("The line of the crash is not known; a core dump has it.{remedy}"));
    };
    let signal = signal_name(crash);
    if let Some((pid, name)) = &crash.sender {
        let pid = if *pid == 0 { String::new() } else { format!(" {pid}") };
        return Some(format!("Process{pid} \"{name}\" sent the {signal}."));
    }
    let place = crash.stack.and_then(|stack| Place::whole(stack).function_and_line(model));
    let place =
        place.map_or_else(|| " at a line that is not known".to_owned(), |it| format!(" in {it}"));
    let thread = crash.thread.clone().unwrap_or_default();
    Some(match (crash.address, i32::from(crash.signal)) {
        _ if crash.is_stack_overflow => format!("Thread \"{thread}\" overflowed its stack{place}."),
        (_, libc::SIGABRT) => format!("Thread \"{thread}\" aborted{place}."),
        (Some(address), libc::SIGSEGV | libc::SIGBUS) => {
            format!(
                "Thread \"{thread}\" crashed{place}: {signal} on accessing address {address:#x}."
            )
        }
        _ => format!("Thread \"{thread}\" crashed{place}: {signal}."),
    })
}
