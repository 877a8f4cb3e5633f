//! The provider of the probe's lanes, which say whether a tick is overdue.

use super::interface::Provider;
use super::outlet::Outlet;
use super::thread_ids::ThreadIds;
use crate::events::{Event, Pulse, Wishes};
use std::sync::mpsc::Receiver;

/// Visits the lanes of one segment. Their thread ids are those that the process itself knows.
pub type ReadPulses = Box<dyn FnMut(&mut dyn FnMut(Pulse)) + Send>;

pub struct Probe {
    new_segments: Receiver<ReadPulses>,
    segments: Vec<ReadPulses>,
    thread_ids: ThreadIds,
}

impl Probe {
    pub fn new(pid: u32, new_segments: Receiver<ReadPulses>) -> Self {
        Self { new_segments, segments: Vec::new(), thread_ids: ThreadIds::new(pid) }
    }
}

impl Provider for Probe {
    fn collect(&mut self, out: &mut Outlet) {
        self.segments.extend(self.new_segments.try_iter());
        let mut pulses = Vec::new();
        for (segment, read) in (0_u64..).zip(&mut self.segments) {
            read(&mut |pulse| {
                let (task, lane) =
                    (self.thread_ids.translate(pulse.task.tid), segment << 48 ^ pulse.lane);
                pulses.extend(task.map(|task| Pulse { task, lane, ..pulse }));
            });
        }
        out.events.extend((!self.segments.is_empty()).then_some(Event::Lanes(pulses)));
    }

    fn obey(&mut self, _wishes: &mut Wishes, _out: &mut Outlet) {}
}
