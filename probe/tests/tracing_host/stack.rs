//! Describes a host's stack of layers as data, and builds it with or without our layer.

use profmon_probe::tracing_layer;
use proptest::prelude::*;
use std::io::Write;
use std::sync::{Arc, Mutex};
use tracing::level_filters::LevelFilter;
use tracing::{Dispatch, Subscriber};
use tracing_subscriber::filter::{EnvFilter, Targets, dynamic_filter_fn, filter_fn};
use tracing_subscriber::fmt::{self, format::FmtSpan};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, layer::SubscriberExt, reload};

/// What the host has logged.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    pub fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub enum Filter {
    Level(LevelFilter),
    /// A level for the target `app`, and one for all others.
    Targets(LevelFilter, LevelFilter),
    Env(LevelFilter, LevelFilter),
    /// Also enables everything inside the spans of this level.
    EnvInsideSpans(LevelFilter),
    /// A closure, which states no maximum level.
    Closure(LevelFilter),
    /// A closure that is asked at every event.
    Dynamic(LevelFilter),
}

/// Evaluates `$then` with `$it` as the filter, whose type differs from case to case.
macro_rules! with_filter {
    ($filter:expr, |$it:ident| $then:expr) => {
        match *$filter {
            Filter::Level($it) => $then,
            Filter::Targets(app, rest) => {
                let $it = Targets::new().with_target("app", app).with_default(rest);
                $then
            }
            Filter::Env(app, rest) => {
                let $it = EnvFilter::new(format!("app={app},{rest}"));
                $then
            }
            Filter::EnvInsideSpans(level) => {
                let $it = EnvFilter::new(format!("[{level}]=trace,{level}"));
                $then
            }
            Filter::Closure(level) => {
                let $it = filter_fn(move |it| *it.level() <= level);
                $then
            }
            Filter::Dynamic(level) => {
                let $it = dynamic_filter_fn(move |it, _| *it.level() <= level);
                $then
            }
        }
    };
}

#[derive(Clone, Debug)]
pub enum Part {
    Output,
    FilteredOutput(Filter),
    GlobalFilter(Filter),
    Absent,
    List(Vec<Part>),
    AndThen(Box<Part>, Box<Part>),
    Reloadable(Box<Part>),
    Ours,
    /// Our layer, put into a `reload::Layer` after the stack was installed.
    OursByReload,
}

#[derive(Clone, Debug)]
pub struct Stack {
    /// With a level, the base is `fmt().finish()`. Otherwise it is a `Registry`.
    pub formatter: Option<LevelFilter>,
    pub parts: Vec<Part>,
}

type Boxed<S> = Box<dyn Layer<S> + Send + Sync>;

pub struct Builder {
    pub log: Log,
    pub with_ours: bool,
    /// To be called once the stack is installed.
    pub reloads: Vec<Box<dyn FnOnce()>>,
}

impl Builder {
    pub fn build(&mut self, stack: &Stack) -> Dispatch {
        let parts: Vec<_> = stack.parts.iter().filter(|part| self.keeps(part)).collect();
        let Some(level) = stack.formatter else {
            return self.pile(tracing_subscriber::registry(), &parts);
        };
        let log = self.log.clone();
        let base = fmt::fmt().without_time().with_max_level(level).with_writer(move || log.clone());
        self.pile(base.with_ansi(false).finish(), &parts)
    }

    fn keeps(&self, part: &Part) -> bool {
        self.with_ours || !matches!(part, Part::Ours)
    }

    fn pile<S>(&mut self, base: S, parts: &[&Part]) -> Dispatch
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        macro_rules! pile {
            ($($part:ident)*) => { base$(.with(self.layer($part)))*.into() };
        }
        match parts {
            [] => pile!(),
            [a] => pile!(a),
            [a, b] => pile!(a b),
            [a, b, c] => pile!(a b c),
            [a, b, c, d] => pile!(a b c d),
            _ => unreachable!("a stack has at most four parts"),
        }
    }

    fn layer<S>(&mut self, part: &Part) -> Boxed<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let log = self.log.clone();
        let output = fmt::layer().without_time().with_span_events(FmtSpan::NEW | FmtSpan::CLOSE);
        let output = output.with_ansi(false).with_writer(move || log.clone());
        match part {
            Part::Output => output.boxed(),
            Part::FilteredOutput(filter) => {
                with_filter!(filter, |it| output.with_filter(it).boxed())
            }
            Part::GlobalFilter(filter) => with_filter!(filter, |it| Layer::boxed(it)),
            Part::Absent => None::<Boxed<S>>.boxed(),
            Part::List(parts) => {
                let parts: Vec<_> = parts.iter().filter(|part| self.keeps(part)).collect();
                parts.into_iter().map(|part| self.layer(part)).collect::<Vec<_>>().boxed()
            }
            Part::AndThen(first, second) if !self.keeps(first) => self.layer(second),
            Part::AndThen(first, second) if !self.keeps(second) => self.layer(first),
            Part::AndThen(first, second) => self.layer(first).and_then(self.layer(second)).boxed(),
            Part::Reloadable(inner) => {
                reload::Layer::new(self.keeps(inner).then(|| self.layer(inner))).0.boxed()
            }
            Part::Ours => tracing_layer().boxed(),
            Part::OursByReload => {
                let (layer, handle) = reload::Layer::new(None::<Boxed<S>>);
                let ours = self.with_ours.then(|| tracing_layer().boxed());
                self.reloads.push(Box::new(move || handle.reload(ours).unwrap()));
                layer.boxed()
            }
        }
    }
}

