//! Turns the kernel's records of requests into events. Here their bytes become names, and go no further.

use super::records::{self, Header, Stage, TurnCounts};
use crate::events::{Event, SocketEvent, Touch, Turn, TurnName};
use crate::providers::outlet::Outlet;
use crate::providers::protocols::{Connections, Exchange, Operation, Paths, Pause, Protocol, Role};
use foldhash::HashMap;
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::label::Label;
use profmon_update::{Direction, Traffic};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

/// People notice a delay this long. A shorter request that gets no reply is left out.
const NOTICEABLE: Nanos = MILLISECOND.times(100);
/// No tracepoint tells that a Unix socket was closed, so its descriptor is looked at this often.
const CHECK_EVERY: Nanos = MILLISECOND.times(250);
const MOST_CHECKS: usize = 64;
const MOST_OPEN: usize = 1 << 14;
const LOST: &str =
    "Some requests were not timed, because their records did not fit into the kernel's buffer.";

#[derive(Default)]
pub struct Sockets {
    connections: Connections,
    paths: Paths,
    /// By cookie, the requests that have begun in this round. Most end in it too, and are named only then.
    begun: HashMap<u64, (Header, records::Turn, Box<[u8]>)>,
    /// By cookie, the requests that have been told as open.
    open: HashMap<u64, Open>,
    counts: Option<TurnCounts>,
    next_check: BootTime,
}

struct Open {
    pid: u32,
    turn: Turn,
    /// For a Unix socket, its descriptor and its inode, and when they were last seen together.
    unix: Option<(u32, u64, BootTime)>,
}

fn tell(pid: u32, event: SocketEvent, out: &mut Outlet) {
    out.events.push(Event::Socket(pid, event));
}

impl Sockets {
    /// `counts` are the target's so far. Another observer may have had it observed before.
    pub fn new(counts: Option<TurnCounts>) -> Self {
        Self { counts, ..Self::default() }
    }

    pub fn add(
        &mut self,
        header: Header,
        record: &records::Turn,
        request: &[u8],
        out: &mut Outlet,
    ) {
        let (pid, cookie) = (header.audience, record.cookie);
        if record.stage() == Stage::Open {
            self.begun.insert(cookie, (header, *record, request.into()));
            return;
        }
        let last = Touch { at: header.at(), tid: Some(header.task().tid) };
        if record.stage() == Stage::Replied {
            return tell(pid, SocketEvent::Replied(cookie, last), out);
        }
        self.begun.remove(&cookie);
        self.open.remove(&cookie);
        let (turn, operation) = self.describe(header.master == out.pid, record, request);
        let turn = Turn { ended: Some(BootTime(record.ended)), last: Some(last), ..turn };
        let (connection, lasted) = (self.connections.get(cookie), turn.duration(last.at));
        let exchange =
            Exchange { request, reply: record.reply(), length: record.request_total as usize };
        let owner = if turn.is_of_worker { out.pid } else { pid };
        let untimed = |sentence: String, out: &mut Outlet| {
            tell(owner, SocketEvent::Untimed(sentence.as_str().into()), out)
        };
        let event = match (record.stage(), connection.protocol) {
            (_, Some(protocol @ (Protocol::Http2 | Protocol::Upgraded))) => {
                if turn.is_served() {
                    let what = if protocol == Protocol::Http2 { "HTTP/2" } else { "WebSocket" };
                    let peer = &turn.name.traffic.peer;
                    untimed(
                        format!(
                            "Connections on {peer} use {what}, which is not timed. The probe would time their work."
                        ),
                        out,
                    );
                }
                SocketEvent::Withdrawn(cookie)
            }
            _ if operation.role == Role::OneWay => SocketEvent::Withdrawn(cookie),
            (Stage::Closed, _) => unanswered(turn, last.at),
            (Stage::Resumed, _) => match connection.pause(&operation, exchange, record.later()) {
                Pause::Expected => return,
                Pause::BeforeReply => SocketEvent::Ended(Turn { is_counted: true, ..turn }),
                Pause::InReply => {
                    let name = turn.name.text();
                    return untimed(
                        format!(
                            "A reply to {name} went on after a pause, {lasted} after its request. Only its first byte is timed."
                        ),
                        out,
                    );
                }
            },
            _ => SocketEvent::Ended(Turn { status: connection.status(exchange.reply), ..turn }),
        };
        tell(pid, event, out);
    }

    /// The request as it was while it was open.
    fn describe(
        &mut self,
        is_of_worker: bool,
        record: &records::Turn,
        request: &[u8],
    ) -> (Turn, Operation) {
        let exchange =
            Exchange { request, reply: record.reply(), length: record.request_total as usize };
        let (operation, protocol) =
            self.connections.operation(record.cookie, exchange, &mut self.paths);
        let traffic = Traffic {
            direction: if record.is_served == 0 { Direction::Sent } else { Direction::Served },
            peer: peer(record),
            protocol: protocol.map(|it| it.word().into()),
            is_blocking: operation.role != Role::Request,
            resolution_ns: None,
        };
        let turn = Turn {
            connection: record.cookie,
            link: record.link,
            descriptor: Some(record.descriptor),
            name: Arc::new(TurnName { operation: operation.name.clone(), traffic }),
            began: BootTime(record.began),
            first: Some(Touch { at: BootTime(record.first_at), tid: Some(record.first_tid) }),
            server: Some(record.server).filter(|pid| *pid != 0),
            is_of_worker,
            ..Turn::default()
        };
        (turn, operation)
    }

