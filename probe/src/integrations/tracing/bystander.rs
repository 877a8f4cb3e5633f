//! Keeps a layer out of the host's filtering, so that the host logs the same with and without it.
//!
//! A layer must not enable anything that the host has disabled. An extra span becomes
//! `Span::current()`, and takes the fields and the children that were meant for the host's span. A
//! higher maximum level lets `log_enabled!` reach the host's per-layer filters, which then discard
//! the next events (<https://github.com/tokio-rs/tracing/issues/2519>).
//!
//! `tracing-subscriber` has no setting for a layer without an opinion. It does leave two kinds of
//! layer out of its decisions, though: it ignores the interest of a layer with a per-layer filter,
//! and the maximum level of a layer that is `None`. A [`Bystander`] passes for both.

use std::any::TypeId;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use tracing_core::dispatcher::{self, Dispatch, WeakDispatch};
use tracing_core::field::FieldSet;
use tracing_core::{Callsite, Interest, Kind, Level, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Filter, Layer, Layered};
use tracing_subscriber::registry::{LookupSpan, Registry};

/// Answers the questions about filtering for a layer that only watches.
pub struct Bystander<S> {
    /// Never filters a span or an event. It lends the layer the marker of a per-layer filter.
    filtered: Filtered<Nothing, Nothing, S>,
    /// Lends the layer the marker of an absent layer.
    absent: Option<Nothing>,
    /// How often the marker of a per-layer filter was asked for, which happens while the stack is
    /// built and reveals the layer's place. Relaxed: building needs exclusive access.
    times_seen: AtomicU64,
    /// Relaxed: the thread that sets it is the one that asks for a marker next.
    gave_level: AtomicBool,
    /// Whether the layer is joined to another with `and_then`, directly on a `Registry`. There
    /// `tracing-subscriber` takes the second layer's maximum level for both.
    is_joined: bool,
    installed: OnceLock<Installed>,
}

struct Installed {
    /// The whole stack of layers.
    stack: WeakDispatch,
    /// Whether the stack is only a `Registry` and this layer.
    is_alone: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Bystander<S> {
    pub fn new() -> Self {
        Self {
            filtered: Filtered::new(Nothing, Nothing),
            absent: None,
            times_seen: AtomicU64::new(0),
            gave_level: AtomicBool::new(false),
            is_joined: false,
            installed: OnceLock::new(),
        }
    }

    pub fn on_layer(&mut self, subscriber: &mut S) {
        // Other subscribers may panic when a per-layer filter is registered.
        if TypeId::of::<S>() == TypeId::of::<Registry>() {
            self.filtered.on_layer(subscriber);
            // `and_then` looks for the marker before this call, and `with` looks after it.
            self.is_joined = *self.times_seen.get_mut() > 0;
        }
    }

    /// `Own` is the type of the layer.
    pub fn on_register_dispatch<Own: 'static>(&self, stack: &Dispatch) {
        // Each further `with` looks for the marker once more.
        let is_alone = self.times_seen.load(Relaxed) == 1 && stack.is::<Layered<Own, Registry>>();
        let _ = self.installed.set(Installed { stack: stack.downgrade(), is_alone });
    }

    /// `is_wanted` says whether the layer has a use for the call site.
    pub fn interest(&self, call_site: &'static Metadata<'static>, is_wanted: bool) -> Interest {
        if call_site.callsite() == ANY_TRACE.callsite() {
            return Interest::always();
        }
        // This votes "never", which disables the call site if no other layer wants it. Otherwise it
        // makes the host's filters run at each use, which repairs what `log_enabled!` did to them.
        if self.is_joined || (!is_wanted && self.installed.get().is_some_and(|it| it.is_alone)) {
            self.filtered.register_callsite(call_site);
        }
        // This counts only inside a `Vec` or a `reload::Layer`. There, "always" would override a
        // filter of the host, and "never" would disable the call site for the host too.
        Interest::sometimes()
    }

    /// `OFF` leaves the maximum level to the other layers. If none of them filters, as when this
    /// layer stands alone, `OFF` would leave it with nothing to see, and `TRACE` does no harm.
    pub fn max_level_hint(&self, is_recording: bool) -> Option<LevelFilter> {
        self.gave_level.store(true, Relaxed);
        let is_unfiltered = |stack: &Dispatch| stack.register_callsite(&ANY_TRACE).is_always();
        let nobody_filters = || match self.installed.get().and_then(|it| it.stack.upgrade()) {
            Some(stack) => is_unfiltered(&stack),
            // A `reload` handle does not tell a new layer about its stack.
            None => dispatcher::get_default(is_unfiltered),
        };
        let level =
            if is_recording && nobody_filters() { LevelFilter::TRACE } else { LevelFilter::OFF };
        // A joined layer's level counts for the host too, so `OFF` would silence the host.
        (!self.is_joined).then_some(level)
    }

    /// Gives `tracing-subscriber` the markers that it asks for. Their types are private to it.
    #[allow(unsafe_code)]
    pub fn marker(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: `downcast_raw` asks nothing of its caller. It is unsafe because its result must
        // point to a value of the type `id`, and both results come from `tracing-subscriber`.
        let (filtered, absent) =
            unsafe { (self.filtered.downcast_raw(id), Layer::<S>::downcast_raw(&self.absent, id)) };
        if filtered.is_some() {
            self.times_seen.fetch_add(1, Relaxed);
        }
        // A `reload::Layer` hides the first marker, and only then is the second one needed. It would
        // make a whole `Vec` count as absent, so it is given only if our level was used.
        let needs_absent = self.times_seen.load(Relaxed) == 0 && self.gave_level.load(Relaxed);
        filtered.or(absent.filter(|_| needs_absent))
    }
}

/// A layer that does nothing, and a filter that wants nothing.
struct Nothing;

impl<S: Subscriber> Layer<S> for Nothing {}

impl<S> Filter<S> for Nothing {
    fn enabled(&self, _: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        false
    }

    fn callsite_enabled(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::never()
    }
}

/// A call site that any filter rejects. It serves for a question, and nothing is logged from it.
static ANY_TRACE: Metadata<'static> = {
    let fields = FieldSet::new(&[], tracing_core::identify_callsite!(&ANY_CALL_SITE));
    Metadata::new("any", module_path!(), Level::TRACE, None, None, None, fields, Kind::HINT)
};

/// Call sites are told apart by their address, so this one must not be empty.
struct AnyCallSite(#[expect(dead_code)] u8);

static ANY_CALL_SITE: AnyCallSite = AnyCallSite(0);

impl Callsite for AnyCallSite {
    fn set_interest(&self, _: Interest) {}

    fn metadata(&self) -> &Metadata<'_> {
        &ANY_TRACE
    }
}
