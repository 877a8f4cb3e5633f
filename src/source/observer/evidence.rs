//! Finds out what the system lets this monitor see of a process, and what would grant the rest.

use super::perf::{Event, Kind, Subject};
use super::task::{Schedstat, TaskId};
use crate::proc::Memory;
use crate::update::{Evidence, EvidenceKind};
use std::fs;
use std::io::{self, ErrorKind};

const AS_ROOT: &str = "run profmon with sudo";

/// Which perf events may be opened.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub perf: bool,
    pub kernel_perf: bool,
}

/// Tries each kind of evidence on a thread that exists.
pub fn examine(task: TaskId) -> (Access, Vec<Evidence>) {
    let setting = |name: &str| {
        fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
    };
    let system = System {
        is_root: rustix::process::geteuid().is_root(),
        perf_event_paranoid: setting("perf_event_paranoid"),
        ptrace_scope: setting("yama/ptrace_scope"),
    };
    let perf = |with_kernel| Event::open(Kind::Switches, Subject::Thread(task.tid), 0, with_kernel);
    let (user_perf, kernel_perf) = (perf(false), perf(true));
    let access = Access { perf: user_perf.is_ok(), kernel_perf: kernel_perf.is_ok() };
    // The kernel checks the permission before it finds that nothing is mapped at this address.
    let memory = Memory { pid: task.tid }
        .read(0, &mut [0])
        .err()
        .filter(|it| it.raw_os_error() != Some(libc::EFAULT));
    let has_totals = crate::proc::task::read(task, "schedstat")
        .and_then(|text| Schedstat::parse(&text))
        .is_some_and(|it| it.slices > 0);
    let remedies = [
        (EvidenceKind::Scheduler, (!has_totals).then_some("use a kernel with CONFIG_SCHED_INFO")),
        (
            EvidenceKind::SystemCalls,
            fs::read(crate::proc::task::path(task, "syscall"))
                .err()
                .map(|it| system.for_ptrace(&it)),
        ),
        (EvidenceKind::Memory, memory.map(|it| system.for_ptrace(&it))),
        (EvidenceKind::Perf, user_perf.err().map(|it| system.for_perf(&it, 2))),
        (EvidenceKind::KernelPerf, kernel_perf.err().map(|it| system.for_perf(&it, 0))),
    ];
    let evidence = remedies.map(|(kind, remedy)| Evidence { kind, remedy: remedy.map(Into::into) });
    (access, evidence.into())
}

#[derive(Clone, Copy)]
struct System {
    is_root: bool,
    perf_event_paranoid: Option<i32>,
    ptrace_scope: Option<i32>,
}

impl System {
    fn for_ptrace(self, error: &io::Error) -> &'static str {
        match (error.kind(), self.ptrace_scope) {
            (ErrorKind::NotFound | ErrorKind::Unsupported, _) => {
                "use a kernel or a sandbox that provides it"
            }
            (_, Some(3..)) => "boot with kernel.yama.ptrace_scope below 3",
            (_, Some(1..)) if !self.is_root => "sudo sysctl kernel.yama.ptrace_scope=0",
            _ if self.is_root => "give the container --cap-add SYS_PTRACE",
            _ => "run profmon with sudo, or give the container --cap-add SYS_PTRACE",
        }
    }

    /// `level` is the highest `perf_event_paranoid` that allows the event.
    fn for_perf(self, error: &io::Error, level: i32) -> &'static str {
        match (error.raw_os_error(), self.perf_event_paranoid) {
            (_, None) => "use a kernel with CONFIG_PERF_EVENTS",
            // The kernel refuses with EACCES. A seccomp filter, such as Docker's, gives other errors.
            (Some(libc::EACCES), Some(3..)) if level == 2 && !self.is_root => {
                "sudo sysctl kernel.perf_event_paranoid=2"
            }
            (Some(libc::EACCES), _) if !self.is_root => AS_ROOT,
            (Some(libc::EMFILE), _) => "raise ulimit -n",
            _ => "allow perf_event_open in the seccomp filter, as Docker's --cap-add PERFMON does",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_a_stock_ubuntu_the_remedies_name_the_two_settings() {
        let ubuntu = System { is_root: false, perf_event_paranoid: Some(4), ptrace_scope: Some(1) };
        let [refused, denied] = [libc::EACCES, libc::EPERM].map(io::Error::from_raw_os_error);
        assert_eq!(ubuntu.for_perf(&refused, 2), "sudo sysctl kernel.perf_event_paranoid=2");
        assert_eq!(ubuntu.for_perf(&refused, 0), AS_ROOT);
        assert_eq!(ubuntu.for_ptrace(&denied), "sudo sysctl kernel.yama.ptrace_scope=0");
    }
}
