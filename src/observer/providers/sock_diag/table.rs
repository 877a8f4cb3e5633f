//! The kernel's table of TCP sockets, which any user may ask for over netlink.

use foldhash::{HashMap, HashSet};
use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::inet::nlas::Nla;
use netlink_packet_sock_diag::inet::{
    ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags,
};
use netlink_packet_sock_diag::{AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage, TCP_LISTEN};
use profmon_units::{BootTime, MILLISECOND, Nanos, read_clock};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use rustix::time::ClockId::ThreadCPUTime;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};

/// The offsets of fields in `struct tcp_info`, which only ever grows at its end.
const LAST_DATA_SENT: usize = 44;
const LAST_DATA_RECEIVED: usize = 52;
const DATA_SEGMENTS_IN: usize = 152;
const DATA_SEGMENTS_OUT: usize = 156;

#[derive(Default)]
pub struct Table {
    pub at: BootTime,
    /// The CPU time that reading it took.
    pub cost: Nanos,
    /// The inode and the port of each socket that listens.
    pub listeners: Vec<(u32, u16)>,
    /// The connections to those ports, by their cookies.
    pub served: HashMap<u64, Connection>,
}

#[derive(Clone, Copy)]
pub struct Connection {
    /// It is 0 until a process accepts the connection.
    pub inode: u32,
    pub port: u16,
    pub has_unread: bool,
    pub has_unsent: bool,
    /// The kernel knows these two times only to one of its ticks.
    pub received_at: BootTime,
    pub sent_at: BootTime,
    pub segments_in: u32,
    pub segments_out: u32,
}

impl Connection {
    /// Whether the client has spoken last. If both spoke within one tick, the times do not tell, and
    /// it goes by whether the server `is_busy`.
    pub fn awaits_reply(&self, is_busy: bool) -> bool {
        let is_later =
            self.received_at > self.sent_at || is_busy && self.received_at == self.sent_at;
        let is_last = is_later || self.segments_out == 0 || self.has_unread;
        self.segments_in > 0 && is_last && !self.has_unsent
    }
}

/// A netlink socket sees the network namespace in which it was made. `other` is not the monitor's.
pub fn open(other: Option<File>) -> Option<OwnedFd> {
    let open = || {
        if let Some(namespace) = other {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).ok()?;
        }
        let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
        rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()
    };
    // Only this thread enters the namespace, and it ends at once.
    std::thread::Builder::new().spawn(open).ok()?.join().ok()?
}

impl Table {
    pub fn read(socket: &OwnedFd) -> Option<Self> {
        let (mut table, before) = (Self::default(), read_clock(ThreadCPUTime));
        table.add_family(socket, AF_INET, SocketId::new_v4())?;
        // A kernel may lack IPv6.
        table.add_family(socket, AF_INET6, SocketId::new_v6());
        let ports: HashSet<u16> = table.listeners.iter().map(|(_, port)| *port).collect();
        table.served.retain(|_, connection| ports.contains(&connection.port));
        Some(Self { at: BootTime::now(), cost: read_clock(ThreadCPUTime) - before, ..table })
    }

    fn add_family(&mut self, socket: &OwnedFd, family: u8, socket_id: SocketId) -> Option<()> {
        let mut request = NetlinkMessage::from(SockDiagMessage::InetRequest(InetRequest {
            family,
            protocol: IPPROTO_TCP,
            extensions: ExtensionFlags::INFO,
            states: StateFlags::ESTABLISHED | StateFlags::LISTEN,
            socket_id,
        }));
        request.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
        request.finalize();
        let mut buffer = vec![0; 32 << 10];
        request.serialize(&mut buffer[..request.buffer_len()]);
        rustix::net::send(socket, &buffer[..request.buffer_len()], SendFlags::empty()).ok()?;
        loop {
            // The kernel makes each part of its answer during a call, so nothing is waited for.
            let (length, _) =
                rustix::net::recv(socket, &mut buffer[..], RecvFlags::DONTWAIT).ok()?;
            let (mut rest, now) = (&buffer[..length], BootTime::now());
            while !rest.is_empty() {
                let message = NetlinkMessage::<SockDiagMessage>::deserialize(rest).ok()?;
                rest = rest.get(message.header.length as usize..)?;
                match message.payload {
                    NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(it)) => {
                        self.add(&it, now);
                    }
                    payload => return matches!(payload, NetlinkPayload::Done(_)).then_some(()),
                }
            }
        }
    }

    fn add(&mut self, InetResponse { header, nlas }: &InetResponse, now: BootTime) -> Option<()> {
        let (inode, port) = (header.inode, header.socket_id.source_port);
        if header.state == TCP_LISTEN {
            self.listeners.push((inode, port));
            return Some(());
        }
        let info = nlas
            .iter()
            .find_map(|it| if let Nla::TcpInfo(info) = it { Some(info) } else { None })?;
        let field = |offset: usize| Some(u32::from_ne_bytes(*info.get(offset..)?.first_chunk()?));
        let time = |offset: usize| Some(now - MILLISECOND * u64::from(field(offset)?));
        let connection = Connection {
            inode,
            port,
            has_unread: header.recv_queue > 0,
            has_unsent: header.send_queue > 0,
            received_at: time(LAST_DATA_RECEIVED)?,
            sent_at: time(LAST_DATA_SENT)?,
            segments_in: field(DATA_SEGMENTS_IN)?,
            segments_out: field(DATA_SEGMENTS_OUT)?,
        };
        self.served.insert(u64::from_ne_bytes(header.socket_id.cookie), connection);
        Some(())
    }
}
