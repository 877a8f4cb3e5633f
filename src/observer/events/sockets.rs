//! What providers say about requests. A request is a turn on a connection: bytes go one way, and
//! later bytes come back. An event holds a request's name, and never its bytes.

use profmon_units::{BootTime, Nanos};
use profmon_update::label::Label;
use profmon_update::{Direction, Traffic};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum SocketEvent {
    /// A request has no reply yet. It replaces the one that was open on its connection.
    Open(Turn),
    Ended(Turn),
    /// A reply went out on this connection, to a request that the provider did not see arrive.
    Replied(u64, Touch),
    /// What was open on this connection is no request, or has its reply.
    Withdrawn(u64),
    /// This many quick requests ended that no event describes. They are like the other quick ones.
    Skipped(Direction, u64),
    /// A sentence about a connection whose work cannot be timed.
    Untimed(Label),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Turn {
    /// The socket's cookie, which the kernel never gives to another socket.
    pub connection: u64,
    /// A number that both ends of a connection have in common.
    pub link: u64,
    /// The one through which the process has the socket.
    #[serde(default)]
    pub descriptor: Option<u32>,
    pub name: Arc<TurnName>,
    /// When a served request arrived, or when a sent one was written.
    pub began: BootTime,
    /// The first read of a served request, or the write of a sent one. None while it is unread.
    pub first: Option<Touch>,
    /// The write of a served request's reply, or the read of a sent one's. None while it is open.
    pub last: Option<Touch>,
    /// When the first byte of the reply left or arrived. None while it is open.
    pub ended: Option<BootTime>,
    /// As `404`, or `no reply`.
    pub status: Option<Label>,
    /// For a sent request, the process on this machine that serves the connection.
    pub server: Option<u32>,
    /// An earlier event has counted this request, and this one says that it went on for longer.
    pub is_counted: bool,
    /// It is the request of a worker that has no observer of its own, and so counts as the target's.
    #[serde(default)]
    pub is_of_worker: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TurnName {
    /// As `GET /orders/:id`. None if the protocol does not tell.
    pub operation: Option<Label>,
    pub traffic: Traffic,
}

/// A read or a write of a socket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Touch {
    pub at: BootTime,
    /// None if polling has found the request, which does not show the thread.
    pub tid: Option<u32>,
}

impl Turn {
    pub fn is_served(&self) -> bool {
        self.name.traffic.direction == Direction::Served
    }

    pub fn is_polled(&self) -> bool {
        self.name.traffic.resolution_ns.is_some()
    }

    /// An open request lasts until `now`.
    pub fn time(&self, now: BootTime) -> std::ops::Range<BootTime> {
        self.began..self.ended.unwrap_or(now).max(self.began)
    }

    pub fn duration(&self, now: BootTime) -> Nanos {
        self.ended.unwrap_or(now) - self.began
    }
}

impl TurnName {
    /// As `GET /orders/:id`, `GET to 127.0.0.1:6379` or `request on port 443`.
    pub fn text(&self) -> Label {
        let Traffic { direction, peer, .. } = &self.traffic;
        let text = match (direction, &self.operation) {
            (Direction::Served, Some(operation)) => return operation.clone(),
            (Direction::Served, None) if self.traffic.resolution_ns.is_some() => {
                format!("long request on {}", peer.raw())
            }
            (Direction::Served, None) => format!("request on {}", peer.raw()),
            (Direction::Sent, Some(operation)) => format!("{} to {}", operation.raw(), peer.raw()),
            (Direction::Sent, None) => format!("request to {}", peer.raw()),
        };
        text.as_str().into()
    }
}
