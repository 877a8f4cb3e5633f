//! What the diagnosis is told before the first event.

use profmon_units::{BootTime, Nanos, Time};
use serde::{Deserialize, Serialize};

/// What the command line says about the observer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TickOptions {
    /// Its calls are the ticks, in place of the passes of event loops.
    pub function: Option<String>,
    pub budget: Option<Nanos>,
    /// The observer wakes seldom, since it is to run for weeks. It may then miss a short stall's stack.
    pub is_frugal: bool,
    /// No socket is timed, and none of their bytes are read.
    #[serde(default)]
    pub ignores_requests: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    pub pid: u32,
    /// The process's start, from which the times in updates count.
    pub origin: BootTime,
    /// Until then, only threads with ticks are sampled.
    pub profiles_from: BootTime,
    pub options: TickOptions,
    /// The first update is the last one too.
    #[serde(default)]
    pub is_single_look: bool,
}

impl Settings {
    pub fn since_origin(&self, at: BootTime) -> Time {
        Time::ZERO + (at - self.origin)
    }

    pub fn boot_time(&self, at: Time) -> BootTime {
        self.origin + at.age()
    }
}
