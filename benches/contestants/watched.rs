//! `watched SHORT DIR HOURS` feeds a watch the updates of a short recording again and again, in
//! simulated time. After the first hour, after each day and at the end, it prints the hours, its
//! resident KiB and the bytes in DIR. With `storm` after that, it triggers an incident every 4 s.

use anyhow::{Context, Result, bail};
use profmon::follow::Sink;
use profmon::watch::{Announcer, Settings, Triggers, Watch};
use profmon_benches::repeat::repeat;
use profmon_units::{BootTime, Nanos, SECOND, WallTime};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Only one thread uses it.
static ELAPSED_NS: AtomicU64 = AtomicU64::new(0);
static BEGAN: LazyLock<WallTime> = LazyLock::new(WallTime::now);

fn clock() -> (BootTime, WallTime) {
    let elapsed = Nanos(ELAPSED_NS.load(Relaxed));
    (BootTime::ZERO + elapsed, *BEGAN + elapsed)
}

fn folder_bytes(folder: &str) -> Result<u64> {
    let files = ["history", "incidents"]
        .into_iter()
        .flat_map(|it| std::fs::read_dir(format!("{folder}/{it}")));
    files.flatten().map(|file| Ok(file?.metadata()?.len())).sum()
}

fn main() -> Result<()> {
    let [_, short, folder, hours, storm @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("expected SHORT DIR HOURS");
    };
    let settings = Settings {
        folder: folder.into(),
        keep_bytes: 1_000_000_000,
        before_ns: 30 * SECOND,
        after_ns: Nanos::ZERO,
        // The short recording may have a late tick, which a quiet day would not repeat.
        triggers: Triggers::parse(&["death".to_owned()])?,
        observing: None,
        children: std::sync::Arc::default(),
        hears_of_exits: true,
        clock,
    };
    let mut watch = Watch::start(settings, Announcer::start(None)?.0)?;
    let (hours, mut next_hour, mut next_incident) = (hours.parse()?, 1, Nanos::ZERO);
    repeat(short.as_ref(), hours, |update| {
        ELAPSED_NS.store(update.at_ns.0, Relaxed);
        watch.apply(0, update);
        if !storm.is_empty() && update.at_ns.age() >= next_incident {
            next_incident += 4 * SECOND;
            watch.trigger_by_hand();
        }
        watch.end_round(1);
        while !watch.is_idle() {
            std::thread::yield_now();
        }
        if storm.is_empty() && update.at_ns.age() >= next_hour * 3600 * SECOND {
            let pages = std::fs::read_to_string("/proc/self/statm")?;
            let pages: usize = pages.split(' ').nth(1).context("statm is short")?.parse()?;
            println!(
                "{next_hour} {} {}",
                pages * rustix::param::page_size() / 1024,
                folder_bytes(folder)?
            );
            next_hour = (next_hour + 1).next_multiple_of(24);
        }
        Ok(())
    })?;
    watch.finish()
}
