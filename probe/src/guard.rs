//! Values that end a measurement when they are dropped.

use crate::{Name, live};
use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// An open scope. It is not `Send`: the stack of scopes belongs to its thread.
#[derive(Debug)]
pub struct Scope(u64, PhantomData<*const ()>);

impl Scope {
    /// Opens a scope on this thread.
    #[inline]
    pub fn begin(name: Name) -> Self {
        Self(live::begin_scope(name), PhantomData)
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        live::end_scope(self.0);
    }
}

/// The optional arguments of `tick!`, in nanoseconds. Zero means that the argument was not given.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct TickOptions {
    budget: u64,
    period: u64,
}

impl TickOptions {
    /// How long the tick may take.
    #[inline]
    pub fn budget(self, budget: Duration) -> Self {
        Self { budget: nanos(budget), ..self }
    }

    /// How often the tick should start.
    #[inline]
    pub fn period(self, period: Duration) -> Self {
        Self { period: nanos(period), ..self }
    }

    /// Opens a tick on this thread.
    #[inline]
    pub fn begin(self, name: Name) -> Tick {
        Tick(live::begin_tick(name, self.budget, self.period), PhantomData)
    }
}

#[inline]
fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

/// An open tick. Like a scope, it stays on its thread.
#[derive(Debug)]
pub struct Tick(u64, PhantomData<*const ()>);

impl Drop for Tick {
    #[inline]
    fn drop(&mut self) {
        live::end_tick(self.0);
    }
}

/// A running measurement, made by [`interval!`](crate::interval). Dropping it is `end(0)`.
#[derive(Debug)]
#[must_use = "an interval ends when it is dropped"]
pub struct Interval {
    name: Name,
    start: u64,
    elements: u64,
    /// A `live::Place`. It stays 0 unless the interval has a label, a child or a parent.
    place: AtomicU64,
}

impl Interval {
    /// Starts an interval inside this one. If this one is slow, it is kept with its children, and
    /// shows as a waterfall. A child that ends after its parent is not in that.
    ///
    /// ```
    /// let request = profmon_probe::interval!("request");
    /// let query = profmon_probe::interval!("db.query", parent = request);
    /// # drop(query);
    /// ```
    #[inline]
    pub fn child(&self, name: impl Into<Name>) -> Self {
        let mut child = interval(name.into());
        *child.place.get_mut() = live::begin_child(self.place()).0;
        child
    }

    /// Gives the interval a short text, such as a route or an id, which is kept if the interval is
    /// slow. It formats without allocating, and is cut at 64 bytes. A child's label is ignored.
    ///
    /// ```
    /// let (request, id) = (profmon_probe::interval!("request"), 7);
    /// request.label(format_args!("GET /orders/{id}"));
    /// ```
    #[inline]
    pub fn label(&self, text: impl Display) {
        live::label_request(self.place(), format_args!("{text}"));
    }

    /// Relaxed is enough, since the place is only an index, and its content has a lock of its own.
    fn place(&self) -> live::Place {
        if self.start != 0 && self.place.load(Relaxed) == 0 {
            let fresh = live::take_place();
            if self.place.compare_exchange(0, fresh.0, Relaxed, Relaxed).is_err() {
                live::end_request(self.name, 0, fresh, 0);
            }
        }
        live::Place(self.place.load(Relaxed))
    }
    /// Ends the interval, on any thread. With `elements` above zero it also counts in cycles per
    /// 1000 elements.
    #[inline]
    pub fn end(mut self, elements: u64) {
        self.elements = elements;
    }
}

impl Drop for Interval {
    #[inline]
    fn drop(&mut self) {
        match *self.place.get_mut() {
            0 => live::end_interval(self.name, self.start, self.elements),
            place => live::end_request(self.name, self.start, live::Place(place), self.elements),
        }
    }
}

/// Starts an interval.
#[inline]
pub fn interval(name: Name) -> Interval {
    Interval { name, start: live::begin_interval(), elements: 0, place: AtomicU64::new(0) }
}