fn level() -> impl Strategy<Value = LevelFilter> {
    use LevelFilter as L;
    prop::sample::select(vec![L::OFF, L::ERROR, L::WARN, L::INFO, L::INFO, L::DEBUG, L::TRACE])
}

fn filter() -> impl Strategy<Value = Filter> {
    prop_oneof![
        2 => level().prop_map(Filter::Level),
        2 => (level(), level()).prop_map(|(app, rest)| Filter::Targets(app, rest)),
        2 => (level(), level()).prop_map(|(app, rest)| Filter::Env(app, rest)),
        1 => level().prop_map(Filter::EnvInsideSpans),
        1 => level().prop_map(Filter::Closure),
        1 => level().prop_map(Filter::Dynamic),
    ]
}

/// Leaves out what `tracing-subscriber` gets wrong by itself. It panics at a per-layer filter on
/// `fmt().finish()`, ignores a global filter that shares a `Vec` with an output, and may log nothing
/// if an absent layer is joined to an output.
fn host_part(is_on_registry: bool) -> impl Strategy<Value = Part> {
    let filtered = move |it| if is_on_registry { Part::FilteredOutput(it) } else { Part::Output };
    let output = prop_oneof![2 => Just(Part::Output), 5 => filter().prop_map(filtered)].boxed();
    let present =
        prop_oneof![7 => output.clone(), 2 => filter().prop_map(Part::GlobalFilter)].boxed();
    prop_oneof![
        8 => present.clone(),
        1 => Just(Part::Absent),
        1 => prop::collection::vec(output, 1..3).prop_map(Part::List),
        1 => (present.clone(), present.clone()).prop_map(|(a, b)| Part::AndThen(a.into(), b.into())),
        1 => present.prop_map(|it| Part::Reloadable(it.into())),
    ]
}

/// Our layer, in each of the ways that a program may add it.
fn our_part(is_on_registry: bool) -> impl Strategy<Value = Part> {
    let host = || host_part(is_on_registry);
    prop_oneof![
        4 => Just(Part::Ours),
        1 => Just(Part::OursByReload),
        1 => Just(Part::Reloadable(Part::Ours.into())),
        1 => host().prop_map(|it| Part::List(vec![it, Part::Ours])),
        1 => host().prop_map(|it| Part::List(vec![Part::Ours, it])),
        1 => host().prop_map(|it| Part::AndThen(it.into(), Part::Ours.into())),
        1 => host().prop_map(|it| Part::AndThen(Part::Ours.into(), it.into())),
    ]
}

pub fn any_stack() -> impl Strategy<Value = Stack> {
    let any = prop::option::weighted(0.15, level()).prop_flat_map(|formatter| {
        let host = prop::collection::vec(host_part(formatter.is_none()), 0..=3);
        (host, our_part(formatter.is_none()), 0..=3_usize).prop_map(move |(mut parts, ours, at)| {
            parts.insert(at.min(parts.len()), ours);
            Stack { formatter, parts }
        })
    });
    any.prop_filter("the host's maximum level is wrong", |stack| !stack.has_a_wrong_level())
}

impl Stack {
    /// `tracing-subscriber` overlooks a layer when it works out the maximum level, if that layer is
    /// the first of an `and_then` on a `Registry` or hides its filter in a `reload::Layer`. Beside a
    /// second layer of the host, the log then depends on each layer that is added, whichever it is.
    fn has_a_wrong_level(&self) -> bool {
        let mut host = Vec::new();
        self.parts.iter().for_each(|part| part.collect(&mut host));
        let hides_filter = |part: &&Part| matches!(part, Part::Reloadable(inner) if matches!(**inner, Part::FilteredOutput(_)));
        let first = self.parts.iter().find(|part| !matches!(part, Part::Ours));
        let faults = host.iter().copied().filter(hides_filter).count()
            + usize::from(matches!(first, Some(Part::AndThen(..))));
        faults > 1 || (faults == 1 && host.len() > 1)
    }
}

impl Part {
    /// Adds the host's layers in this part to `host`.
    fn collect<'a>(&'a self, host: &mut Vec<&'a Self>) {
        match self {
            Self::List(parts) => parts.iter().for_each(|part| part.collect(host)),
            Self::AndThen(first, second) => {
                first.collect(host);
                second.collect(host);
            }
            Self::Ours => {}
            _ => host.push(self),
        }
    }
}
