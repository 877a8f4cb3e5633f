//! The machine's screen: what is wrong here, and which process it is.

use super::chooser::Chooser;
use super::figures::{self, Facts};
use super::header_footer;
use super::keys::Action;
use super::link::Link;
use super::terminal::{Event, Terminal};
use super::theme;
use super::widgets::findings;
use super::widgets::panel::{row, write};
use super::widgets::table::{Rows, Table};
use crate::machine::{Machine, Row, Snapshot};
use crate::report::sentences::Remark;
use crate::source::ProcessReader;
use anyhow::{Context, Result};
use crossterm::event::KeyCode;
use profmon_model::Severity;
use profmon_units::{BootTime, Bytes, Nanos, SECOND, counted, or_dash};
use profmon_update::State;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use std::ops::ControlFlow;

const MOST_FINDINGS: usize = 4;
/// From this share on, a wait is shown as trouble.
const LONG_WAIT: f64 = 0.2;
const STALE_AFTER: Nanos = SECOND.times(6);
const SPARK_WIDTH: usize = 8;

pub struct MachineScreen {
    machine: Machine,
    chooser: Chooser,
}

impl MachineScreen {
    pub fn open(terminal: &Terminal) -> Result<Self> {
        let mut chooser = Chooser::default();
        chooser.is_outermost = true;
        Ok(Self { machine: Machine::start(terminal.waker())?, chooser })
    }

    /// Shows the screen until the user chooses a process. None if the user quits.
    pub fn choose(&mut self, terminal: &mut Terminal) -> Result<Option<ProcessReader>> {
        loop {
            // The keys act on the rows that the user has seen.
            let snapshot = self.machine.latest();
            terminal.draw(|buffer| self.draw(&snapshot, buffer))?;
            for event in terminal.events(STALE_AFTER.into()) {
                let key = match event {
                    Event::Key(key) => Some(key.code),
                    Event::Mouse(mouse) => {
                        let list = self.chooser.list(table(&snapshot.rows));
                        self.chooser.point(mouse, list, layout(&snapshot, terminal.area()).1)
                    }
                    Event::Quit | Event::CtrlC => return Ok(None),
                    _ => None,
                };
                if let Some(ControlFlow::Break(reader)) = key.map(|key| self.press(key, &snapshot))
                {
                    return Ok(reader);
                }
            }
        }
    }

    fn draw(&self, snapshot: &Snapshot, buffer: &mut Buffer) {
        let (area, list) = (buffer.area, self.chooser.list(table(&snapshot.rows)));
        let (lines, table_area) = layout(snapshot, area);
        for (index, line) in [header(snapshot, area.width)].iter().chain(&lines).enumerate() {
            write(line, row(area, index), buffer);
        }
        list.render(table_area, buffer);
        self.chooser.draw_footer(&list, buffer);
    }

