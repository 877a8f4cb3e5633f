//! A drag of the mouse across a chart.

use profmon_units::Time;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Modifier;
use std::ops::Range;

/// A press that has not been released, in something that is drawn over time.
#[derive(Clone)]
pub struct Drag {
    pub plot: Rect,
    /// The time of each column at the press. A live chart scrolls on during the drag.
    pub times: Vec<Range<Time>>,
    pub from: u16,
    pub to: u16,
}

impl Drag {
    pub fn columns(&self) -> Range<u16> {
        self.from.min(self.to)..self.from.max(self.to) + 1
    }

    pub fn time_at(&self, x: u16) -> Range<Time> {
        self.times[usize::from(x - self.plot.x)].clone()
    }

    pub fn draw(&self, buffer: &mut Buffer) {
        let columns = self.columns();
        buffer.set_style(
            Rect { x: columns.start, width: columns.len() as u16, ..self.plot },
            Modifier::REVERSED,
        );
    }
}
