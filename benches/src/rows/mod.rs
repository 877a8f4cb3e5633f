//! The rows of the table. A new kind of row is a file here, and a line in `all`.

mod base;
mod children;
mod events;
mod instructions;
mod monitor;
mod observer;
mod peak;
mod peers;
mod planted;
mod promises;
mod recording;
mod row;
mod run;
mod scale;
mod throughput;
mod unprobed;
mod watch;

pub use row::Row;

pub fn all() -> Vec<Row> {
    [
        events::rows(),
        instructions::rows(),
        promises::rows(),
        run::rows(),
        peak::rows(),
        children::rows(),
        monitor::rows(),
        observer::rows(),
        planted::rows(),
        unprobed::rows(),
        throughput::rows(),
        peers::rows(),
        scale::rows(),
        recording::rows(),
        watch::rows(),
        base::rows(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
