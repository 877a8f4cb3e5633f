//! The Rust API as it was released. If this file stops compiling, so do users' programs.
//!
//! CI compiles it with and without the feature `enabled`. Lines are added after a release, and are
//! never changed.
#![allow(clippy::type_complexity, clippy::unused_async)]

use profmon_probe::timing::{self, Cost, CostRange, ProcessMemory, Stopwatch};
use profmon_probe::{
    Allocator, Counter, Gauge, GaugeValue, Interval, MemoryRegion, Name, StartError, Unit, counter,
    gauge, interval, mark, scope, tick,
};
use std::alloc::{GlobalAlloc, System};
use std::fmt::{Debug, Display};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

/// Compiles only if each of the types has all of the traits.
macro_rules! implement {
    ($($type:ty),+ => $($traits:tt)+) => {
        const _: () = {
            const fn check<T: $($traits)+>() {}
            $(check::<$type>();)+
        };
    };
}

implement!(Name, Counter, Gauge, Unit, StartError, Stopwatch, Cost, CostRange, ProcessMemory
    => Copy + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static);
implement!(Interval, Allocator => Debug + Send + Sync + Unpin + UnwindSafe + 'static);
implement!(MemoryRegion => Debug + Unpin + UnwindSafe + 'static);
implement!(Cost, CostRange, ProcessMemory => Display + PartialEq);
implement!(Unit, ProcessMemory => Eq);
implement!(Unit, Stopwatch => Default);
implement!(StartError => std::error::Error);
implement!(Allocator, Allocator<Allocator> => GlobalAlloc);
implement!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64 => GaugeValue);
implement!(&str, &String, String, Name => Into<Name>);

const _: Allocator<System> = Allocator::system();
const _: Allocator<Allocator> = Allocator::wrap(Allocator::system());
const _: [Unit; 3] = [Unit::Count, Unit::Bytes, Unit::BusyNanos];

const _: fn() -> Result<(), StartError> = profmon_probe::start;
const _: fn() -> bool = profmon_probe::prepare_thread;
const _: fn(&str) -> Name = Name::new;
const _: fn(Counter, u64) = Counter::add;
const _: [fn(Gauge, f64); 3] = [Gauge::set, Gauge::add, Gauge::sub];
const _: fn(Interval, u64) = Interval::end;
const _: fn(&'static str) -> MemoryRegion = MemoryRegion::start;
const _: fn(&mut MemoryRegion) = MemoryRegion::reset;
const _: fn(MemoryRegion) = MemoryRegion::finish;

const _: [fn() -> Stopwatch; 2] = [Stopwatch::new, Stopwatch::started];
const _: [fn(&mut Stopwatch); 3] = [Stopwatch::start, Stopwatch::stop, Stopwatch::restart];
const _: fn(&Stopwatch) -> Cost = Stopwatch::elapsed;
const _: fn(Cost, u64) -> Cost = Cost::per;
const _: [fn(fn() -> u8) -> Cost; 2] = [timing::time_once, timing::time_repeated];
const _: fn(fn(u64, &mut Stopwatch)) -> Option<CostRange> = timing::sample;
const _: fn() -> std::io::Result<ProcessMemory> = ProcessMemory::now;
const _: fn(Cost) -> [f64; 3] = |it| [it.cpu_seconds, it.wall_seconds, it.cycles];
const _: fn(CostRange) -> [Cost; 2] = |it| [it.min, it.max];
const _: fn(ProcessMemory) -> [u64; 2] = |it| [it.virtual_bytes, it.virtual_peak_bytes];
const _: fn(ProcessMemory) -> [u64; 2] = |it| [it.resident_bytes, it.resident_peak_bytes];

const _: fn(Name, &str, Duration) = |name, text, time| {
    tick!("literal");
    tick!(name, budget = time);
    tick!(text, period = time, budget = time,);
    scope!("literal");
    scope!(name);
    scope!(text,);
    let _: [Interval; 3] = [interval!("literal"), interval!(name), interval!(text,)];
    let _: [Counter; 3] = [counter!("literal"), counter!(name), counter!(text, unit = Unit::Bytes)];
    let _: [Gauge; 3] = [gauge!("literal"), gauge!(name), gauge!(text, unit = Unit::Bytes)];
    mark!("{text} {}", 1);
};

#[cfg(feature = "macros")]
const _: fn() = || {
    #[profmon_probe::profile]
    fn plain() {}
    #[profmon_probe::profile("named")]
    async fn named() {}
    let _: (fn(), &(dyn Future<Output = ()> + Send)) = (plain, &named());
};

#[cfg(feature = "tracing")]
const _: fn() -> Box<dyn tracing_subscriber::Layer<tracing_subscriber::Registry> + Send + Sync> =
    || Box::new(profmon_probe::tracing_layer::<tracing_subscriber::Registry>());

#[cfg(feature = "metrics")]
const _: fn() -> Box<dyn metrics::Recorder + Send + Sync> =
    || Box::new(profmon_probe::metrics_recorder());

const _: fn(&Interval, Name) -> Interval = Interval::child;
const _: fn(&Interval, &'static str) = Interval::label;
const _: fn(Interval, Name, &str) = |parent, name, text| {
    parent.label(format_args!("{text}"));
    let _: [Interval; 3] = [
        interval!("literal", parent = parent),
        interval!(name, parent = parent,),
        parent.child(text),
    ];
};

#[cfg(feature = "tracing")]
const _: fn(
    &[&str],
) -> Box<dyn tracing_subscriber::Layer<tracing_subscriber::Registry> + Send + Sync> = |names| {
    Box::new(profmon_probe::tracing_layer_with_fields::<tracing_subscriber::Registry>(names))
};
