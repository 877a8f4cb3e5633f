//! The open and the recent requests of one process.

use crate::events::{SocketEvent, Touch, Turn};
use profmon_units::{BootTime, MILLISECOND};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

const MOST_OPEN: usize = 1 << 14;
const MOST_ENDED: usize = 1 << 14;

#[derive(Default)]
pub struct Turns {
    /// By connection.
    pub open: BTreeMap<u64, Turn>,
    /// In the order in which they were told.
    pub ended: VecDeque<Turn>,
    /// For each thread that has read a request and touched no other since, that request's connection.
    pub reading: BTreeMap<u32, u64>,
    /// The kernel's programs have seen every request that began after this time.
    pub exact_since: Option<BootTime>,
}

impl Turns {
    /// Returns the request that the event ends. With `is_exact`, polling only adds what the kernel's
    /// programs have not seen. `only_thread` is the process's thread, if it has no other.
    pub fn add(
        &mut self,
        event: SocketEvent,
        is_exact: bool,
        only_thread: Option<u32>,
    ) -> Option<&Turn> {
        let turn = match event {
            SocketEvent::Open(mut turn) => {
                if turn.is_polled() {
                    turn.first.iter_mut().for_each(|first| first.tid = only_thread);
                }
                self.begin(turn, is_exact);
                return None;
            }
            SocketEvent::Ended(turn) if turn.is_polled() => {
                let open = self.open.get(&turn.connection).filter(|it| it.is_polled())?;
                let (first, last) =
                    (open.first, turn.last.map(|it| Touch { tid: only_thread, ..it }));
                self.open.remove(&turn.connection);
                let is_unseen = self.exact_since.is_none_or(|since| turn.began < since);
                Some(Turn { first, last, ..turn }).filter(|_| is_unseen)?
            }
            SocketEvent::Ended(turn) => turn,
            SocketEvent::Replied(connection, last) => {
                Turn { ended: Some(last.at), last: Some(last), ..self.open.remove(&connection)? }
            }
            SocketEvent::Withdrawn(connection) => {
                self.open.remove(&connection);
                return None;
            }
            SocketEvent::Skipped(..) | SocketEvent::Untimed(_) => return None,
        };
        self.open.remove(&turn.connection);
        if let Some(tid) = turn.last.and_then(|last| last.tid).filter(|_| turn.is_served()) {
            // An event loop may reply to one request after it has read the next.
            let is_over = self.reading.get(&tid).is_some_and(|it| !self.open.contains_key(it));
            if is_over {
                self.reading.remove(&tid);
            }
        }
        self.ended.drain(..usize::from(self.ended.len() == MOST_ENDED));
        self.ended.push_back(turn);
        self.ended.back()
    }

    fn begin(&mut self, turn: Turn, is_exact: bool) {
        let is_known = || {
            // A table of sockets may be older than the latest exact event.
            let recent = self.ended.iter().rev();
            let mut recent =
                recent.take_while(|it| it.ended >= Some(turn.began - 20 * MILLISECOND));
            self.open.get(&turn.connection).is_some_and(|it| !it.is_polled())
                || recent.any(|it| it.connection == turn.connection && it.ended > Some(turn.began))
        };
        let has_room = self.open.len() < MOST_OPEN || self.open.contains_key(&turn.connection);
        if has_room && !(is_exact && turn.is_polled() && is_known()) {
            let reader = turn.first.and_then(|first| first.tid).filter(|_| turn.is_served());
            self.reading.extend(reader.map(|tid| (tid, turn.connection)));
            self.open.insert(turn.connection, turn);
        }
    }

    /// The open ones, and those that have ended since the start of `time`.
    pub fn around(&self, time: &Range<BootTime>) -> impl Iterator<Item = &Turn> + use<'_> {
        let (start, end) = (time.start, time.end);
        let ended =
            self.ended.iter().filter(move |it| it.last.is_some_and(|last| last.at >= start));
        ended.chain(self.open.values()).filter(move |it| it.began <= end)
    }

    pub fn forget_before(&mut self, time: BootTime) {
        let old = self.ended.iter().take_while(|it| it.ended < Some(time)).count();
        self.ended.drain(..old);
        self.reading.retain(|_, connection| self.open.contains_key(connection));
    }
}
