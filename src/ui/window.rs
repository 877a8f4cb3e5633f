//! Which stretch of time the charts show, and the cursor in it.

use profmon_units::{MILLISECOND, Nanos, SECOND, Time};
use std::ops::Range;

const MINUTE: Nanos = SECOND.times(60);
const HOUR: Nanos = MINUTE.times(60);
const DAY: Nanos = HOUR.times(24);

/// The lengths that the window can have, one for each zoom level.
fn lengths() -> impl DoubleEndedIterator<Item = Nanos> {
    let times = |unit: Nanos, counts: &'static [u64]| counts.iter().map(move |&count| count * unit);
    times(MILLISECOND / 1000, &[1, 2, 4, 10, 20, 40, 100, 200, 400])
        .chain(times(MILLISECOND, &[1, 2, 4, 10, 20, 40, 100, 200, 400]))
        .chain(times(SECOND, &[1, 2, 4, 10, 20, 40]))
        .chain(times(MINUTE, &[1, 2, 4, 10, 20]))
        .chain(times(HOUR, &[1, 2, 4, 12]))
        .chain(times(DAY, &[1, 2, 4, 8, 32, 128, 512]))
}

fn shortest_length_holding(ns: Nanos) -> Nanos {
    lengths().find(|&length| length >= ns).unwrap_or(512 * DAY)
}

/// The zoom and the cursor that the user has chosen. By default the window is the latest minute.
#[derive(Clone, Copy, Debug, Default)]
pub struct Zoom {
    length_ns: Option<Nanos>,
    /// The cursor's time, if there is one, and the end of the window, which then does not scroll.
    held: Option<(Option<Time>, Time)>,
    /// The length to go back to when a range that the mouse chose is given up.
    length_before_range: Option<Nanos>,
    /// Nothing is known of the time before this.
    known_since: Time,
}

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub length_ns: Nanos,
    pub end_ns: Time,
    pub cursor_ns: Option<Time>,
    pub is_held: bool,
}

impl Zoom {
    pub fn since(known_since: Time) -> Self {
        Self { known_since, ..Self::default() }
    }

    pub fn showing(length_ns: Nanos) -> Self {
        Self { length_ns: Some(length_ns.max(MILLISECOND)), ..Self::default() }
    }

    /// The nearest zoom level that shows at least this much.
    pub fn holding(length_ns: Nanos) -> Self {
        Self { length_ns: Some(shortest_length_holding(length_ns)), ..Self::default() }
    }

    pub fn window(self, now_ns: Time) -> Window {
        // A short history fills most of the width.
        let steps = [2, 3, 4, 6, 8, 10, 15, 20, 30, 40].map(|seconds| SECOND * seconds);
        let fitting =
            || steps.into_iter().find(|it| *it >= now_ns - self.known_since).unwrap_or(MINUTE);
        Window {
            length_ns: self.length_ns.unwrap_or_else(fitting),
            end_ns: self.held.map_or(now_ns, |(_, end_ns)| end_ns.min(now_ns)),
            cursor_ns: self.held.and_then(|(cursor_ns, _)| Some(cursor_ns?.min(now_ns))),
            is_held: self.held.is_some(),
        }
    }

    pub fn closer(&mut self, now_ns: Time) {
        let length_ns = self.window(now_ns).length_ns;
        self.set_length(lengths().rfind(|&length| length < length_ns).unwrap_or(length_ns), now_ns);
    }

    pub fn wider(&mut self, now_ns: Time) {
        let length_ns = self.window(now_ns).length_ns;
        if length_ns < now_ns.age() {
            self.set_length(shortest_length_holding(length_ns + Nanos(1)), now_ns);
        }
    }

    fn set_length(&mut self, length_ns: Nanos, now_ns: Time) {
        let before = self.window(now_ns);
        self.length_ns = Some(length_ns);
        if before.is_held {
            self.centre_on(
                before.cursor_ns.unwrap_or(before.end_ns - before.length_ns / 2),
                now_ns,
            );
        }
    }

    pub fn centre_on(&mut self, cursor_ns: Time, now_ns: Time) {
        let length_ns = self.window(now_ns).length_ns;
        let end_ns = (cursor_ns + length_ns / 2).max(Time::ZERO + length_ns).min(now_ns);
        *self = Self {
            length_ns: Some(length_ns),
            held: Some((Some(cursor_ns.min(now_ns)), end_ns)),
            ..*self
        };
    }

