//! Counters, summed over their threads, and gauges.

use super::blocks::{Blocks, Listed};
use profmon_probe::segment::gauge::{self, Reading};
use profmon_probe::segment::{CounterBlock, GaugeBlock, List, Word};
use profmon_update::{Counter, Gauge, GaugeValue, Unit};

#[derive(Default)]
pub struct Metrics {
    /// Each with the highest total so far.
    counters: Listed<u64>,
    gauges: Listed<()>,
}

fn unit(word: &Word) -> Unit {
    match word.get() {
        number if number == profmon_probe::Unit::Bytes as u64 => Unit::Bytes,
        number if number == profmon_probe::Unit::BusyNanos as u64 => Unit::BusyNanos,
        _ => Unit::Count,
    }
}

impl Metrics {
    pub fn read(&mut self, blocks: &mut Blocks<'_>) {
        for (block, highest) in blocks.list::<CounterBlock, _>(List::Counters, &mut self.counters) {
            let name = blocks.name(block.name.get());
            let fresh = Counter { unit: unit(&block.unit), total: 0 };
            let counter = blocks.out.update.counters.entry(name).or_insert(fresh);
            // A total that overflows is wrapped for a moment, before the probe sets it to the top.
            *highest = block.total.get().max(*highest);
            counter.total = counter.total.saturating_add(*highest);
        }
        for (block, ()) in blocks.list::<GaugeBlock, _>(List::Gauges, &mut self.gauges) {
            let value = match gauge::read(block, blocks.view().extension(block)) {
                Reading::Integer(value) => GaugeValue::Integer(value),
                Reading::Float(value) => GaugeValue::Float(value),
            };
            let name = blocks.name(block.name.get());
            blocks.out.update.gauges.insert(name, Gauge { unit: unit(&block.unit), value });
        }
    }
}
