//! Values that end a measurement when they are dropped.

use crate::{Name, live};
use std::marker::PhantomData;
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
}

impl Interval {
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
        live::end_interval(self.name, self.start, self.elements);
    }
}

/// Starts an interval.
#[inline]
pub fn interval(name: Name) -> Interval {
    Interval { name, start: live::begin_interval(), elements: 0 }
}
