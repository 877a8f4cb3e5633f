//! How any number of threads set a gauge and add to it, with integers and floats, without a lock.
//!
//! No update moves the value from one word to another, since it would overwrite what another thread
//! does meanwhile. The word `is_float` says where the value is:
//!
//! | `is_float` | The value |
//! |---|---|
//! | 0 | `integer` |
//! | 1 | `float`. Only older probes write this. |
//! | 2 | the `GaugeFloat` extension |
//! | any other | `integer` plus the float that has these bits |
//!
//! Older monitors read `float` unless `is_float` is 0, so that word gets a copy of the value.

use super::layout::{GaugeBlock, GaugeFloat};
use super::word::Word;

const INTEGER: u64 = 0;
const OLD_FLOAT: u64 = 1;
const FLOAT: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Integer(i64),
    Float(f64),
}

pub fn read(gauge: &GaugeBlock, extension: Option<&GaugeFloat>) -> Reading {
    let float = |word: &Word| Reading::Float(f64::from_bits(word.get()));
    match (gauge.is_float.acquire(), extension) {
        (INTEGER, _) => Reading::Integer(gauge.integer.get() as i64),
        (OLD_FLOAT, _) | (_, None) => float(&gauge.float),
        (FLOAT, Some(extension)) => float(&extension.bits),
        (addend, _) => Reading::Float(sum(gauge, addend)),
    }
}

fn sum(gauge: &GaugeBlock, addend: u64) -> f64 {
    gauge.integer.get() as i64 as f64 + f64::from_bits(addend)
}

#[inline]
pub fn set_integer(gauge: &GaugeBlock, value: i64) {
    gauge.integer.set(value as u64);
    // Published, here and below: whoever sees the form sees a value in that form.
    gauge.is_float.publish(INTEGER);
}

#[inline]
pub fn set_float(gauge: &GaugeBlock, extension: &GaugeFloat, value: f64) {
    extension.bits.set(value.to_bits());
    gauge.float.set(value.to_bits());
    gauge.is_float.publish(FLOAT);
}

#[inline]
pub fn add_integer(gauge: &GaugeBlock, extension: &GaugeFloat, amount: i64) {
    if gauge.is_float.get() == INTEGER {
        gauge.integer.add(amount as u64);
    } else {
        add_float(gauge, extension, amount as f64);
    }
}

pub fn add_float(gauge: &GaugeBlock, extension: &GaugeFloat, amount: f64) {
    let plus = |bits| (f64::from_bits(bits) + amount).to_bits();
    let value = loop {
        let form = gauge.is_float.acquire();
        if form == FLOAT {
            let bits = extension.bits.get();
            if extension.bits.replace(bits, plus(bits)) {
                break plus(bits);
            }
        } else {
            // The bits of zero and of the two smallest floats mean other forms.
            let addend = Some(plus(form)).filter(|it| *it > FLOAT).unwrap_or((-0.0_f64).to_bits());
            if gauge.is_float.replace(form, addend) {
                break sum(gauge, addend).to_bits();
            }
        }
    };
    gauge.float.set(value);
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    type Gauge = (GaugeBlock, GaugeFloat);

    /// Two threads update each of many new gauges at nearly the same moment.
    fn race(updates: [fn(&Gauge); 2]) -> impl Iterator<Item = Reading> {
        // SAFETY: blocks consist of words, which may be zero.
        let gauges: Vec<Gauge> = (0..20_000).map(|_| unsafe { std::mem::zeroed() }).collect();
        let arrivals = AtomicUsize::new(0);
        std::thread::scope(|threads| {
            for update in updates {
                let (gauges, arrivals) = (&gauges, &arrivals);
                threads.spawn(move || {
                    for (round, gauge) in (1..).zip(gauges) {
                        // SeqCst is the simplest ordering for a barrier. The wait is short, since
                        // the other thread may have no CPU.
                        arrivals.fetch_add(1, SeqCst);
                        let _ = (0..2000).any(|_| arrivals.load(SeqCst) >= 2 * round);
                        (0..20).for_each(|_| update(gauge));
                    }
                });
            }
        });
        gauges.into_iter().map(|(gauge, extension)| read(&gauge, Some(&extension)))
    }

    #[test]
    fn integers_and_floats_that_two_threads_add_all_count() {
        let sums = race([|it| add_integer(&it.0, &it.1, 1), |it| add_float(&it.0, &it.1, 0.5)]);
        sums.for_each(|sum| assert_eq!(sum, Reading::Float(30.0)));
    }

    #[test]
    fn of_an_integer_and_a_float_that_two_threads_set_one_stays() {
        for value in race([|it| set_integer(&it.0, 3), |it| set_float(&it.0, &it.1, 1.5)]) {
            assert!([Reading::Integer(3), Reading::Float(1.5)].contains(&value), "{value:?}");
        }
    }

    #[test]
    fn a_monitor_that_knows_no_extension_reads_the_same_values() {
        // SAFETY: as in `race`.
        let (gauge, extension): &Gauge = &unsafe { std::mem::zeroed() };
        let check = |value| {
            assert_eq!([read(gauge, Some(extension)), read(gauge, None)], [value; 2]);
        };
        set_integer(gauge, 7);
        check(Reading::Integer(7));
        add_float(gauge, extension, 0.5);
        check(Reading::Float(7.5));
        add_float(gauge, extension, -0.5);
        check(Reading::Float(7.0));
        add_integer(gauge, extension, 2);
        check(Reading::Float(9.0));
        set_float(gauge, extension, 0.25);
        check(Reading::Float(0.25));
        add_integer(gauge, extension, 1);
        check(Reading::Float(1.25));
        set_integer(gauge, i64::MAX);
        check(Reading::Integer(i64::MAX));
    }
}
