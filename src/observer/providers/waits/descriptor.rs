//! Says what a file descriptor of the target is: a file by its path, or a socket by its peer.

use procfs::process::Process;
use profmon_update::WaitKind;
use profmon_update::label::Label;
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, statx};
use std::collections::HashMap;
use std::net::SocketAddr;

const SOCKETS_CACHED: usize = 256;

/// The kernel's tables of sockets can be long, so a socket is looked up once.
#[derive(Default)]
pub struct Descriptors {
    sockets: HashMap<u64, Option<Label>>,
    /// Whether there is time to look a new socket up.
    pub finds_peers: bool,
}

/// None for a descriptor that is no file, such as an eventfd.
pub fn kind_by_mode(mode: u32) -> Option<WaitKind> {
    match FileType::from_raw_mode(mode) {
        FileType::Socket => Some(WaitKind::Network),
        FileType::Fifo => Some(WaitKind::Pipe),
        FileType::CharacterDevice => Some(WaitKind::Device),
        FileType::Unknown => None,
        _ => Some(WaitKind::Disk),
    }
}

impl Descriptors {
    /// None if the descriptor is closed, or no longer has the `inode` that it is known to have had.
    pub fn describe(
        &mut self,
        pid: u32,
        descriptor: i32,
        inode: Option<u64>,
    ) -> Option<(WaitKind, Option<Label>)> {
        let link = format!("/proc/{pid}/fd/{descriptor}");
        let path = Label::from(&*std::fs::read_link(&link).ok()?.to_string_lossy());
        // The target may be waiting for this file's server, so the server must not be asked.
        let about =
            statx(CWD, link, AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE | StatxFlags::INO).ok()?;
        inode.is_none_or(|it| it == about.stx_ino).then_some(())?;
        let kind = match kind_by_mode(about.stx_mode.into()) {
            Some(WaitKind::Network) => {
                return Some((WaitKind::Network, self.peer(pid, about.stx_ino)));
            }
            _ if path.raw().ends_with("[timerfd]") => WaitKind::Sleep,
            _ if path.raw().starts_with("anon_inode:") => WaitKind::Other,
            kind => kind.unwrap_or(WaitKind::Disk),
        };
        Some((kind, Some(path)))
    }

    fn peer(&mut self, pid: u32, inode: u64) -> Option<Label> {
        if !self.finds_peers {
            return self.sockets.get(&inode)?.clone();
        }
        if self.sockets.len() >= SOCKETS_CACHED {
            self.sockets.clear();
        }
        let look_up = || Some(find_socket(&Process::new(pid as i32).ok()?, inode)?.as_str().into());
        self.sockets.entry(inode).or_insert_with(look_up).clone()
    }
}

fn find_socket(process: &Process, inode: u64) -> Option<String> {
    let describe = |protocol: &str, local: SocketAddr, remote: SocketAddr| match remote.port() {
        0 => format!("{protocol} port {}", local.port()),
        _ => format!("{protocol} {remote}"),
    };
    let unix = || {
        let socket = process.unix().ok()?.into_iter().find(|socket| socket.inode == inode)?;
        Some(
            socket
                .path
                .map_or("a Unix socket".to_owned(), |path| format!("unix {}", path.display())),
        )
    };
    let udp = || {
        let mut sockets =
            [Process::udp, Process::udp6].into_iter().flat_map(|table| table(process)).flatten();
        sockets
            .find(|it| it.inode == inode)
            .map(|it| describe("udp", it.local_address, it.remote_address))
    };
    let tcp = || {
        let mut sockets =
            [Process::tcp, Process::tcp6].into_iter().flat_map(|table| table(process)).flatten();
        sockets
            .find(|it| it.inode == inode)
            .map(|it| describe("tcp", it.local_address, it.remote_address))
    };
    // The table of TCP sockets takes milliseconds to read even when it is empty.
    unix().or_else(udp).or_else(tcp)
}
