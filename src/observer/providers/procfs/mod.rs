//! The provider that polls `/proc`. It needs no privilege, apart from the right to read the target's memory for stacks.

mod files;
mod inspector;
mod last_run;
mod rivals;
mod survey;
mod throttling;

use super::interface::Provider;
use super::outlet::Outlet;
use super::remedies::{System, evidence};
use crate::events::{Depth, Event, ThreadEvent, TrapEvent, Wishes};
use inspector::Request;
use profmon_proc::{Memory, task};
use profmon_units::BootTime;
use profmon_update::EvidenceKind;

#[derive(Default)]
pub struct Procfs {
    inspector: inspector::Inspector,
    surveyor: survey::Surveyor,
    rivals: rivals::Rivals,
    throttling: throttling::Throttling,
}

impl Procfs {
    pub fn new(out: &mut Outlet) -> Self {
        let (task, system) = (out.living_thread(), System::read());
        let has_totals = files::TaskFiles::new(task).schedstat().is_some_and(|it| it.slices > 0);
        let calls =
            std::fs::read(task::path(task, "syscall")).err().map(|it| system.for_ptrace(&it));
        let is_32_bit = super::waits::is_32_bit(task.tid)
            .then_some("run a 64-bit build, since 32-bit programs are not supported");
        // The kernel checks the permission before it finds that nothing is mapped at this address.
        let memory = Memory { pid: task.tid }.read(0, &mut [0]).err();
        let memory = memory.filter(|it| it.raw_os_error() != Some(libc::EFAULT));
        out.events.extend([
            Event::SchedulerTick(rivals::scheduler_tick()),
            evidence(
                EvidenceKind::Scheduler,
                (!has_totals).then_some("use a kernel with CONFIG_SCHED_INFO"),
            ),
            evidence(EvidenceKind::SystemCalls, calls.or(is_32_bit)),
            evidence(EvidenceKind::Memory, memory.map(|it| system.for_ptrace(&it))),
        ]);
        Self::default()
    }
}

impl Provider for Procfs {
    fn collect(&mut self, out: &mut Outlet) {
        self.rivals.collect(out);
    }

    fn obey(&mut self, wishes: &mut Wishes, out: &mut Outlet) {
        let is_followed =
            |pid: u32| pid == out.pid || wishes.threads.keys().any(|task| task.pid == pid);
        self.inspector.waits.retain(|pid, _| is_followed(*pid));
        self.inspector.threads.retain(|task, known| {
            known.files.keep_open(wishes.threads.contains_key(task));
            is_followed(task.pid)
        });
        // Those that are overdue go first, because their waits may be about to end.
        let mut reads: Vec<_> =
            wishes.threads.iter().filter_map(|(task, own)| Some((*task, own, own.read?))).collect();
        reads.sort_by_key(|(.., depth)| std::cmp::Reverse(*depth));
        for &(task, own, depth) in &reads {
            let request = Request {
                depth,
                reads_progress: own.reads_progress,
                is_thorough: own.is_urgent,
                survey: None,
            };
            self.inspector.read(task, request, out);
            // This shows the end of a loop in any language, and on any CPU.
            if own.queue.is_some_and(|it| survey::is_event_queue(task.tid, it) == Some(false)) {
                out.tell(task, BootTime::now(), ThreadEvent::Trap(TrapEvent::QueueClosed));
            }
        }
        if reads.first().is_some_and(|(.., depth)| *depth > Depth::Totals) {
            self.throttling.read(out);
        }
        wishes.contended.drain(..).for_each(|contention| self.rivals.contend(contention, out));
        self.surveyor.obey(wishes, &mut self.inspector, out);
    }
}
