//! What may have killed the target.

use profmon_units::BootTime;
use profmon_update::Stack;
use profmon_update::label::Label;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Death {
    /// A thread has taken a signal such as `SIGSEGV` or `SIGABRT`. Its handler may mend the fault.
    Fault(Fault),
    /// Another process has sent a signal. Its pid is 0 if it is outside the monitor's container.
    Sent { signal: u8, pid: u32, name: Label },
    /// The last thread has ended. The status is as `wait` gives it.
    Exited(i32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub signal: u8,
    pub address: Option<u64>,
    /// The thread's name.
    pub thread: Label,
    pub stack: Stack,
    pub is_stack_overflow: bool,
    /// The time of the earlier fault in whose handler the thread is.
    pub handles: Option<BootTime>,
}
