//! The two header lines above every screen, and the footer line below it.
//!
//! ```text
//!  profmon  rover 4711  ● live  up 2h14m  cpu 63.0 %  rss 212 MiB  monitor 0.8 %  ● rec 1.20 MiB
//!  1 Overview  2 Heap  3 Ticks  4 Durations  5 Counters          last 1m  stats: run
//!  …
//!  ↑↓ select  enter open  w slowest tick                             ? help  q quit
//! ```

use super::feed::Status;
use super::figures::{self, Facts};
use super::keys::{self, Binding};
use super::prompt::Prompt;
use super::scene::Scene;
use super::theme;
use super::widgets::axis::round;
use super::widgets::panel::{columns, row, write};
use crate::report::sentences;
use crossterm::event::KeyCode;
use profmon_model::Model;
use profmon_units::{Bytes, Percent};
use profmon_update::Track;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

const ROOM_FOR_TABS: u16 = 105;

/// Splits the screen into the header, the body and the footer.
pub fn split(area: Rect) -> [Rect; 3] {
    let header = Rect { height: area.height.saturating_sub(1).min(2), ..area };
    let body = Rect { y: header.bottom(), height: area.height.saturating_sub(3), ..area };
    [header, body, row(area, area.height.saturating_sub(1).into())]
}

/// Draws `right` at the right end of the row, and returns the space to the left of it.
fn right_of(right: &Line, area: Rect, buffer: &mut Buffer) -> Rect {
    let left = area.width.saturating_sub(right.width() as u16);
    write(right, columns(area, left, area.width), buffer);
    Rect { width: left, ..area }
}

pub fn brand() -> Span<'static> {
    Span::styled(" profmon ", theme::KEY)
}

pub fn draw_target(model: &Model, status: &Status, area: Rect, buffer: &mut Buffer) {
    let file = status.file.iter().flat_map(|file| [file.clone(), " ".into()]);
    let area = right_of(&file.collect(), area, buffer);
    let process = &model.process;
    let state = if let Some(stop) = model.stop() {
        Span::styled(format!("■ stopped {}", sentences::since(stop, model)), theme::LATE)
    } else if model.is_running() {
        status.state.clone()
    } else {
        Span::styled(format!("■ {}", process.state_in_words()), theme::of_state(process.state))
    };
    let name = Span::styled(format!(" {:.24}", process.name), theme::STRONG);
    let mut line =
        Line::from(vec![brand(), name, format!(" {}  ", process.pid).into(), state, " ".into()]);
    let load = model.tracks.recent(Track::Cpu, model.now_ns).filter(|_| model.is_running());
    let cost = model.cost.as_ref().filter(|_| model.is_running());
    let share = |permille: u32| Percent(f64::from(permille) / 1000.0);
    let shed =
        cost.map(|it| it.shed.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "));
    let facts = Facts::default()
        .with(if model.is_running() { "up" } else { "after" }, model.now_ns.age())
        .maybe("cpu", load.map(figures::load))
        .maybe("rss", model.system.resident_bytes.map(Bytes))
        .maybe("monitor", cost.map(|it| share(it.monitor_permille)))
        .maybe("in target", cost.and_then(|it| it.in_target_permille).map(share))
        .maybe("sheds", shed.filter(|it| !it.is_empty()));
    line.spans.extend(facts.line(area.width.saturating_sub(line.width() as u16)).spans);
    write(&line, area, buffer);
}

/// On a narrow screen the tabs move closer, which leaves room for the facts at their right.
pub fn tabs(titles: impl Iterator<Item = String>, chosen: usize, width: u16) -> Line<'static> {
    let tab = |(index, title): (usize, String)| {
        let [key, name] =
            if index == chosen { [theme::SELECTED; 2] } else { [theme::KEY, theme::PLAIN] };
        let is_roomy = index == chosen || width >= ROOM_FOR_TABS;
        let title = format!(" {title}{}", if is_roomy { " " } else { "" });
        [Span::styled(format!(" {}", index + 1), key), Span::styled(title, name)]
    };
    titles.enumerate().flat_map(tab).collect()
}

const ROOM_FOR_FACTS: u16 = 20;

pub fn path(titles: impl Iterator<Item = String>) -> Line<'static> {
    Line::styled(format!(" {}", titles.collect::<Vec<_>>().join(" › ")), theme::STRONG)
}

