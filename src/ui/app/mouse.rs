//! What the mouse does. To learn what lies under it, the page is drawn once more, out of sight.

use super::App;
use super::drag::Drag;
use crate::ui::header_footer;
use crate::ui::keys::{self, Action};
use crate::ui::lists::{Aim, Choices};
use crate::ui::widgets::chart;
use crossterm::event::{KeyCode, MouseButton, MouseEvent, MouseEventKind};
use profmon_units::Time;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use std::ops::ControlFlow;

impl App {
    /// Handles the mouse, and returns `Break` if the user quits. `screen` is the area that was last drawn.
    pub fn point(&mut self, event: MouseEvent, screen: Rect) -> ControlFlow<()> {
        let at = Position::new(event.column, event.row);
        let key = match event.kind {
            _ if self.prompt.is_some() => None,
            MouseEventKind::Down(MouseButton::Left) => self.click(at, screen),
            MouseEventKind::Down(MouseButton::Right) => Some(KeyCode::Esc),
            MouseEventKind::ScrollUp => Some(self.turn_wheel(-1, at, screen)),
            MouseEventKind::ScrollDown => Some(self.turn_wheel(1, at, screen)),
            MouseEventKind::Drag(MouseButton::Left) => {
                self.drag
                    .iter_mut()
                    .for_each(|it| it.to = at.x.clamp(it.plot.x, it.plot.right() - 1));
                None
            }
            MouseEventKind::Up(_) => self.drag.take().map(|drag| self.release(&drag)),
            _ => None,
        };
        key.map_or(ControlFlow::Continue(()), |key| self.press(key.into(), screen))
    }

    /// Finds the table and the stretch of time under the mouse, and lets `choose` change the page's choices.
    fn aim(
        &mut self,
        at: Position,
        screen: Rect,
        choose: fn(&mut Choices, &Aim),
    ) -> (Option<Aim>, Option<Drag>) {
        let status = self.feed.status();
        let (aim, drag) = self.with_scene(&status, screen, |scene| {
            let (page, lists) = (self.page(), self.page().lists(scene));
            page.screen.draw(scene, &lists, &mut Buffer::empty(screen));
            let aim = Aim::at(at, &lists);
            let has_time = page.screen.bindings().iter().any(|it| it.help == keys::CURSOR.help);
            let plot = aim.as_ref().map_or(chart::plot_in(scene.area), |aim| aim.plot);
            let window = scene.sheet.as_ref().map_or(scene.window, |sheet| sheet.window);
            let times = window.columns(plot.width).map(Option::unwrap_or_default).collect();
            let is_in_time =
                has_time && plot.contains(at) && aim.as_ref().is_none_or(|it| it.is_over_time);
            (aim, is_in_time.then_some(Drag { plot, times, from: at.x, to: at.x }))
        });
        if let Some(aim) = &aim {
            choose(&mut self.page_mut().choices, aim);
        }
        (aim, drag)
    }

    /// Returns the key that finishes the click.
    fn click(&mut self, at: Position, screen: Rect) -> Option<KeyCode> {
        self.message = None;
        let [header, _, footer] = header_footer::split(screen);
        if footer.contains(at) {
            let status = self.feed.status();
            let bindings = self.with_scene(&status, screen, |scene| {
                self.hinted(&self.page().lists(scene), &status, scene.model)
            });
            return header_footer::key_at(at.x, &bindings, &self.page().choices.filter, footer);
        }
        if header.contains(at) {
            let place = self.feed.with_model(|model| self.place(model, screen.width));
            let tab = header_footer::tab_at(at.x, &place).map(|view| keys::VIEW.keys[view].0);
            return (at.y > header.y).then_some(if self.stack().len() > 1 {
                Some(KeyCode::Esc)
            } else {
                tab
            })?;
        }
        let aim;
        (aim, self.drag) = self.aim(at, screen, Choices::click);
        if aim.is_none() && self.drag.is_none() {
            self.offer(|_| Some(Action::Point(at)), screen);
        }
        aim.filter(|aim| aim.is_selected && self.drag.is_none()).map(|_| KeyCode::Enter)
    }

    /// A click sets the time cursor, and a drag chooses the time that is shown and summed up.
    fn release(&mut self, drag: &Drag) -> KeyCode {
        let (first, last) =
            (drag.time_at(drag.columns().start), drag.time_at(drag.columns().end - 1));
        if drag.columns().len() > 2 && last.end > Time::ZERO {
            self.change_zoom(|zoom, _| zoom.show_range(&(first.start..last.end)));
            self.settings.whole_run = false;
        } else {
            self.change_zoom(|zoom, now_ns| zoom.put_cursor(last.end, now_ns));
        }
        KeyCode::Null
    }

    fn turn_wheel(&mut self, steps: i32, at: Position, screen: Rect) -> KeyCode {
        let (aim, in_time) = self.aim(at, screen, Choices::focus_on);
        // Over the timeline's own bars the wheel always zooms. Other tables scroll if they can.
        let scrolls =
            |aim: Aim| in_time.is_none() || aim.scrolls && !self.page().screen.is_timeline();
        if aim.is_some_and(scrolls) {
            self.offer(|_| Some(Action::Scroll(steps)), screen);
            return KeyCode::Null;
        }
        if let Some(drag) = in_time.filter(|_| steps < 0) {
            self.change_zoom(|zoom, now_ns| zoom.put_cursor(drag.time_at(at.x).end, now_ns));
        }
        KeyCode::Char(if steps < 0 { '+' } else { '-' })
    }
}