    /// The window stays where it is.
    pub fn put_cursor(&mut self, cursor_ns: Time, now_ns: Time) {
        let window = self.window(now_ns);
        *self = Self {
            length_ns: Some(window.length_ns),
            held: Some((Some(cursor_ns), window.end_ns)),
            ..*self
        };
    }

    pub fn show_range(&mut self, range: &Range<Time>) {
        *self = Self {
            length_ns: Some((range.end - range.start).max(MILLISECOND / 1000)),
            held: Some((None, range.end)),
            length_before_range: self.length_before_range.or(self.length_ns).or(Some(MINUTE)),
            ..*self
        };
    }

    pub fn is_of_a_range(self) -> bool {
        self.length_before_range.is_some()
    }

    /// Moves the cursor by `steps` columns of a chart that has `columns`. At an edge the window
    /// scrolls.
    pub fn move_cursor(&mut self, steps: i32, columns: u16, now_ns: Time) {
        let window = self.window(now_ns);
        let step_ns = window.step_ns(columns);
        let from_ns = window.cursor_ns.unwrap_or(window.end_ns);
        let way_ns = step_ns * steps.unsigned_abs().into();
        let cursor_ns = if steps < 0 { from_ns - way_ns } else { from_ns + way_ns }.min(now_ns);
        let latest_end_ns = cursor_ns + step_ns * (columns.max(1) - 1).into();
        let held = Some((Some(cursor_ns), window.end_ns.clamp(cursor_ns, latest_end_ns)));
        *self = Self { length_ns: Some(window.length_ns), held, ..*self };
    }

    pub fn is_held(self) -> bool {
        self.held.is_some()
    }

    /// Gives up the cursor or the range, so that the window follows the present again.
    pub fn release(&mut self) {
        (self.length_ns, self.held) = (self.length_before_range.take().or(self.length_ns), None);
    }
}

/// Divides time into steps of `step_ns`, and returns the step of `at_ns`. A step includes its end.
fn grid_index(at_ns: Time, step_ns: Nanos) -> u64 {
    (at_ns - Nanos(1)).0 / step_ns.0
}

impl Window {
    pub fn range(&self) -> Range<Time> {
        (self.end_ns - self.length_ns)..self.end_ns + Nanos(1)
    }

    fn step_ns(&self, columns: u16) -> Nanos {
        Nanos(self.length_ns.0.div_ceil(columns.max(1).into()))
    }

    /// The time of each column, or None before the process's start. Columns lie on a fixed grid,
    /// so that a chart scrolls without changing shape.
    pub fn columns(&self, count: u16) -> impl Iterator<Item = Option<Range<Time>>> + use<> {
        let step_ns = self.step_ns(count);
        let last = grid_index(self.end_ns, step_ns);
        (0..u64::from(count)).rev().map(move |back| {
            let start_ns = Time::ZERO + last.checked_sub(back)? * step_ns;
            Some(start_ns..start_ns + step_ns)
        })
    }

    /// Which of `count` columns holds this moment.
    pub fn column_of(&self, at_ns: Time, count: u16) -> Option<u16> {
        let step_ns = self.step_ns(count);
        let index = |ns| grid_index(ns, step_ns);
        let back = u16::try_from(index(self.end_ns).checked_sub(index(at_ns))?).ok()?;
        count.checked_sub(back)?.checked_sub(1)
    }

    pub fn cursor_column(&self, count: u16) -> Option<u16> {
        self.column_of(self.cursor_ns?, count)
    }

    /// Returns the range of time that the cursor's column covers.
    pub fn under_cursor(&self, count: u16) -> Option<Range<Time>> {
        self.columns(count).nth(self.cursor_column(count)?.into())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cursor_moves_column_by_column_and_takes_the_window_along() {
        let (mut zoom, now_ns) = (Zoom::default(), Time(123) + HOUR);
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
        let (mut zoom, now_ns) = (Zoom::default(), Time::ZERO + HOUR);
        zoom.centre_on(Time::ZERO + 10 * MINUTE, now_ns);
        for _ in 0..40 {
            zoom.closer(now_ns);
            assert!(zoom.window(now_ns).cursor_column(70).is_some_and(|it| it.abs_diff(35) <= 1));
        }
        (0..50).for_each(|_| zoom.wider(now_ns));
        assert_eq!(zoom.window(now_ns).range(), Time::ZERO..now_ns + Nanos(1));
    }
}
