//! The other process, which holds up whoever asks it and then answers on the channel that it was told.

use crate::{STALL, hold_up};
use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

pub const CHANNELS: [&str; 3] = ["pipe", "unix", "tcp"];

pub struct Other {
    orders: std::io::PipeWriter,
    channels: [File; 3],
}

impl Other {
    /// `channel` is an index into `CHANNELS`.
    pub fn ask(&self, channel: usize, sleeps: bool) {
        (&self.orders).write_all(&[channel as u8, sleeps.into()]).unwrap();
        (&self.channels[channel]).read_exact(&mut [0]).unwrap();
    }
}

/// To be called while the process has only one thread.
#[allow(unsafe_code)]
pub fn start() -> Other {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (pipe, unix) = (std::io::pipe().unwrap(), UnixStream::pair().unwrap());
    let ours: [OwnedFd; 3] = [pipe.0.into(), unix.0.into(), client.into()];
    let theirs: [OwnedFd; 3] = [pipe.1.into(), unix.1.into(), listener.accept().unwrap().0.into()];
    let (mut asked, orders) = std::io::pipe().unwrap();
    // SAFETY: there is no other thread, so the child may do anything.
    if unsafe { libc::fork() } != 0 {
        return Other { orders, channels: ours.map(File::from) };
    }
    drop(orders);
    rustix::thread::set_name(c"other").unwrap();
    let (mut channels, mut order) = (theirs.map(File::from), [0; 2]);
    while asked.read_exact(&mut order).is_ok() {
        hold_up(*STALL, order[1] != 0);
        channels[usize::from(order[0])].write_all(&[0]).unwrap();
    }
    std::process::exit(0)
}
