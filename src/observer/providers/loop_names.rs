//! Names each loop after the function that calls its wait.

use super::interface::Provider;
use super::outlet::Outlet;
use crate::events::{Event, Wishes};
use profmon_stacks::{ask, is_interpreter};
use profmon_update::{Address, Stack, Stacks};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

/// In a stripped program the first callers may have no name. One further out would mislead.
const NEAREST_CALLERS: usize = 3;
const LONGEST_LAST_WAIT: Duration = Duration::from_secs(2);
/// These only pass the wait on.
const LIBRARIES: [&str; 4] = ["std::", "void std::", "core::", "mio::"];

/// The loops whose symbols are being read, each with the addresses that may give it its name.
#[derive(Default)]
pub struct LoopNames(Vec<(Stack, Vec<Address>, Receiver<Stacks>)>);

impl Provider for LoopNames {
    fn obey(&mut self, wishes: &mut Wishes, out: &mut Outlet) {
        for callers in wishes.loops_to_name.drain(..) {
            // An interpreter's own functions are the same for every script.
            let own =
                callers.addresses.iter().take_while(|it| !is_interpreter(out.module(it.module)));
            let nearest: Vec<Address> = own.take(NEAREST_CALLERS).copied().collect();
            let modules =
                nearest.iter().map(|it| (it.module, (**out.module(it.module)).clone())).collect();
            let answer = ask(modules, nearest.iter().copied().collect(), Some(out.pid));
            self.0.push((callers, nearest, answer));
        }
        let patience = if wishes.is_last { LONGEST_LAST_WAIT } else { Duration::ZERO };
        self.0.retain(|(callers, nearest, answer)| {
            let named = match answer.recv_timeout(patience) {
                Err(RecvTimeoutError::Timeout) => return true,
                answer => answer.unwrap_or_default(),
            };
            let mut names =
                nearest.iter().filter_map(|it| Some(&named.frames.get(it)?.last()?.function));
            let own = names.find(|name| !LIBRARIES.iter().any(|it| name.raw().starts_with(it)));
            out.events.push(Event::LoopNamed(callers.clone(), own.cloned()));
            false
        });
    }
}
