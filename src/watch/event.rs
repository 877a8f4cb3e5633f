//! Something in one process that can trigger an incident.

use crate::recording::Trigger;
use profmon_model::{Finding, Subject};
use profmon_units::{Nanos, Time};
use profmon_update::label::Label;
use profmon_update::{Limit, SeriesId, ThreadId, Tick};
use std::ops::Range;

pub struct Event {
    pub trigger: Trigger,
    pub time: Range<Time>,
    /// The time that was lost.
    pub harm_ns: Nanos,
    /// It goes on with something that was seen before, so it never opens an incident.
    pub is_continuation: bool,
    pub what: What,
}

pub enum What {
    Tick(SeriesId, Tick),
    /// A scope outside ticks, or an interval.
    Duration(SeriesId),
    Hang(Box<Finding>),
    Death,
    Memory(Limit),
    Rule {
        rule: Label,
        figure: String,
    },
    Signal,
}

impl Event {
    pub fn new(trigger: Trigger, time: Range<Time>, what: What) -> Self {
        Self { trigger, time, harm_ns: Nanos::ZERO, is_continuation: false, what }
    }

    /// The thread whose lane the event is about.
    pub fn thread(&self) -> Option<ThreadId> {
        match &self.what {
            What::Tick(lane, _) => Some(lane.thread),
            What::Hang(finding) => match finding.subject {
                Subject::Series(lane) => Some(lane.thread),
                _ => None,
            },
            _ => None,
        }
    }
}
