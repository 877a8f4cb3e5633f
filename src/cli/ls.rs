use super::output::Output;
use crate::report::table::table;
use crate::source::{Listing, probed_processes};
use crate::units::{WallTime, or_dash};
use anyhow::Result;

/// List the processes with a probe, living and dead
#[derive(clap::Args)]
#[command(after_help = "Example:\n  profmon ls")]
pub struct Ls {}

pub fn run() -> Result<()> {
    let row = |listing: Listing| {
        let started = listing.started_wall_ns.map(|ns| WallTime(ns).format("%Y-%m-%d %H:%M:%S"));
        [
            listing.pid.to_string(),
            listing.names[0].to_string(),
            listing.state.to_string(),
            or_dash(started),
        ]
    };
    let text = table([">PID", "NAME", "STATE", "STARTED"], probed_processes().into_iter().map(row));
    if text.is_empty() {
        super::say(
            "no process of yours has a probe; try `profmon demo`, or sudo for those of others",
        );
    }
    Output::default().print(&text)
}
