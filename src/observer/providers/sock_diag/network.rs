//! Shares one table of sockets among the observers of all processes in a network namespace.

use super::table::{self, Table};
use parking_lot::Mutex;
use profmon_units::{BootTime, Nanos};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Weak};

/// The pause after reading the table is at least this many times as long as the reading.
const PAUSE_PER_WORK: u64 = 100;

/// Each with the inode of its namespace.
static ALL: Mutex<Vec<(u64, Weak<Network>)>> = Mutex::new(Vec::new());

pub struct Network {
    socket: OwnedFd,
    latest: Mutex<Arc<Table>>,
}

impl Network {
    /// None if the monitor may not enter the process's namespace.
    pub fn of(pid: u32) -> Option<Arc<Self>> {
        let namespace = File::open(format!("/proc/{pid}/ns/net")).ok()?;
        let inode = namespace.metadata().ok()?.ino();
        let is_other = std::fs::metadata("/proc/self/ns/net").ok()?.ino() != inode;
        let mut all = ALL.lock();
        all.retain(|(_, network)| network.strong_count() > 0);
        all.iter().find(|it| it.0 == inode).and_then(|it| it.1.upgrade()).or_else(|| {
            let socket = table::open(is_other.then_some(namespace))?;
            let network = Arc::new(Self { socket, latest: Mutex::default() });
            all.push((inode, Arc::downgrade(&network)));
            Some(network)
        })
    }

    /// The latest table, and the time that may pass until the next. None while another observer reads it.
    pub fn table(&self, every: Nanos, is_last: bool) -> Option<(Arc<Table>, Nanos)> {
        let mut latest = if is_last { self.latest.lock() } else { self.latest.try_lock()? };
        let period = |table: &Table| every.max(table.cost * PAUSE_PER_WORK);
        let age = BootTime::now() - latest.at;
        if age >= period(&latest) / if is_last { 10 } else { 1 } {
            // After a failure, the old table must not be asked for again at once.
            let failed = || Table { at: BootTime::now(), ..Table::default() };
            *latest = Arc::new(Table::read(&self.socket).unwrap_or_else(failed));
        }
        Some((latest.clone(), period(&latest)))
    }
}
