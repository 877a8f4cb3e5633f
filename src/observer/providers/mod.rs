//! Providers turn what the kernel offers into events, and obey the wishes of the diagnosis.
//!
//! None of them stops, signals, traces or writes to a target.

mod bpf;
mod interface;
mod loop_names;
mod meter;
mod outlet;
mod perf;
mod postgres;
mod probe;
mod procfs;
mod protocols;
mod quota;
mod remedies;
mod runtime;
mod sock_diag;
mod thread_ids;
mod wait_sites;
mod waits;

pub use interface::Provider;
pub use outlet::Outlet;
pub use perf::check_function;
pub use probe::ReadPulses;
pub use sock_diag::awaiting_reply;

use super::diagnosis::Settings;
use std::sync::mpsc::Receiver;

/// The best first. `segments` brings a reader for each segment of the probe.
pub fn all(
    settings: &Settings,
    segments: Receiver<ReadPulses>,
    out: &mut Outlet,
) -> Vec<Box<dyn Provider>> {
    let times_requests = !settings.options.ignores_requests;
    let start_bpf = move |out: &mut Outlet| bpf::Bpf::new(times_requests, out);
    vec![
        Box::new(probe::Probe::new(settings.pid, segments)),
        Box::new(bpf::Startup::new(settings.is_single_look, start_bpf, out)),
        Box::new(perf::Perf::new(settings.options.function.clone(), out)),
        Box::new(procfs::Procfs::new(out)),
        Box::new(sock_diag::SockDiag::default()),
        Box::new(runtime::Runtime::default()),
        Box::new(loop_names::LoopNames::default()),
    ]
}
