//! The provider that polls the target's TCP connections. It needs only the right to list the target's
//! descriptors.
//!
//! A connection on which the client has spoken last has a request that waits for its reply. So this
//! finds long requests, even if they began before the observer came, but it sees no bytes or threads.

mod network;
mod table;

use super::interface::Provider;
use super::outlet::Outlet;
use super::postgres::Backend;
use super::protocols::Protocol;
use crate::events::{Event, SocketEvent, Touch, Turn, TurnName, Wishes};
use foldhash::{HashMap, HashSet};
use network::Network;
use profmon_proc::{living_id, socket_inodes};
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::Traffic;
use profmon_update::label::Label;
use std::cell::OnceCell;
use std::sync::Arc;
use table::{Connection, Table};

/// A younger request is most likely a quick one that a poll has happened to meet.
const YOUNGEST: Nanos = MILLISECOND.times(20);
/// How often a process that serves nothing is checked.
const SELDOM: Nanos = SECOND.times(2);
const PAUSE_PER_WORK: u64 = 100;
const MOST_OPEN: usize = 1024;

#[derive(Default)]
pub struct SockDiag {
    network: Option<Arc<Network>>,
    /// By their inodes, the descriptors of the target's sockets.
    own: HashMap<u32, u32>,
    /// The inodes of waiting connections that turned out to be another's.
    foreign: HashSet<u32>,
    listed_at: BootTime,
    listing_took: Nanos,
    is_serving: bool,
    /// Whether it was ever seen to have a connection that it serves.
    has_accepted: bool,
    /// The time of the latest table that was looked at.
    polled_at: BootTime,
    /// By cookie, as they were when they were told.
    open: HashMap<u64, (Connection, Turn)>,
    /// The connections that were sending at the latest poll.
    sending: HashSet<u64>,
    resolution: Nanos,
    /// Polling sees no bytes, so only the statements of PostgreSQL have names.
    backend: OnceCell<Option<Backend>>,
    /// The time of the poll before, if a statement was running then.
    busy_at: Option<BootTime>,
}

/// Those of these processes that have a request which has waited for a while. They share a network.
pub fn awaiting_reply(pids: &[u32]) -> Vec<u32> {
    let table = pids.iter().find_map(|pid| Network::of(*pid)?.table(SECOND, true));
    let Some((table, _)) = table else { return Vec::new() };
    let is_waiting =
        |it: &&Connection| it.awaits_reply(false) && table.at - it.received_at >= YOUNGEST;
    let waiting: HashSet<u32> =
        table.served.values().filter(is_waiting).map(|it| it.inode).collect();
    let has_one =
        |pid: &u32| socket_inodes(*pid, usize::MAX).any(|(inode, _)| waiting.contains(&inode));
    pids.iter().copied().filter(|pid| !waiting.is_empty() && has_one(pid)).collect()
}

impl Provider for SockDiag {
    fn obey(&mut self, wishes: &mut Wishes, out: &mut Outlet) {
        let Some(every) = wishes.poll_sockets_every else { return };
        self.list_sockets(SELDOM, out.pid);
        if self.own.is_empty() && self.open.is_empty() {
            return;
        }
        if self.network.is_none() && BootTime::now() - self.polled_at >= SELDOM {
            self.polled_at = BootTime::now();
            self.network = Network::of(living_id(out.pid));
        }
        let every = if self.is_serving { every } else { SELDOM };
        let table = self.network.as_ref().and_then(|it| it.table(every, wishes.is_last));
        if let Some((table, period)) = table.filter(|(table, _)| table.at != self.polled_at) {
            // A steady figure keeps the requests under one description.
            let period = MILLISECOND * (period.0.div_ceil(50 * MILLISECOND.0) * 50);
            self.resolution =
                if self.is_serving { self.resolution.max(period) } else { Nanos::ZERO };
            self.end_answered(&table, out);
            self.open_waiting(&table, wishes.is_last, out);
            self.polled_at = table.at;
        }
    }
}

impl SockDiag {
    /// Returns whether it has listed them. It does not if they are younger than `every`, or many.
    fn list_sockets(&mut self, every: Nanos, pid: u32) -> bool {
        let now = BootTime::now();
        if now - self.listed_at < every.max(self.listing_took * PAUSE_PER_WORK).min(10 * SECOND) {
            return false;
        }
        self.own = socket_inodes(pid, usize::MAX).collect();
        (self.listed_at, self.listing_took) = (now, BootTime::now() - now);
        true
    }

