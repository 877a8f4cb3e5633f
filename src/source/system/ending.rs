//! The source of how a process has ended: its exit status or its signal, and whether memory ran out.
//!
//! The monitor is not the process's parent, so it cannot wait for it. A zombie shows its status in
//! `/proc`. Once the parent has collected it, a pidfd still has it, from Linux 6.15 on.

use super::exit_report::ExitReport;
use crate::source::interface::Source;
use crate::source::pending_update::PendingUpdate;
use profmon_proc::Proc;
use profmon_proc::cgroup::{cgroup_folders, numbers};
use profmon_units::{Nanos, SECOND, Time};
use profmon_update::{Killed, Process, State};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

const COUNT_KILLS_EVERY: Nanos = SECOND.times(2);

pub struct Ending {
    proc: Arc<Proc>,
    report: ExitReport,
    /// None until the process has been seen alive.
    watch: Option<Watch>,
}

struct Watch {
    pidfd: Option<OwnedFd>,
    /// To others, `/proc` shows an exit code of 0.
    is_permitted: bool,
    cgroup: Option<PathBuf>,
    /// The text of the process's `cgroup` file, when its cgroup was last looked for.
    membership: Vec<u8>,
    oom_kills: OomKills,
    next_count: Time,
}

/// How many processes the OOM killer has taken in the cgroup, and on the whole machine.
struct OomKills([Option<u64>; 2]);

impl OomKills {
    fn now(cgroup: Option<&Path>) -> Self {
        let count = |folder, file| numbers(folder, file, "oom_kill ").first().copied();
        let files = ["memory.events", "memory.oom_control"];
        let in_cgroup = files.into_iter().find_map(|file| count(cgroup?, file));
        Self([in_cgroup, count(Path::new("/proc"), "vmstat")])
    }

    /// A supervisor may have removed the cgroup already, and then the machine's count decides.
    fn exceed(&self, earlier: &Self) -> bool {
        let mut pairs = self.0.iter().zip(earlier.0);
        pairs.find_map(|(now, earlier)| Some((*now)? > earlier?)).unwrap_or(false)
    }
}

impl Ending {
    pub fn new(proc: Arc<Proc>, report: ExitReport) -> Self {
        Self { proc, report, watch: None }
    }

    fn start_watch(&self) -> Watch {
        let pid = Pid::from_raw(self.proc.pid() as i32);

        Watch {
            pidfd: pid.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok()),
            is_permitted: self.proc.read(|it| it.exe().is_ok()),
            cgroup: None,
            membership: Vec::new(),
            oom_kills: OomKills([None; 2]),
            next_count: Time::ZERO,
        }
    }

    fn status(&self) -> Option<ExitStatus> {
        let watch = self.watch.as_ref();
        let zombie = self.proc.process.stat().ok().and_then(|stat| stat.exit_code);
        let zombie = zombie.filter(|&code| code != 0 || watch.is_some_and(|it| it.is_permitted));
        let code = zombie.or_else(|| collected_status(watch?.pidfd.as_ref()?));
        code.map(ExitStatus::from_raw).or_else(|| self.report.wait())
    }
}

impl Source for Ending {
    fn read(&mut self, out: &mut PendingUpdate) {
        match out.process.state {
            // Under `run`, most processes of a build are over before this would be worth its cost.
            State::Running if out.is_wanted_from_start && out.now_ns.age() < SECOND => {}
            State::Running => {
                let mut watch = self.watch.take().unwrap_or_else(|| self.start_watch());
                if out.now_ns >= watch.next_count {
                    let membership = std::fs::read(format!("/proc/{}/cgroup", self.proc.pid()))
                        .unwrap_or_default();
                    if std::mem::replace(&mut watch.membership, membership) != watch.membership {
                        watch.cgroup = cgroup_folders(self.proc.pid(), "memory")
                            .and_then(|it| it.into_iter().next());
                    }
                    watch.oom_kills = OomKills::now(watch.cgroup.as_deref());
                    watch.next_count = out.now_ns + COUNT_KILLS_EVERY;
                }
                self.watch = Some(watch);
            }
            State::Died | State::Exited(None) => {
                let Some(status) = self.status() else { return };
                let has_run_out =
                    |it: &Watch| OomKills::now(it.cgroup.as_deref()).exceed(&it.oom_kills);
                set_ending(&mut out.process, status, self.watch.as_ref().is_some_and(has_run_out));
            }
            State::Exited(Some(_)) | State::Replaced => {}
        }
    }
}

/// For a process that was never seen alive.
pub struct KnownEnding(pub ExitStatus);

impl Source for KnownEnding {
    fn read(&mut self, out: &mut PendingUpdate) {
        set_ending(&mut out.process, self.0, false);
    }
}

/// For a process that may have ended well although it has left its segment. Only a panic proves a crash.
pub struct UnknownEnding;

impl Source for UnknownEnding {
    fn read(&mut self, out: &mut PendingUpdate) {
        if out.update.threads.values().all(|thread| thread.panicked_at_ns.is_none()) {
            out.process.state = State::Exited(None);
        }
    }
}

fn set_ending(process: &mut Process, status: ExitStatus, has_memory_run_out: bool) {
    process.killed = status.signal().map(|signal| Killed {
        signal: signal as u8,
        by_oom_killer: has_memory_run_out && signal == libc::SIGKILL,
    });
    process.state = status.code().map_or(State::Died, |code| State::Exited(Some(code as u8)));
}

/// The wait status of a process that its parent has collected.
#[allow(unsafe_code)]
fn collected_status(pidfd: &OwnedFd) -> Option<i32> {
    let wanted = u64::from(libc::PIDFD_INFO_EXIT);
    // SAFETY: the struct consists of integers, so zeros are valid.
    let mut info: libc::pidfd_info = unsafe { std::mem::zeroed() };
    info.mask = wanted;
    // SAFETY: the request states the size of the struct, and the kernel writes no more than that.
    let result = unsafe { libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info) };
    (result == 0 && info.mask & wanted != 0).then_some(info.exit_code)
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_units::BootTime;
    use std::process::Command;

    #[test]
    fn a_process_that_is_collected_before_its_exit_is_reported_still_gets_its_signal() {
        let mut child = Command::new("sleep").arg("1000").spawn().unwrap();
        let (proc, report) = (Proc::open(child.id()).unwrap().unwrap(), ExitReport::expected());
        let mut ending = Ending::new(Arc::new(proc), report.clone());
        child.kill().unwrap();
        let status = child.wait().unwrap();
        let process = Process { state: State::Exited(None), ..Process::default() };
        let mut out = PendingUpdate::new(process, BootTime::ZERO);
        std::thread::spawn(move || {
            // The delay is the test's input: the listener lags behind the reader.
            std::thread::sleep(std::time::Duration::from_millis(20));
            report.set(status);
        });
        ending.read(&mut out);
        assert_eq!(out.process.state_in_words(), "dead (killed by SIGKILL)");
    }
}
