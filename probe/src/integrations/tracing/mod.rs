//! A layer for `tracing`: spans become scopes.

mod bystander;
mod fields;

use crate::{Name, live};
use bystander::Bystander;
use fields::KeptFields;
use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::fmt;

use tracing_core::field::Field;
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Dispatch, Event, Interest, Level, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

/// Starts the probe, and gives a layer that shows `tracing`'s spans in profmon.
///
/// Each stretch from entering a span to leaving it is a scope, on the thread where it ran. For an
/// async span that is each poll, so its scope holds no time spent waiting and no other task's work.
/// A span that is entered more than once, as async ones are, also gives one interval of its name,
/// from its first entry until it closes. Warnings and errors become marks.
///
/// A span without a parent is a request. The slowest are kept whole, with their child spans and
/// with those of their fields that are numbers, booleans or routes. Other text could be a secret, and
/// is left out of marks too, except for the message. [`tracing_layer_with_fields`] chooses other
/// fields, and so does `PROFMON_FIELDS`.
///
/// The layer sees the spans that the program's own filters enable, or all spans if there is no
/// filter. It enables nothing itself, so the program logs the same with and without it.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(profmon_probe::tracing_layer()).init();
/// ```
pub fn tracing_layer<S>() -> impl Layer<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let _ = crate::start();
    SpansAsScopes(Bystander::new(), KeptFields::chosen(None))
}

/// As [`tracing_layer`], but requests and marks keep only the fields of these names. `PROFMON_FIELDS`
/// overrides them.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(profmon_probe::tracing_layer_with_fields(&["route"])).init();
/// ```
pub fn tracing_layer_with_fields<S>(names: &[&str]) -> impl Layer<S> + use<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let _ = crate::start();
    SpansAsScopes(Bystander::new(), KeptFields::chosen(Some(names)))
}

struct SpansAsScopes<S>(Bystander<S>, KeptFields);

fn becomes_a_mark(event: &Metadata<'_>) -> bool {
    *event.level() <= Level::WARN
}

/// What the layer stores with each span.
struct Timing {
    name: Name,
    is_root: bool,
    trace: live::Trace,
}

thread_local! {
    /// The spans that this thread is in, innermost last, with their scopes' tokens.
    static ENTERED: RefCell<Vec<(Id, u64)>> = const { RefCell::new(Vec::new()) };
}

/// Looking a name up takes longer than all the rest of a span, so each thread remembers some.
fn name_of(call_site: &'static Metadata<'static>) -> Name {
    const REMEMBERED: usize = 61;
    thread_local! {
    static NAMES: [Cell<Option<(usize, Name)>>; REMEMBERED] = const { [const { Cell::new(None) }; REMEMBERED] };
    }
    let key = std::ptr::from_ref(call_site).addr();
    NAMES.with(|names| {
        let slot = &names[key % REMEMBERED];
        let known = slot.get().filter(|(known, _)| *known == key).map(|(_, name)| name);
        known.unwrap_or_else(|| {
            let module = call_site.module_path().unwrap_or(call_site.target());
            let name = live::name_with_path(
                call_site.name(),
                module,
                call_site.file().zip(call_site.line()),
            );
            slot.set(Some((key, name)));
            name
        })
    })
}

/// Returns `None` while the thread is ending, or if a span is entered from inside the allocator.
fn with_entered<T>(work: impl FnOnce(&mut Vec<(Id, u64)>) -> Option<T>) -> Option<T> {
    ENTERED.try_with(|entered| work(&mut *entered.try_borrow_mut().ok()?)).ok()?
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for SpansAsScopes<S> {
    fn on_layer(&mut self, subscriber: &mut S) {
        self.0.on_layer(subscriber);
    }

    fn on_register_dispatch(&self, stack: &Dispatch) {
        self.0.on_register_dispatch::<Self>(stack);
    }

    fn register_callsite(&self, call_site: &'static Metadata<'static>) -> Interest {
        self.0.interest(call_site, call_site.is_span() || becomes_a_mark(call_site))
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.0.max_level_hint(live::recording())
    }

    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        let own = (id == TypeId::of::<Self>()).then(|| std::ptr::from_ref(self).cast());
        own.or_else(|| self.0.marker(id))
    }
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if live::recording()
            && let Some(span) = context.span(id)
        {
            let is_root =
                attributes.is_root() || attributes.is_contextual() && span.parent().is_none();
            let timing =
                Timing { name: name_of(attributes.metadata()), is_root, trace: live::Trace::new() };
            if is_root {
                attributes.record(&mut self.1.visitor(|name, it| timing.trace.add_field(name, it)));
            }
            span.extensions_mut().replace(timing);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if live::recording()
            && let Some(span) = context.span(id)
            && let Some(timing) = span.extensions().get::<Timing>().filter(|it| it.is_root)
        {
            values.record(&mut self.1.visitor(|name, it| timing.trace.add_field(name, it)));
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        if live::recording()
            && let Some(span) = context.span(id)
            && let Some(timing) = span.extensions().get::<Timing>()
        {
            timing.trace.enter();
            with_entered(|entered| {
                // Growing the list must not count as the span's allocation.
                entered.reserve(16);
                let token = live::begin_scope(timing.name);
                (token != 0).then(|| entered.push((id.clone(), token)))
            });
        }
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        if live::recording() {
            with_entered(|entered| {
                let depth = entered.iter().rposition(|(open, _)| open == id)?;
                // If spans end out of order, the probe ends the inner ones too, and counts that.
                entered.drain(depth..).next().map(|(_, token)| live::end_scope(token))
            });
            if let Some(span) = context.span(id)
                && let Some(timing) = span.extensions().get::<Timing>()
            {
                timing.trace.exit();
            }
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        if live::recording()
            && let Some(span) = context.span(&id)
            && let Some(timing) = span.extensions().get::<Timing>()
        {
            // The registry keeps a parent open until its children have closed.
            let parent = (!timing.is_root).then(|| span.parent()).flatten();
            let extensions = parent.as_ref().map(|parent| parent.extensions());
            let parent = extensions.as_ref().and_then(|it| it.get::<Timing>());
            timing.trace.close(timing.name, parent.map(|it| &it.trace));
        }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if becomes_a_mark(event.metadata()) {
            crate::mark!("{}{}", event.metadata().level(), Fields(event, &self.1));
        }
    }
}

/// An event's message, and then the fields that are kept.
struct Fields<'a>(&'a Event<'a>, &'a KeptFields);

impl fmt::Display for Fields<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut result = Ok(());
        self.0.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "message" {
                result = write!(out, " {value:?}");
            }
        });
        self.0.record(&mut self.1.visitor(|name, value| {
            // The fields that `tracing-log` adds would use up the mark's 120 bytes.
            if name != "message" && !name.starts_with("log.") {
                result = result.and(write!(out, " {name}={value}"));
            }
        }));
        result
    }
}
