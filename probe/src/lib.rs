//! A flight recorder for ticks, scopes, counters and heap use, which `profmon attach` shows live.
//! Recording takes no lock, does not allocate, never panics and never waits for a viewer. The first
//! use of a thread, a name or a page may enter the kernel, and so does a long tick, to learn why it
//! was slow; after [`prepare_thread`] nothing does. What finds no room is dropped and counted.
//!
//! The probe writes to shared memory whether or not anyone watches. It starts no thread, opens no
//! socket and installs no signal handler.
//!
//! ```
//! use profmon_probe::{counter, gauge, interval, mark, scope, tick};
//! use std::time::Duration;
//!
//! #[global_allocator]
//! static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();
//!
//! fn main() {
//!     let _ = profmon_probe::start();
//!     for map in ["yard", "dock"] {
//!         tick!("control", budget = Duration::from_millis(10));
//!         {
//!             scope!("plan");
//!             mark!("loaded {map}");
//!         }
//!         let parse = interval!("parse");
//!         parse.end(map.len() as u64);
//!         counter!("frames").add(1);
//!         gauge!("queue").set(3);
//!     }
//! }
//! ```
//!
//! The probe records on 64-bit Linux, on x86-64 and aarch64. Elsewhere, and without the default
//! feature `enabled`, every call compiles to nothing. The features `macros`, `tracing` and `metrics`
//! add `#[profile]`, `tracing_layer()` and `metrics_recorder()`.
#![allow(clippy::inline_always, reason = "LLVM takes code behind many checks for cold")]

mod allocator;
mod error;
mod guard;
mod integrations;
mod macros;
mod metric;
mod name;
mod region;
mod run_time_name;
pub mod timing;
mod value;

#[cfg(live)]
#[allow(unsafe_code)]
mod live;
#[cfg(not(live))]
#[path = "off.rs"]
mod live;

#[cfg(live)]
#[doc(hidden)]
#[allow(unsafe_code)]
pub mod segment;

#[cfg(all(live, feature = "__c"))]
#[doc(hidden)]
pub use live::c;

pub use allocator::Allocator;
pub use error::StartError;
pub use guard::Interval;
pub use metric::{Counter, Gauge};
pub use name::Name;
pub use region::MemoryRegion;
pub use value::{GaugeValue, Unit};

#[cfg(feature = "metrics")]
pub use integrations::metrics::metrics_recorder;
#[cfg(feature = "tracing")]
pub use integrations::tracing::{tracing_layer, tracing_layer_with_fields};

/// Times every call of a function, under its own name or the one given.
///
/// A plain function is a [`scope!`]. An `async fn`, or one that ends in an `async` block, is an
/// [`interval!`] from its first poll until it finishes or is dropped, on whichever thread.
///
/// ```
/// #[profmon_probe::profile]
/// fn plan() {}
///
/// #[profmon_probe::profile("map.load")]
/// async fn load() {}
/// ```
#[cfg(feature = "macros")]
pub use profmon_probe_macros::profile;

/// What the macros expand to, and what `profmon` itself needs. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::guard::{Scope, TickOptions, interval};
    pub use crate::live::{mark, switch_off};
    pub use crate::metric::{counter, gauge};
    pub use crate::name::{CallSite, Origin};
}

/// Creates this process's segment and starts recording.
///
/// Later calls change nothing and give the same result. With `PROFMON=off` in the environment it
/// does nothing and succeeds. Before it, or if it fails, every other call is a cheap no-op, so the
/// result may be ignored.
///
/// ```
/// if let Err(error) = profmon_probe::start() {
///     eprintln!("running without profmon: {error}");
/// }
/// ```
///
/// # Errors
/// If the segment cannot be created, or a `PROFMON_*` variable has a value that makes no sense.
pub fn start() -> Result<(), StartError> {
    live::start()
}

/// Prepares the calling thread for real-time work: after it, the probe makes no system call and
/// takes no page fault on this thread.
///
/// Call it after [`start`]. It reserves the whole segment (`PROFMON_SIZE`, 32 MiB by default), the
/// program's code and 64 KiB of stack below the caller. The thread's ticks go without the system's
/// figures unless `PROFMON_CAUSES=on` is set. Returns false if the probe is not recording or
/// `/dev/shm` has too little room.
///
/// ```
/// let _ = profmon_probe::start();
/// if !profmon_probe::prepare_thread() {
///     eprintln!("the probe is off, or /dev/shm has too little room");
/// }
/// ```
pub fn prepare_thread() -> bool {
    live::prepare_thread()
}

/// Compiles and runs the examples of the manual. Only `cargo test` looks for these files.
#[cfg(all(doctest, feature = "macros", feature = "metrics", feature = "tracing"))]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("integrations/README.md")]
    struct IntegrationsInDetail;
    #[doc = include_str!("../../docs/find-a-slow-request.md")]
    struct FindASlowRequest;
    #[doc = include_str!("../../docs/instrument.md")]
    struct Instrument;
    #[doc = include_str!("../../docs/integrations.md")]
    struct Integrations;
    #[doc = include_str!("../../docs/tune-a-kernel.md")]
    struct TuneAKernel;
}
