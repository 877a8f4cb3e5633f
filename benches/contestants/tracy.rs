//! Tracy's client, connected to the driver over loopback.

use profmon_benches::{scope_works, serve, work::heap};
use std::time::{Duration, Instant};
use tracy_client::Client;

#[cfg(feature = "heap")]
#[global_allocator]
static HEAP: tracy_client::ProfiledAllocator<std::alloc::System> =
    tracy_client::ProfiledAllocator::new(std::alloc::System, 16);

/// Its thread sleeps for 10 ms when the queues are empty.
const PAUSE: Duration = Duration::from_millis(25);

macro_rules! in_scope {
    ($name:literal, $body:expr) => {{
        let _zone = tracy_client::span!($name);
        $body;
    }};
}

macro_rules! in_tick {
    ($body:expr) => {{
        in_scope!("tick", $body);
        tracy_client::frame_mark();
    }};
}

fn main() {
    let (_client, start) = (Client::start(), Instant::now());
    while !Client::is_connected() {
        assert!(start.elapsed() < Duration::from_secs(20), "no viewer has connected to Tracy");
        std::thread::sleep(PAUSE);
    }
    serve(&[scope_works!(in_tick, in_scope), heap::WORKS], Some(PAUSE));
    assert!(Client::is_connected(), "Tracy has lost its viewer");
    // Skip the client's destructor, which would wait for the viewer to confirm the end.
    // SAFETY: ending the process at once is always sound.
    unsafe { libc::_exit(0) }
}