    /// Tells the requests that are still open. `counts` are the target's, and None once it has ended.
    pub fn end_round(&mut self, counts: Option<TurnCounts>, has_lost: bool, out: &mut Outlet) {
        let mut begun: Vec<_> = self.begun.drain().map(|(_, it)| it).collect();
        begun.sort_by_key(|(_, record, _)| record.first_at);
        for (header, record, request) in begun {
            let (pid, (turn, _)) =
                (header.audience, self.describe(header.master == out.pid, &record, &request));
            let takes_turns =
                self.connections.get(record.cookie).protocol.is_none_or(Protocol::takes_turns);
            let is_unix = i32::from(record.family) == libc::AF_UNIX;
            let unix = is_unix.then_some((record.descriptor, record.inode, header.at()));
            if takes_turns
                && (self.open.len() < MOST_OPEN || self.open.contains_key(&record.cookie))
            {
                self.open.insert(record.cookie, Open { pid, turn: turn.clone(), unix });
                tell(pid, SocketEvent::Open(turn), out);
            }
        }
        let new =
            counts.zip(self.counts).map(|(now, before)| now.since(before)).unwrap_or_default();
        self.counts = counts.or(self.counts);
        if new.skipped_served + new.skipped_sent > 0 {
            out.meter.shed("quick requests");
        }
        for (direction, count) in
            [(Direction::Served, new.skipped_served), (Direction::Sent, new.skipped_sent)]
        {
            out.events.extend(
                (count > 0)
                    .then_some(Event::Socket(out.pid, SocketEvent::Skipped(direction, count))),
            );
        }
        if new.lost > 0 || has_lost {
            // The end of any of them may be among what was lost.
            self.withdraw(|_| true, out);
            tell(out.pid, SocketEvent::Untimed(LOST.into()), out);
        }
        self.check_unix_sockets(out);
    }

    /// Gives up the open requests of the processes that `is_gone` chooses.
    pub fn withdraw(&mut self, is_gone: impl Fn(u32) -> bool, out: &mut Outlet) {
        for (cookie, open) in self.open.extract_if(|_, open| is_gone(open.pid)) {
            tell(open.pid, SocketEvent::Withdrawn(cookie), out);
        }
    }

    fn check_unix_sockets(&mut self, out: &mut Outlet) {
        let now = BootTime::now();
        if now < self.next_check {
            return;
        }
        self.next_check = now + CHECK_EVERY;
        let mut due: Vec<_> =
            self.open.iter().filter_map(|(cookie, it)| Some((it.unix?.2, *cookie))).collect();
        due.sort_unstable();
        for (seen_at, cookie) in
            due.into_iter().take(MOST_CHECKS).filter(|it| now - it.0 > CHECK_EVERY)
        {
            let Some(Open { pid, turn, unix: Some((descriptor, inode, at)) }) =
                self.open.get_mut(&cookie)
            else {
                continue;
            };
            let link = format!("/proc/{}/fd/{descriptor}", profmon_proc::living_id(*pid));
            if std::fs::metadata(link).is_ok_and(|it| it.ino() == *inode) {
                *at = now;
            } else if now - seen_at > SECOND / 2 {
                // By now the record of a reply would have come.
                tell(*pid, unanswered(turn.clone(), seen_at), out);
                self.open.remove(&cookie);
            }
        }
    }
}

/// The connection was closed at this time. Bytes of an unknown protocol may have needed no reply.
fn unanswered(turn: Turn, at: BootTime) -> SocketEvent {
    let Traffic { protocol, is_blocking, .. } = &turn.name.traffic;
    if protocol.is_none() || *is_blocking || at - turn.began < NOTICEABLE {
        return SocketEvent::Withdrawn(turn.connection);
    }
    let last = Some(Touch { at, tid: None });
    SocketEvent::Ended(Turn { ended: Some(at), last, status: Some("no reply".into()), ..turn })
}

/// Where the server is.
fn peer(record: &records::Turn) -> Label {
    let address = &record.address;
    let host = match i32::from(record.family) {
        libc::AF_UNIX => {
            // The name of an abstract socket begins with a zero.
            let mut parts = address.split(|byte| *byte == 0).map(String::from_utf8_lossy);
            let path = parts.next().filter(|path| !path.is_empty());
            let path =
                path.unwrap_or_else(|| format!("@{}", parts.next().unwrap_or_default()).into());
            return Label::from(&*path);
        }
        _ if record.is_served != 0 => return format!("port {}", record.port).as_str().into(),
        libc::AF_INET => IpAddr::from(address.first_chunk::<4>().copied().unwrap_or_default()),
        _ => IpAddr::from(address.first_chunk::<16>().copied().unwrap_or_default()),
    };
    SocketAddr::new(host.to_canonical(), record.port).to_string().as_str().into()
}
