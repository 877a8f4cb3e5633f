//! Gets the monitor's threads a CPU in time, even on a crowded machine.

use super::task;
use procfs::{Current, LoadAverage};

/// The monitor raises its priority once a thread of its own would get less than this share of a CPU.
const LEAST_SHARE: f64 = 0.1;
/// Each step of niceness changes a thread's weight by this factor.
const WEIGHT_PER_STEP: f64 = 1.25;

/// A thread with short time slices is scheduled soon after it wakes, even on a busy machine, and
/// gets no more CPU time for that. Kernels before 6.12 ignore the request.
pub fn ask_for_short_slices() {
    change_attributes(0, |attributes| attributes.sched_runtime = 200_000);
}

/// Among hundreds of busy threads, the monitor would get too little CPU to say what they do. With the
/// privilege, it then raises its priority just enough.
pub struct Priority {
    /// The niceness that the user has given it, and its present one.
    given: i32,
    present: i32,
    cpus: usize,
}

impl Priority {
    pub fn of_monitor() -> Self {
        let given = rustix::process::getpriority_process(None).unwrap_or(0);
        Self {
            given,
            present: given,
            cpus: std::thread::available_parallelism().map_or(1, usize::from),
        }
    }

    pub fn follow_load(&mut self) {
        let ready = LoadAverage::current().map_or(0, |load| load.cur);
        let wanted = niceness_among(f64::from(ready) / self.cpus as f64).min(self.given);
        // A user who has lowered the monitor's priority means that.
        if self.given > 0 || (wanted, self.present) == (self.given, self.given) {
            return;
        }
        self.present = wanted;
        for thread in task::all_of(std::process::id()) {
            change_attributes(thread.tid, |attributes| {
                attributes.sched_nice = wanted;
                // The programs that the monitor starts must not inherit this.
                attributes.sched_flags |= libc::SCHED_FLAG_RESET_ON_FORK as u64;
            });
        }
    }
}

fn niceness_among(rivals_per_cpu: f64) -> i32 {
    let weight = rivals_per_cpu * LEAST_SHARE / (1.0 - LEAST_SHARE);
    -(weight.log(WEIGHT_PER_STEP).clamp(0.0, 20.0) as i32)
}

/// Leaves a thread alone that has another policy than the usual one. The id 0 means the calling thread.
#[allow(unsafe_code)]
fn change_attributes(tid: u32, change: impl FnOnce(&mut libc::sched_attr)) {
    let size = size_of::<libc::sched_attr>() as u32;
    // SAFETY: all zeros are a valid `sched_attr`, and both calls touch only its `size` bytes.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let is_read =
            libc::syscall(libc::SYS_sched_getattr, tid, &raw mut attributes, size, 0) == 0;
        if is_read && attributes.sched_policy == libc::SCHED_OTHER as u32 {
            change(&mut attributes);
            libc::syscall(libc::SYS_sched_setattr, tid, &raw const attributes, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_crowd_raises_the_priority() {
        assert_eq!([0.0, 1.0, 10.0, 250.0, 1e6].map(super::niceness_among), [0, 0, 0, -14, -20]);
    }
}
