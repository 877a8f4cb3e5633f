//! The heap over time, as the RESULT lines that sqlplot-tools import.

use crate::model::Model;
use crate::target::{Between, Target};
use crate::units::{MILLISECOND, Seconds};
use anyhow::{Result, ensure};
use std::io::Write;

/// A longer span gets a line at each end, so that a plot draws it level.
const LONGEST_POINT_NS: u64 = 20 * MILLISECOND;

pub fn write(target: Target, between: &Between, out: &mut dyn Write) -> Result<()> {
    let mut line = |model: &Model, at_ns: u64, bytes: f64| {
        let (name, seconds) = (&model.process.name, Seconds(at_ns));
        writeln!(out, "RESULT\tfunc={name}\tts={seconds:.6}\tmem={}", bytes as u64)
    };
    let model = target.walk(between, |model, update| {
        for span in &update.heap_history {
            line(model, span.start_ns, span.value.high)?;
            if span.duration_ns() > LONGEST_POINT_NS {
                line(model, span.end_ns - 1000, span.value.high)?;
            }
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
