use super::output::Output;
use crate::report::table::table;
use crate::source::{Listing, all_processes, probed_processes};
use anyhow::Result;
use profmon_units::{WallTime, or_dash};

/// List the processes with a probe, living and dead, or all processes of a name
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  profmon ls\n  profmon ls redis")]
pub struct Ls {
    /// List every process whose name holds this text, with or without a probe
    filter: Option<String>,
}

/// Those with a probe come first, and then the others by their CPU time.
fn matching(filter: &str) -> Vec<Listing> {
    let (mut listings, mut others) = (probed_processes(), all_processes());
    others.retain(|other| listings.iter().all(|it| (it.pid, it.state) != (other.pid, other.state)));
    others.sort_by_key(|listing| std::cmp::Reverse(listing.cpu_ns));
    listings.extend(others);
    let wanted = filter.to_lowercase();
    listings.retain(|it| it.names.iter().any(|name| name.raw().to_lowercase().contains(&wanted)));
    listings
}

pub fn run(Ls { filter }: &Ls) -> Result<()> {
    let row = |listing: Listing| {
        let started = listing.started_wall_ns.map(|ns| WallTime(ns).format("%Y-%m-%d %H:%M:%S"));
        [
            listing.pid.to_string(),
            listing.names[0].to_string(),
            listing.state.to_string(),
            or_dash(started),
        ]
    };
    let listings = filter.as_deref().map_or_else(probed_processes, matching);
    if listings.is_empty() {
        super::say(match filter {
            Some(_) => "no process has such a name",
            None => {
                "no process of yours has a probe; `profmon ls NAME` lists those without, and sudo those of others"
            }
        });
    }
    let text = table([">PID", "NAME", "STATE", "STARTED"], listings.into_iter().map(row));
    Output::default().print(&text)
}