    fn end_answered(&mut self, table: &Table, out: &mut Outlet) {
        let (since, own, accepts) = (self.polled_at, &self.own, self.has_accepted);
        self.open.retain(|cookie, (before, turn)| {
            // Where its end is not known, a request counts only for as long as it was seen to wait.
            let ended = match table.served.get(cookie) {
                Some(now) if now.segments_out != before.segments_out => {
                    // After further requests or a long reply, the last send is not this reply's start.
                    let is_reply = now.segments_in == before.segments_in && !now.has_unsent;
                    if is_reply { now.sent_at.max(since) } else { since }
                }
                Some(_) => return true,
                None => since,
            };
            // A master holds the listener, and its workers accept the connections.
            let inode = table.served.get(cookie).map(|it| it.inode);
            if before.inode == 0 && !inode.map_or(accepts, |inode| own.contains_key(&inode)) {
                out.events.push(Event::Socket(out.pid, SocketEvent::Withdrawn(*cookie)));
                return false;
            }
            let last = Some(Touch { at: ended, tid: None });
            let turn = Turn { ended: Some(ended), last, ..turn.clone() };
            out.events.push(Event::Socket(out.pid, SocketEvent::Ended(turn)));
            false
        });
    }

    fn open_waiting(&mut self, table: &Table, is_last: bool, out: &mut Outlet) {
        let ports: Vec<u16> = table
            .listeners
            .iter()
            .filter(|it| self.own.contains_key(&it.0))
            .map(|it| it.1)
            .collect();
        let has_connection = table.served.values().any(|it| self.own.contains_key(&it.inode));
        self.is_serving = has_connection || !ports.is_empty();
        self.has_accepted |= has_connection;
        let backend =
            self.is_serving.then(|| self.backend.get_or_init(|| Backend::of(out.pid, out)));
        let statement = backend.and_then(|it| it.as_ref()?.statement());
        let busy_at =
            std::mem::replace(&mut self.busy_at, statement.as_ref().map(|_| BootTime::now()));
        // A statement may have come after the table was read. Only one that ran before that belongs to it.
        let is_waiting = |it: &Connection| {
            let was_busy = is_last || busy_at.is_some_and(|at| at - it.received_at >= YOUNGEST);
            it.awaits_reply(statement.is_some() && was_busy)
                && table.at - it.received_at >= YOUNGEST
        };
        let notable = table.served.iter().filter(|(_, it)| is_waiting(it) || it.has_unsent);
        let inodes = || notable.clone().map(|(_, it)| it.inode).filter(|inode| *inode != 0);
        let has_new = inodes().any(|it| !self.own.contains_key(&it) && !self.foreign.contains(&it));
        if has_new && self.list_sockets(Nanos::ZERO, out.pid) {
            self.foreign = inodes().filter(|inode| !self.own.contains_key(inode)).collect();
        }
        let was_sending = std::mem::take(&mut self.sending);
        for (&cookie, connection) in notable {
            let is_own = match connection.inode {
                0 => ports.contains(&connection.port),
                inode => self.own.contains_key(&inode),
            };
            let event = if connection.has_unsent {
                // A blocking write of a long reply is reported only when it is over.
                let has_lasted = is_own && was_sending.contains(&cookie);
                self.sending.insert(cookie);
                has_lasted.then_some(SocketEvent::Withdrawn(cookie))
            } else if is_own {
                self.news_of(cookie, connection, statement.as_ref()).map(SocketEvent::Open)
            } else {
                // Another worker has accepted it.
                let is_taken = self.foreign.contains(&connection.inode);
                (is_taken && self.open.remove(&cookie).is_some())
                    .then_some(SocketEvent::Withdrawn(cookie))
            };
            out.events.extend(event.map(|event| Event::Socket(out.pid, event)));
        }
    }

    /// None if the connection's request has been told as it is now.
    fn news_of(
        &mut self,
        cookie: u64,
        connection: &Connection,
        statement: Option<&Label>,
    ) -> Option<Turn> {
        let state = |it: &Connection| (it.segments_in, it.has_unread);
        let known = self.open.get(&cookie);
        if known.map_or(self.open.len() >= MOST_OPEN, |it| state(&it.0) == state(connection)) {
            return None;
        }
        let operation = statement.filter(|_| !connection.has_unread).cloned();
        let traffic = Traffic {
            protocol: operation.as_ref().map(|_| Protocol::Postgres.word().into()),
            peer: format!("port {}", connection.port).as_str().into(),
            resolution_ns: Some(self.resolution.max(50 * MILLISECOND)),
            ..Traffic::default()
        };
        // It was still unread at the poll before, or else it is taken to have been read at once.
        let read_at = known.filter(|it| it.0.has_unread).map_or(BootTime::ZERO, |_| self.polled_at);
        let first = Touch { at: read_at.max(connection.received_at), tid: None };
        let turn = Turn {
            connection: cookie,
            descriptor: self.own.get(&connection.inode).copied(),
            name: Arc::new(TurnName { operation, traffic }),
            began: connection.received_at,
            first: (!connection.has_unread).then_some(first),
            ..Turn::default()
        };
        self.open.insert(cookie, (*connection, turn.clone()));
        Some(turn)
    }
}
