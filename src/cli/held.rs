//! Takes the censuses of `report --held`, and shows how far they are.

use crate::follow::Follower;
use crate::source::{CensusWish, ProcessReader};
use std::io::{IsTerminal, Write};
use std::sync::mpsc::Receiver;
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_millis(20);

/// A line on a terminal, which is gone again afterwards.
struct Progress(Option<u8>);

impl Progress {
    fn show(&mut self, percent: u8) {
        if std::io::stderr().is_terminal() && self.0.replace(percent) != Some(percent) {
            _ = write!(
                std::io::stderr(),
                "\rprofmon: reading the memory, {percent}%; Ctrl-C cancels"
            );
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.0.is_some() {
            _ = write!(std::io::stderr(), "\r\x1b[K");
        }
    }
}

/// The census is part of the reader's next update. A `false` from `goes_on` cancels it.
pub fn take_one(reader: &mut ProcessReader, goes_on: &Receiver<bool>) {
    let mut progress = Progress(None);
    reader.wish_for_census(CensusWish::TakeAnew);
    while let Some(percent) = reader.census_percent() {
        progress.show(percent);
        if goes_on.recv_timeout(LOOK_EVERY) == Ok(false) {
            return reader.wish_for_census(CensusWish::Cancel);
        }
    }
}

/// Takes one of each process that is followed. `goes_on` has a `true` after each round. Returns false
/// if it was cancelled.
pub fn take_all(follower: &Follower, goes_on: &Receiver<bool>) -> bool {
    let mut progress = Progress(None);
    let streams = follower.lock().models.len();
    follower.lock().census_wishes.extend((0..streams).map(|stream| (stream, CensusWish::TakeAnew)));
    while goes_on.recv() == Ok(true) {
        let followed = follower.lock();
        let percents = followed.models[..streams].iter().filter(|it| it.is_running());
        let left: usize =
            percents.filter_map(|it| it.censuses.percent).map(|it| 100 - usize::from(it)).sum();
        if followed.is_over || left == 0 && followed.has_obeyed_wishes() {
            return true;
        }
        drop(followed);
        if left > 0 {
            progress.show(100 - left.div_ceil(streams) as u8);
        }
    }
    false
}
