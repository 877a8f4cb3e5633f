//! Names a lane after the function that calls its loop's wait.

use super::board::Log;
use crate::label::Label;
use crate::stacks::ask;
use crate::units::{BootTime, Nanos, SECOND};
use crate::update::{Address, Stacks};
use std::sync::mpsc::{Receiver, RecvTimeoutError};

/// In a stripped program the first callers may have no name. One further out would mislead.
const NEAREST_CALLERS: usize = 3;
/// The observer forgets what a slow pass did soon after this time.
const LONGEST_WAIT: Nanos = SECOND.times(2);
/// These only pass the wait on.
const LIBRARIES: [&str; 4] = ["std::", "void std::", "core::", "mio::"];

pub struct PendingName {
    addresses: Vec<Address>,
    answer: Receiver<Stacks>,
    plain: Label,
    due: BootTime,
}

impl PendingName {
    pub fn ask(log: &Log, pid: u32) -> Self {
        // An interpreter's own functions are the same for every script.
        let callers = log
            .callers
            .frames
            .iter()
            .take_while(|(module, _)| !crate::stacks::is_interpreter(module));
        let frames = (0..).zip(callers.take(NEAREST_CALLERS));
        let modules = frames.clone().map(|(id, (module, _))| (id, (**module).clone())).collect();
        let addresses: Vec<_> =
            frames.map(|(module, (_, offset))| Address { module, offset: *offset }).collect();
        Self {
            answer: ask(modules, addresses.iter().copied().collect(), Some(pid)),
            addresses,
            plain: log.plain_name.as_str().into(),
            due: BootTime::now() + LONGEST_WAIT,
        }
    }

    /// None while the symbols are being read.
    pub fn take(&self, waits: bool) -> Option<Label> {
        let patience = if waits { LONGEST_WAIT } else { Nanos::ZERO };
        let named = match self.answer.recv_timeout(patience.into()) {
            Err(RecvTimeoutError::Timeout) if !waits && BootTime::now() < self.due => return None,
            answer => answer.unwrap_or_default(),
        };
        let frames = self.addresses.iter().filter_map(|it| named.frames.get(it)?.last());
        let mut names = frames.map(|frame| &frame.function);
        let own = names.find(|name| !LIBRARIES.iter().any(|it| name.raw().starts_with(it)));
        Some(own.unwrap_or(&self.plain).clone())
    }
}