/// Draws the second header line. `place` is the views' tabs, or the path to the open page.
pub fn draw_place(place: &Line, scene: Option<&Scene>, area: Rect, buffer: &mut Buffer) {
    write(place, area, buffer);
    let Some(scene) = scene else { return };
    let (span, room) =
        (round(scene.window.length_ns), area.width.saturating_sub(place.width() as u16));
    let time = match scene.window.cursor_ns {
        Some(cursor_ns) => {
            Facts::default().with("▲", scene.time_of_day(cursor_ns)).with("in", span)
        }
        None if scene.ends_now => Facts::default().with("last", span),
        None if scene.window.is_held => Facts::default()
            .with("from", scene.time_of_day(scene.window.range().start))
            .with("for", span),
        None => Facts::default().with("", span),
    };
    // With room for one word, it says so if the statistics are not of the whole run.
    let is_tight = room < ROOM_FOR_FACTS && !scene.whole_run;
    let time = if is_tight { Facts::default().with("", "window") } else { time };
    let facts = time.with("stats:", if scene.whole_run { "run" } else { "window" });
    right_of(&facts.line(room), area, buffer);
}

fn hint(binding: &Binding) -> Line<'static> {
    Line::from_iter([
        Span::styled(format!(" {}", binding.label), theme::KEY),
        format!(" {} ", binding.hint).into(),
    ])
}

/// Each hint that fits, with its first column. The key for help is always among them.
fn hints<'a>(bindings: &[&'a Binding], from: u16, width: u16) -> Vec<(u16, &'a Binding)> {
    let is_last =
        |binding: &&Binding| [keys::HELP.label, keys::QUIT.label].contains(&binding.label);
    let (last, rest): (Vec<&Binding>, Vec<&Binding>) = bindings.iter().copied().partition(is_last);
    let (mut placed, mut left, mut right) = (Vec::new(), from, width);
    for binding in last.into_iter().rev() {
        right = right.saturating_sub(hint(binding).width() as u16);
        placed.push((right, binding));
    }
    for binding in rest.into_iter().filter(|binding| !binding.hint.is_empty()) {
        let end = left.saturating_add(hint(binding).width() as u16);
        if end <= right {
            placed.push((std::mem::replace(&mut left, end), binding));
        }
    }
    placed
}

fn filter_note(filter: &str) -> Line<'static> {
    let note = if filter.is_empty() { String::new() } else { format!(" filter: {filter} ") };
    Line::styled(note, theme::SELECTED)
}

pub fn draw_keys(bindings: &[&Binding], filter: &str, area: Rect, buffer: &mut Buffer) {
    write(&filter_note(filter), area, buffer);
    for (x, binding) in hints(bindings, filter_note(filter).width() as u16, area.width) {
        write(&hint(binding), columns(area, x, area.width), buffer);
    }
}

/// The first key of the hint that `draw_keys` has put at this column.
pub fn key_at(x: u16, bindings: &[&Binding], filter: &str, area: Rect) -> Option<KeyCode> {
    let mut placed = hints(bindings, filter_note(filter).width() as u16, area.width).into_iter();
    let (_, binding) =
        placed.find(|(from, it)| (*from..from + hint(it).width() as u16).contains(&x))?;
    Some(binding.keys.first()?.0)
}

/// The view whose tab is at this column of the line from `tabs`.
pub fn tab_at(x: u16, tabs: &Line) -> Option<usize> {
    let mut end = 0;
    tabs.spans.chunks(2).position(|tab| {
        end += tab.iter().map(Span::width).sum::<usize>();
        usize::from(x) < end
    })
}

pub fn draw_prompt(prompt: &Prompt, area: Rect, buffer: &mut Buffer) {
    let label = Span::styled(format!(" {} ", prompt.label()), theme::KEY);
    write(
        &Line::from(vec![label, prompt.text.as_str().into(), Span::styled(" ", theme::SELECTED)]),
        area,
        buffer,
    );
}

/// Draws a message over the bottom of the screen, on as many rows as it needs.
pub fn draw_message(message: &str, area: Rect, buffer: &mut Buffer) {
    let text = profmon_update::label::Label::from(message).to_string();
    let lines = textwrap::wrap(&text, usize::from(area.width.saturating_sub(2)));
    let first = usize::from(area.height).saturating_sub(lines.len());
    for (index, line) in lines.iter().enumerate() {
        let area = row(area, first + index);
        let padding = usize::from(area.width).saturating_sub(Line::from(&**line).width() + 1);
        write(&Line::styled(format!(" {line}{:padding$}", ""), theme::SELECTED), area, buffer);
    }
}
