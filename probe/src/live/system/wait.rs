//! A bounded wait for another thread, for the rare steps that must not run side by side.

/// Gives up after about a second, since the other thread may need a lock that this one holds.
/// Sleeping lets the other run, even if this one has real-time priority.
pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    for _ in 0..10_000 {
        if is_done() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_micros(50));
    }
}
