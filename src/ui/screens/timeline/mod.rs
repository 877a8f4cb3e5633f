//! Every thread of every process on one time axis.
//!
//! ```text
//! ╭ Timeline ───────── 14:02:11.400 ──── .450 ──── .500 ───── running ╮
//! │ rover 4711         ━━━━━━━━━━━━━━◆━━━━━━━━━━━━━━━━━━━━✕           │
//! │   main             ▏▏▏▏▏▏▏▏control #80412   ▏▏▏▏▏▏▏▏▏▏      12.0 % │
//! │                            ▏plan                                  │
//! │                            ██░░░░░░░░░░░░░▒█                      │
//! ```

mod paint;
mod rows;

use super::answer::Answer;
use super::screen::Screen;
use crate::report::sentences::{Remark, in_words};
use crate::ui::figures::Facts;
use crate::ui::keys::{self, Binding};
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::sheet::Sheet;
use crate::ui::tables::threads;
use crate::ui::theme;
use crate::ui::widgets::axis::{Axis, round};
use crate::ui::widgets::panel::{row, write};
use crate::ui::widgets::table::{Rows, Table};
use crate::ui::widgets::{findings, list::List};
use profmon_model::{Cause, Model, Severity, Usual};
use profmon_units::{Cycles, Percent, counted};
use profmon_update::Clock;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use rows::{Part, Row};

/// About what the names and the figures take of the screen's width.
const BESIDE_THE_PICTURE: u16 = 30;

/// The sentence about a tick needs this many free rows below the threads.
const LEAST_ANSWER_HEIGHT: u16 = 4;

pub struct TimelineView;

fn all_rows<'a>(sheet: &Sheet<'a>, scene: &Scene) -> Vec<Row<'a>> {
    rows::all(sheet, scene.area.width.saturating_sub(BESIDE_THE_PICTURE).max(1))
}

fn table<'a>(sheet: &'a Sheet, scene: &Scene) -> Table<'a> {
    let (window, ends_now) = (sheet.window, scene.ends_now);
    let share = |which: usize| {
        move |row: &Row| {
            let share = row.shares(&window).and_then(|shares| shares[which]);
            (share.map(|it| Percent(it).to_string()).unwrap_or_default(), theme::PLAIN)
        }
    };
    let rows = all_rows(sheet, scene);
    let troubled = rows.iter().filter(|_| window.cursor_ns.is_some()).rev();
    let troubled = troubled.filter_map(|row| Some((row.slow_tick(&window)?.1.stall(), row.key())));
    let worst = troubled.max_by_key(|(stall, _)| *stall).map(|(_, key)| key);
    Rows::new("Timeline", rows, Row::key)
        .text("", Row::title)
        .picture(
            move |width| Axis::of_time(&window, Clock::default(), ends_now, width),
            move |row, area, buffer| paint::paint(row, &window, area, buffer),
        )
        .over_time()
        .written("running", 7, share(0), |_| None)
        .if_as_wide_as(100)
        .written("no CPU", 7, share(1), |_| None)
        .if_as_wide_as(130)
        .in_fixed_order()
        .preselecting(worst.unwrap_or((usize::MAX, None, None, 0)))
        .opens(move |row| row.link(&window))
        .or_else("No process ran at this time. - zooms out.")
}

/// What there is to say of the selected row.
fn about(row: &Row, sheet: &Sheet, scene: &Scene) -> String {
    let model = row.member.model;
    let time = sheet.window.under_cursor(scene.chart_columns()).and_then(|it| row.member.own(&it));
    let mut parts: Vec<String> = Vec::new();
    if let Part::Process = row.part {
        let marks = model
            .marks
            .iter()
            .filter(|it| time.as_ref().is_some_and(|time| time.contains(&it.at_ns)));
        parts.extend(marks.take(3).map(|mark| format!("◆ {}", mark.text)));
        parts.push(model.process.state_in_words());
        parts.extend(model.limits.iter().map(|(resource, limit)| {
            let (name, use_of_it) = in_words(*resource, *limit);
            format!("{name} {use_of_it}")
        }));
        parts.extend(
            model.step_ns.map(|_| "coarse history: only the worst ticks are kept".to_owned()),
        );
    }
    if let Some((lane, tick)) = row.tick(&sheet.window).filter(|_| time.is_some()) {
        parts.push(format!(
            "{} #{} took {}",
            model.name(lane.name),
            tick.number,
            model.clock.ns(tick.cycles)
        ));
    }
    parts.extend(
        row.tid().and_then(|tid| threads::doing_now(tid, model)).map(|it| format!("now {it}")),
    );
    if let Some(thread) = row.probed_thread() {
        parts.extend(match thread.shortest_lone_scope {
            Cycles::ZERO => None,
            Cycles::MAX => {
                Some("scopes outside ticks found no room (raise PROFMON_SIZE)".to_owned())
            }
            cycles => Some(format!(
                "outside ticks, scopes under {} are only counted",
                model.clock.ns(cycles)
            )),
        });
        let missed = Some(thread.overwritten_lone_scopes).filter(|&count| count > 0);
        parts.extend(
            missed.map(|count| {
                format!("{} overwritten before they were read", counted(count, "scope"))
            }),
        );
    }
    format!(" {}", parts.join("; "))
}

