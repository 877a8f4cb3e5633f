//! Which stretch of time the charts show, and the cursor in it.

use crate::units::{MILLISECOND, SECOND};
use std::ops::Range;

const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// Every span that zooming reaches.
fn spans() -> impl DoubleEndedIterator<Item = u64> {
    let times = |unit: u64, counts: &'static [u64]| counts.iter().map(move |count| count * unit);
    times(MILLISECOND, &[1, 2, 4, 10, 20, 40, 100, 200, 400])
        .chain(times(SECOND, &[1, 2, 4, 10, 20, 40]))
        .chain(times(MINUTE, &[1, 2, 4, 10, 20]))
        .chain(times(HOUR, &[1, 2, 4, 12]))
        .chain(times(DAY, &[1, 2, 4, 8, 32, 128, 512]))
}

fn shortest_span_holding(ns: u64) -> u64 {
    spans().find(|&span| span >= ns).unwrap_or(512 * DAY)
}

/// What the user has chosen. Without a choice it shows the latest minute.
#[derive(Clone, Copy, Debug, Default)]
pub struct Zoom {
    span_ns: Option<u64>,
    /// The cursor, and the end of the window, which stands still while there is a cursor.
    held: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub span_ns: u64,
    pub end_ns: u64,
    pub cursor_ns: Option<u64>,
}

impl Zoom {
    pub fn showing(length_ns: u64) -> Self {
        Self { span_ns: Some(length_ns.max(MILLISECOND)), held: None }
    }

    pub fn window(self, now_ns: u64) -> Window {
        let fitting = || shortest_span_holding(now_ns.clamp(4 * SECOND, MINUTE));
        Window {
            span_ns: self.span_ns.unwrap_or_else(fitting),
            end_ns: self.held.map_or(now_ns, |(_, end_ns)| end_ns.min(now_ns)),
            cursor_ns: self.held.map(|(cursor_ns, _)| cursor_ns.min(now_ns)),
        }
    }

    pub fn closer(&mut self, now_ns: u64) {
        let span_ns = self.window(now_ns).span_ns;
        self.set_span(spans().rfind(|&span| span < span_ns).unwrap_or(span_ns), now_ns);
    }

    pub fn wider(&mut self, now_ns: u64) {
        let span_ns = self.window(now_ns).span_ns;
        if span_ns < now_ns {
            self.set_span(shortest_span_holding(span_ns + 1), now_ns);
        }
    }

    fn set_span(&mut self, span_ns: u64, now_ns: u64) {
        self.span_ns = Some(span_ns);
        if let Some((cursor_ns, _)) = self.held {
            self.centre_on(cursor_ns, now_ns);
        }
    }

    pub fn centre_on(&mut self, cursor_ns: u64, now_ns: u64) {
        let span_ns = self.window(now_ns).span_ns;
        let end_ns = cursor_ns.saturating_add(span_ns / 2).max(span_ns).min(now_ns);
        *self = Self { span_ns: Some(span_ns), held: Some((cursor_ns.min(now_ns), end_ns)) };
    }

    /// By `steps` of a chart of `columns`. At an edge the window goes along.
    pub fn move_cursor(&mut self, steps: i32, columns: u16, now_ns: u64) {
        let window = self.window(now_ns);
        let step_ns = window.step_ns(columns);
        let from_ns = window.cursor_ns.unwrap_or(now_ns);
        let cursor_ns = from_ns
            .saturating_add_signed((step_ns as i64).saturating_mul(steps.into()))
            .min(now_ns);
        let latest_end_ns =
            cursor_ns.saturating_add(step_ns.saturating_mul((columns.max(1) - 1).into()));
        let held = Some((cursor_ns, window.end_ns.clamp(cursor_ns, latest_end_ns)));
        *self = Self { span_ns: Some(window.span_ns), held };
    }

    pub fn has_cursor(self) -> bool {
        self.held.is_some()
    }

    pub fn drop_cursor(&mut self) {
        self.held = None;
    }
}

impl Window {
    pub fn range(&self) -> Range<u64> {
        self.end_ns.saturating_sub(self.span_ns)..self.end_ns.saturating_add(1)
    }

    fn step_ns(&self, columns: u16) -> u64 {
        self.span_ns.div_ceil(columns.max(1).into())
    }

    /// The time of each column, or None before the process's start. Columns lie on a fixed grid,
    /// so that a chart scrolls without changing shape.
    pub fn columns(&self, count: u16) -> impl Iterator<Item = Option<Range<u64>>> + use<> {
        let step_ns = self.step_ns(count);
        let last = self.end_ns.saturating_sub(1) / step_ns;
        (0..u64::from(count)).rev().map(move |back| {
            let start_ns = last.checked_sub(back)? * step_ns;
            Some(start_ns..start_ns.saturating_add(step_ns))
        })
    }

    /// Which of `count` columns holds this moment.
    pub fn column_of(&self, at_ns: u64, count: u16) -> Option<u16> {
        let step_ns = self.step_ns(count);
        let index = |ns: u64| ns.saturating_sub(1) / step_ns;
        let back = u16::try_from(index(self.end_ns).checked_sub(index(at_ns))?).ok()?;
        count.checked_sub(back)?.checked_sub(1)
    }

    pub fn cursor_column(&self, count: u16) -> Option<u16> {
        self.column_of(self.cursor_ns?, count)
    }

    /// The time of the cursor's column.
    pub fn under_cursor(&self, count: u16) -> Option<Range<u64>> {
        self.columns(count).nth(self.cursor_column(count)?.into())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cursor_moves_column_by_column_and_takes_the_window_along() {
        let (mut zoom, now_ns) = (Zoom::default(), HOUR + 123);
        let mut visited = Vec::new();
        for _ in 0..100 {
            zoom.move_cursor(-1, 70, now_ns);
            visited.push(zoom.window(now_ns).under_cursor(70).unwrap());
        }
        assert!(visited.windows(2).all(|pair| pair[1].end == pair[0].start));
        assert_eq!(zoom.window(now_ns).cursor_column(70), Some(0));
    }

    #[test]
    fn zooming_keeps_the_cursor_in_sight() {
        let mut zoom = Zoom::default();
        zoom.centre_on(10 * MINUTE, HOUR);
        for _ in 0..40 {
            zoom.closer(HOUR);
            assert!(zoom.window(HOUR).cursor_column(70).is_some_and(|it| it.abs_diff(35) <= 1));
        }
        (0..40).for_each(|_| zoom.wider(HOUR));
        assert_eq!(zoom.window(HOUR).range(), 0..HOUR + 1);
    }
}
