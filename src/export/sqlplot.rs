//! The heap and the memory regions over time, as the RESULT lines that sqlplot-tools import.

use crate::label::Label;
use crate::target::{Between, Target};
use crate::units::{MILLISECOND, Seconds};
use anyhow::{Result, ensure};
use std::io::Write;

/// A longer span gets a line at each end, so that a plot draws it level.
const LONGEST_POINT_NS: u64 = 20 * MILLISECOND;

pub fn write(target: Target, between: &Between, out: &mut dyn Write) -> Result<()> {
    let mut line = |name: &Label, at_ns: u64, bytes: u64| {
        writeln!(out, "RESULT\tfunc={name}\tts={:.6}\tmem={bytes}", Seconds(at_ns))
    };
    let model = target.walk(between, |model, update| {
        for span in &update.heap_history {
            line(&model.process.name, span.start_ns, span.value.high as u64)?;
            if span.duration_ns() > LONGEST_POINT_NS {
                line(&model.process.name, span.end_ns - 1000, span.value.high as u64)?;
            }
        }
        for point in &update.region_points {
            line(&model.name(point.name), point.at_ns.saturating_sub(point.start_ns), point.bytes)?;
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
