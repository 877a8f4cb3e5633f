//! Says what would make the system grant a kind of evidence that it has refused.

use crate::events::Event;
use profmon_update::{EvidenceKind, Permission};
use std::io::{self, ErrorKind};

const AS_ROOT: &str = "run profmon with sudo";

/// `remedy` is None if the evidence is granted.
pub fn evidence(kind: EvidenceKind, remedy: Option<&str>) -> Event {
    Event::Permission(Permission { kind, remedy: remedy.map(Into::into) })
}

#[derive(Clone, Copy)]
pub struct System {
    is_root: bool,
    perf_event_paranoid: Option<i32>,
    ptrace_scope: Option<i32>,
}

impl System {
    pub fn read() -> Self {
        let setting = |name: &str| {
            std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
        };
        Self {
            is_root: rustix::process::geteuid().is_root(),
            perf_event_paranoid: setting("perf_event_paranoid"),
            ptrace_scope: setting("yama/ptrace_scope"),
        }
    }

    pub fn for_ptrace(self, error: &io::Error) -> &'static str {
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
    pub fn for_perf(self, error: &io::Error, level: i32) -> &'static str {
        match (error.raw_os_error(), self.perf_event_paranoid) {
            (_, None) => "use a kernel with CONFIG_PERF_EVENTS",
            // The kernel refuses with EACCES. A seccomp filter, such as Docker's, gives other errors.
            (Some(libc::EACCES), Some(3..)) if level == 2 && !self.is_root => {
                "sudo sysctl kernel.perf_event_paranoid=2"
            }
            // Above 2, the kernels of Debian and Ubuntu do not accept CAP_PERFMON.
            (Some(libc::EACCES), Some(3..)) if self.is_root => {
                "give profmon CAP_SYS_ADMIN, or set kernel.perf_event_paranoid=2"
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
        assert!(System { is_root: true, ..ubuntu }.for_perf(&refused, 2).contains("CAP_SYS_ADMIN"));
        assert_eq!(ubuntu.for_ptrace(&denied), "sudo sysctl kernel.yama.ptrace_scope=0");
    }
}
