//! Hears from the kernel's process connector of every `exec` and exit on the machine.
//!
//! It is the only way to see a process that lives for a few milliseconds. Listening takes
//! `CAP_NET_ADMIN`, except on some kernels from Linux 6.6 on.

use rustix::net::netlink::{self, SocketAddrNetlink};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// The kernel gives its first pid namespace this inode. The events have the pids of that one.
const FIRST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
/// An event follows a `nlmsghdr` of 4 words and a `cn_msg` of 5.
const HEADER_WORDS: usize = 9;

pub enum ProcessEvent {
    Exec {
        pid: u32,
    },
    /// One of the process's threads has ended.
    Exit {
        pid: u32,
        status: ExitStatus,
    },
}

pub struct ProcessEvents(OwnedFd);

impl ProcessEvents {
    /// None where the system does not allow it, as in a container.
    pub fn open() -> Option<Self> {
        std::fs::metadata("/proc/self/ns/pid").ok().filter(|it| it.ino() == FIRST_PID_NAMESPACE)?;
        let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::CONNECTOR));
        let socket =
            rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol)
                .ok()?;
        rustix::net::bind(&socket, &SocketAddrNetlink::new(0, libc::CN_IDX_PROC)).ok()?;
        let halves = |first: u16| [first.to_ne_bytes(), [0; 2]].concat();
        let words = |words: &[u32]| words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        let request: [Vec<u8>; 5] = [
            words(&[4 * (HEADER_WORDS as u32 + 1)]),
            halves(libc::NLMSG_DONE as u16),
            words(&[0, 0, libc::CN_IDX_PROC, libc::CN_VAL_PROC, 0, 0]),
            halves(4),
            words(&[libc::PROC_CN_MCAST_LISTEN]),
        ];
        rustix::net::send(&socket, &request.concat(), SendFlags::empty()).ok()?;
        Some(Self(socket))
    }
}

/// It waits for the next event.
impl Iterator for ProcessEvents {
    type Item = ProcessEvent;

    fn next(&mut self) -> Option<ProcessEvent> {
        let mut bytes = [0; 128];
        loop {
            match rustix::net::recv(&self.0, &mut bytes[..], RecvFlags::empty()) {
                // After an overflow, the regular search finds the processes that still live.
                Err(rustix::io::Errno::INTR | rustix::io::Errno::NOBUFS) => continue,
                result => _ = result.ok()?,
            }
            let word = |index: usize| u32::from_ne_bytes(bytes.as_chunks().0[HEADER_WORDS + index]);
            // The words are the kind, the CPU, two for the time, the thread, and its process.
            let (pid, status) = (word(5), ExitStatus::from_raw(word(6) as i32));
            match word(0) {
                libc::PROC_EVENT_EXEC => return Some(ProcessEvent::Exec { pid }),
                libc::PROC_EVENT_EXIT => return Some(ProcessEvent::Exit { pid, status }),
                _ => {}
            }
        }
    }
}
