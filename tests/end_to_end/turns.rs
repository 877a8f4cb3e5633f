//! Keeps tests from disturbing each other, where one plants stalls or crowds the machine.

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use std::cell::OnceCell;
use std::time::Duration;

/// A test that waits for its turn may hold something that another needs, so the wait has an end.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

static MACHINE: RwLock<()> = RwLock::new(());

thread_local! {
    /// A test has a thread of its own, so it keeps its share until it ends.
    static SHARE: OnceCell<Option<RwLockReadGuard<'static, ()>>> = const { OnceCell::new() };
}

/// Every test comes here before it first waits for a process. It pauses while another has the whole machine.
pub fn share_machine() {
    // The helper threads of a test have no name, and use the test's share.
    if std::thread::current().name().is_some() {
        SHARE.with(|share| _ = share.get_or_init(|| MACHINE.try_read_for(LONGEST_WAIT)));
    }
}

/// Root can put a test ahead of the others, so only those that do the same have to wait for it.
pub fn one_at_a_time(test: impl FnOnce()) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    test();
}

/// As `one_at_a_time`, for a test that a plain user runs too. All other tests then wait for it.
pub fn alone(test: impl FnOnce()) {
    one_at_a_time(|| {
        if rustix::process::geteuid().is_root() { test() } else { with_whole_machine(test) }
    });
}

/// All other tests wait for this one.
pub fn with_whole_machine(test: impl FnOnce()) {
    SHARE.with(|share| _ = share.set(None));
    let _machine = MACHINE.write();
    test();
}