/// Why the selected row's tick was slow, with its stacks as room allows.
fn draw_answer(selected: &Row, sheet: &Sheet, area: Rect, buffer: &mut Buffer) {
    let Some((id, tick)) = selected.slow_tick(&sheet.window) else { return };
    let (model, lane) = (selected.member.model, selected.member.near.lanes.get(&id));
    let usual = lane.map(|lane| Usual::of(lane, model.clock)).unwrap_or_default();
    let cause = Cause::of(&tick, &usual, model);
    let sentence = format!("{} #{}: {}", model.name(id.name), tick.number, cause.sentence);
    let lines = findings::lines(&[Remark::new(Severity::Warning, sentence)], area.width);
    let answer = Answer::new(&cause, tick.observed.as_deref(), false, model);
    let text_height = (lines.len() as u16).min(area.height);
    let heights = [text_height, answer.full_height().min(area.height - text_height)].map(Length);
    let [text, panels] = Layout::vertical(heights).areas(area);
    lines.iter().enumerate().for_each(|(index, line)| write(line, row(text, index), buffer));
    answer.draw(panels, buffer);
}

impl Screen for TimelineView {
    fn title(&self, _: &Model) -> String {
        "Timeline".to_owned()
    }

    fn is_timeline(&self) -> bool {
        true
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        choices.arrange_all(scene.sheet.as_ref().map(|sheet| table(sheet, scene)))
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let (Some(sheet), [list]) = (&scene.sheet, lists) else { return };
        let [top, table, bottom] =
            Layout::vertical([Length(1), Fill(1), Length(2)]).areas(scene.area);
        let cursor = sheet
            .window
            .cursor_ns
            .map(|at_ns| Clock::default().wall_time(at_ns).format("%m-%d %H:%M:%S%.6f"));
        let facts = Facts::default()
            .with("window", round(sheet.window.length_ns))
            .maybe("▲", cursor)
            .maybe("further processes", Some(sheet.left_out).filter(|&count| count > 0));
        write(&facts.line(top.width), top, buffer);
        let selected =
            list.selected_row().and_then(|index| all_rows(sheet, scene).into_iter().nth(index));
        let has_answer = selected.as_ref().is_some_and(|it| it.slow_tick(&sheet.window).is_some());
        let free = Some(table.height.saturating_sub(list.full_height()))
            .filter(|&free| has_answer && free >= LEAST_ANSWER_HEIGHT);
        let [table, answer] = Layout::vertical([Fill(1), Length(free.unwrap_or(0))]).areas(table);
        list.render(table, buffer);
        if let Some(selected) = selected {
            if free.is_some() {
                draw_answer(&selected, sheet, answer, buffer);
            }
            write(
                &Line::styled(about(&selected, sheet, scene), theme::STRONG),
                row(bottom, 0),
                buffer,
            );
        }
        let signs = [
            ("▂▇", theme::TICKS, "ticks"),
            ("!", theme::LATE, "late"),
            ("▂▇", theme::RATE, "running"),
            ("░", theme::HEAP, "blocked"),
            ("▒", theme::WARNING, "no CPU"),
            ("◆", theme::STRONG, "mark"),
            ("╱", theme::FAINT, "gap"),
            ("·", theme::FAINT, "not kept"),
        ];
        let signs = signs.into_iter().flat_map(|(sign, style, words)| {
            [" ".into(), Span::styled(sign, style), format!(" {words} ").into()]
        });
        write(&signs.collect(), row(bottom, 1), buffer);
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[keys::CURSOR, keys::ZOOM]
    }
}