    fn press(&mut self, key: KeyCode, snapshot: &Snapshot) -> ControlFlow<Option<ProcessReader>> {
        let list = self.chooser.list(table(&snapshot.rows));
        match (self.chooser.press(key, &list), list.selected_row()) {
            (Some(Action::Quit), _) => return ControlFlow::Break(None),
            (Some(Action::Open), Some(index)) => match open(&snapshot.rows[index]) {
                Ok(reader) => return ControlFlow::Break(Some(reader)),
                Err(error) => self.chooser.message = Some(format!("{error:#}")),
            },
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn open(row: &Row) -> Result<ProcessReader> {
    match &row.probe {
        Some(listing) => listing.open(),
        None => ProcessReader::of_process(row.pid)?
            .with_context(|| format!("process {} has just ended", row.pid)),
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// A bar is as high as its share of one whole, or of the highest value if that is more.
fn spark(values: &[f64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let top = values.iter().copied().fold(1.0, f64::max);
    values.iter().map(|it| BARS[((it / top * 7.0).round() as usize).min(7)]).collect()
}

fn header(snapshot: &Snapshot, width: u16) -> Line<'static> {
    let load = &snapshot.load;
    let mut line = Line::from(vec![
        header_footer::brand(),
        Span::styled(format!(" {} ", snapshot.host), theme::STRONG),
    ]);
    let is_wide = width >= 110;
    let history = if is_wide { format!(" {}", spark(&load.cpu)) } else { String::new() };
    let mut facts =
        Facts::default().maybe("cpu", load.cpu.last().map(|it| percent(*it) + &history));
    let waits = ["waiting: for a CPU", "for the disk", "for memory"];
    for (label, share) in if is_wide { waits } else { ["waiting: CPU", "disk", "memory"] }
        .into_iter()
        .zip(load.pressure)
    {
        facts = facts.styled(
            label,
            share.map(percent),
            if share >= Some(LONG_WAIT) { theme::LATE } else { theme::STRONG },
        );
    }
    let user = if rustix::process::geteuid().is_root() { "as root" } else { "not root" };
    let facts = facts.styled("", Some(user), theme::FAINT);
    line.spans.extend(facts.line(width.saturating_sub(line.width() as u16)).spans);
    line
}

/// The lines below the header, and the area of the table.
fn layout(snapshot: &Snapshot, screen: Rect) -> (Vec<Line<'static>>, Rect) {
    let note = |sentence: &str| Remark::new(Severity::Note, sentence.to_owned());
    let age = snapshot.taken_at.map(|at| BootTime::now() - at).filter(|age| *age >= STALE_AFTER);
    let stale = age.map(|age| {
        Remark::new(Severity::Warning, format!("This is {age} old: reading a process hangs."))
    });
    let mut remarks: Vec<Remark> =
        stale.into_iter().chain(snapshot.findings.iter().cloned()).collect();
    if remarks.is_empty() && snapshot.load.cpu.len() < 2 {
        remarks.push(note("Measuring…"));
    } else if remarks.is_empty() {
        remarks.push(note("No process waits long for a CPU or the disk. Enter looks inside one."));
    }
    // Each gets one line, unless all of them fit whole.
    let shown = &remarks[..remarks.len().min(MOST_FINDINGS)];
    let whole = findings::lines(shown, screen.width);
    let lines = if whole.len() <= MOST_FINDINGS { whole } else { findings::lines(shown, u16::MAX) };
    let (table, above) = (Chooser::table_area(screen, 0), lines.len() as u16);
    (
        lines,
        Rect { y: table.y + above, height: table.height.saturating_sub(above), ..table }
            .intersection(table),
    )
}

fn title(row: &Row) -> Line<'static> {
    let (identity, mut spans) = (&row.identity, Vec::new());
    spans.extend(row.probe.as_ref().map(|it| Span::styled("◆ ", theme::of_state(it.state))));
    spans.push(match row.workers {
        0 => identity.command.to_string().into(),
        workers => format!("{}, {}", identity.name, counted(workers as u64, "worker")).into(),
    });
    let ending = row.probe.as_ref().map(|it| it.state).filter(|it| *it != State::Running);
    spans.extend(ending.map(|state| Span::styled(format!(" {state}"), theme::of_state(state))));
    Line::from(spans)
}

fn wait(share: Option<f64>) -> (String, Style) {
    let style = match share {
        Some(LONG_WAIT..) => theme::LATE,
        Some(0.005..) => theme::PLAIN,
        _ => theme::FAINT,
    };
    (or_dash(share.map(percent)), style)
}

fn memory(row: &Row) -> (String, Style) {
    let size = or_dash(row.resident_bytes.map(Bytes));
    if row.growth.is_some() { (format!("↗ {size}"), theme::LATE) } else { (size, theme::PLAIN) }
}

fn table(rows: &[Row]) -> Table<'_> {
    let faint_if_idle = |figure: Option<f64>, least: f64| {
        if figure >= Some(least) { theme::PLAIN } else { theme::FAINT }
    };
    let cpu = move |row: &&Row| {
        (or_dash(row.rates.cpu.map(percent)), faint_if_idle(row.rates.cpu, 0.005))
    };
    let transferred = move |row: &&Row| {
        let rate = row.rates.transferred();
        (or_dash(rate.map(|it| figures::size(it) + "/s")), faint_if_idle(rate, 1.0))
    };
    let history = |row: &&Row| (format!("{:SPARK_WIDTH$}", spark(&row.cpu_history)), theme::RATE);
    let ports = |row: &&Row| {
        row.identity.ports.iter().map(u16::to_string).take(3).collect::<Vec<_>>().join(" ")
    };
    // A pid alone does not identify a row: a dead process may share it with a living one.
    Rows::new("Processes", rows, |it| {
        (it.pid, it.probe.as_ref().filter(|it| it.state != State::Running).map(|it| &it.segments))
    })
    .text("", |it| title(it))
    .text("    pid", |it| format!("{:>7} ", it.pid))
    .text("runtime", |it| it.identity.runtime.unwrap_or_default())
    .if_as_wide_as(116)
    .text("container or unit", |it| {
        it.identity.unit.as_ref().map(ToString::to_string).unwrap_or_default()
    })
    .if_as_wide_as(136)
    .text("ports", ports)
    .written("", SPARK_WIDTH as u16, history, |it| it.rates.cpu)
    .if_as_wide_as(104)
    .written("cpu", 5, cpu, |it| it.rates.cpu)
    .written("no CPU", 6, |it| wait(it.rates.cpu_wait), |it| it.rates.cpu_wait)
    .written("on disk", 7, |it| wait(it.rates.disk_wait), |it| it.rates.disk_wait)
    .written("read+write", 10, transferred, |it| it.rates.transferred())
    .if_as_wide_as(92)
    .written("memory", 10, |it| memory(it), |it| it.resident_bytes.map(|it| it as f64))
    .opens(|it| Some(Link::Process(it.pid as usize)))
    .or_else("No other process has been found.")
}
