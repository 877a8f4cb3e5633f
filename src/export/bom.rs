//! Each interval's cost per 1000 elements, by binary order of magnitude.

use anyhow::{Result, ensure};
use profmon_model::Model;
use std::io::Write;

pub fn write(model: &Model, out: &mut dyn Write) -> Result<()> {
    model.require_totals()?;
    let rows: Vec<_> = model.magnitudes.iter().filter(|(_, it)| it.count > 0).collect();
    ensure!(
        !rows.is_empty(),
        "{} has no interval with elements; `interval!(\"parse\").end(bytes)` makes one",
        model.process.name
    );
    let average = |cycles: u128, elements: u128| cycles * 1000 / elements.max(1);
    for interval in rows.chunk_by(|(left, _), (right, _)| left.0 == right.0) {
        writeln!(out, "Interval {}", model.name(interval[0].0.0))?;
        writeln!(out, "Binary Order of Magnitude Profile")?;
        let (mut all, mut all_cycles, mut all_elements) = (0, 0, 0);
        for ((_, power), it) in interval {
            let [count, cycles, elements] = [it.count, it.cycles.0, it.elements].map(u128::from);
            all += count;
            all_cycles += cycles;
            all_elements += elements;
            let (own, so_far) = (average(cycles, elements), average(all_cycles, all_elements));
            writeln!(
                out,
                "BOM {power}: {count} (avg time: {own} cyc/kElem) Cumulative: {all} (avg: {so_far} cyc/kElem)"
            )?;
        }
    }
    Ok(())
}
