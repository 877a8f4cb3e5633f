//! The heap and the memory regions over time, as the RESULT lines that sqlplot-tools import.

use crate::target::{Target, TimeRange};
use anyhow::{Result, ensure};
use profmon_units::{MILLISECOND, Nanos, Seconds};
use profmon_update::label::Label;
use std::io::Write;

/// A longer entry gets a line at each end, so that a plot draws it level.
const LONGEST_POINT_NS: Nanos = MILLISECOND.times(20);

pub fn write(target: Target, time_range: &TimeRange, out: &mut dyn Write) -> Result<()> {
    let mut line = |name: &Label, after_ns: Nanos, bytes: u64| {
        writeln!(out, "RESULT\tfunc={name}\tts={:.6}\tmem={bytes}", Seconds(after_ns))
    };
    let model = target.walk(time_range, |model, update| {
        for entry in &update.heap_history {
            line(&model.process.name, entry.start_ns.age(), entry.value.high as u64)?;
            if entry.duration_ns() > LONGEST_POINT_NS {
                line(
                    &model.process.name,
                    entry.end_ns.age() - Nanos(1000),
                    entry.value.high as u64,
                )?;
            }
        }
        for point in &update.region_points {
            line(&model.name(point.name), point.at_ns - point.start_ns, point.bytes)?;
        }
        Ok(())
    })?;
    ensure!(
        model.heap.is_some(),
        "{} counts no heap; make profmon_probe::Allocator its allocator, or start it with `profmon run`",
        model.process.name
    );
    Ok(())
}
