//! `week SHORT` feeds a model a week of a recording's updates, as `attach` would. Prints its
//! resident KiB after the first hour, after the first day and at the end.

use anyhow::{Context, Result};
use profmon_benches::repeat::repeat;
use profmon_model::Model;
use profmon_units::SECOND;

fn main() -> Result<()> {
    let short = std::env::args().nth(1).context("expected SHORT")?;
    let (mut model, mut hours) = (Model::default(), [1, 24, 168].into_iter().peekable());
    repeat(short.as_ref(), 168, |update| {
        model.apply(update);
        if hours.next_if(|hours| model.now_ns.age() >= hours * 3600 * SECOND).is_some() {
            let pages = std::fs::read_to_string("/proc/self/statm")?;
            let pages: usize = pages.split(' ').nth(1).context("statm is short")?.parse()?;
            println!("{}", pages * rustix::param::page_size() / 1024);
        }
        Ok(())
    })
}
