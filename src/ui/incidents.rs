//! The incidents in the folder of `profmon watch`, the worst first.

use super::app::App;
use super::chooser::Chooser;
use super::feed::Feed;
use super::header_footer;
use super::keys::{self, Action};
use super::link::Link;
use super::terminal::{Event, Terminal};
use super::theme;
use super::widgets::findings;
use super::widgets::panel::{row, write};
use super::widgets::table::{Rows, Table};
use crate::recording::folder::{FiledIncident, incidents_in};
use crate::recording::{Incident, Trigger};
use crate::report::incidents::storm;
use crate::report::sentences::Remark;
use crate::target::{Selection, TimeRange, player_for};
use anyhow::{Context, Result};
use profmon_model::Severity;
use profmon_units::{Amount, counted};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::Widget;
use std::path::Path;
use std::time::Duration;

const LIST_EVERY: Duration = Duration::from_secs(5);
const SENTENCE_ROWS: u16 = 5;

fn severity(incident: &Incident) -> Severity {
    match incident.trigger {
        Trigger::Manual => Severity::Note,
        Trigger::Hang | Trigger::Deadlock | Trigger::Death => Severity::Trouble,
        _ => Severity::Warning,
    }
}

fn table(incidents: &[FiledIncident]) -> Table<'_> {
    let trigger = |incident: &Incident| {
        let (sign, style) = theme::sign(severity(incident));
        Line::from(vec![
            ratatui::text::Span::styled(sign, style),
            format!(" {}", incident.trigger.word()).into(),
        ])
    };
    let rows = incidents.iter().map(|it| &it.incident).enumerate();
    Rows::new("Incidents", rows, |(_, it)| (it.time_ns, it.pid))
        .text("", move |(_, it)| trigger(it))
        .written(
            "time",
            14,
            |(_, it)| (it.time().format("%m-%d %H:%M:%S"), theme::PLAIN),
            |(_, it)| Some(it.time_ns as f64),
        )
        .written(
            "count",
            5,
            |(_, it)| (Amount(it.count as f64).to_string(), theme::PLAIN),
            |(_, it)| Some(it.count as f64),
        )
        .text("", |(_, it)| format!(" {}", it.sentence))
        .opens(|(index, _)| Some(Link::Process(*index)))
        .or_else("There has been no incident. o opens the history.")
}

fn draw(folder: &Path, incidents: &[FiledIncident], chooser: &Chooser, buffer: &mut Buffer) {
    let [header, body, _] = header_footer::split(buffer.area);
    let title = format!(
        " {}: {}, the worst first",
        folder.display(),
        counted(incidents.len() as u64, "incident")
    );
    let title = profmon_update::label::Label::from(&*title).to_string();
    write(&Line::from(vec![header_footer::brand(), title.into()]), row(header, 0), buffer);
    let list = chooser.list(table(incidents));
    let room = Chooser::table_area(buffer.area, SENTENCE_ROWS);
    let above = Rect { height: room.height.min(list.full_height()), ..room };
    let below = Rect { y: above.bottom(), height: body.height, ..above }.intersection(body);
    list.render(above, buffer);
    if let Some(FiledIncident { incident, path }) = list.selected_row().map(|row| &incidents[row]) {
        let remarks = [
            Remark::new(severity(incident), format!("{}{}", incident.sentence, storm(incident))),
            Remark::new(
                Severity::Note,
                profmon_update::label::Label::from(&*path.to_string_lossy()).to_string(),
            ),
        ];
        for (index, line) in findings::lines(&remarks, below.width).iter().enumerate() {
            write(line, row(below, index), buffer);
        }
    }
    chooser.draw_footer(&list, buffer);
}

fn open(FiledIncident { incident, path }: &FiledIncident, in_timeline: bool) -> Result<App> {
    App::new(Feed::replay(player_for(path, Some(incident.pid))?)?)
        .at_incident(incident, in_timeline)
}

pub fn history(folder: &Path, pid: Option<u32>) -> Result<App> {
    let selection = Selection::of_folder(folder, pid, &TimeRange::default())?;
    Ok(App::new(Feed::replay(selection.main.target.into_player().context("there is no history")?)?))
}

/// Shows the list, and what the user opens from it, until the user leaves.
pub fn browse(folder: &Path, terminal: &mut Terminal) -> Result<()> {
    let mut chooser = Chooser::default();
    chooser.more = vec![keys::AROUND, keys::HISTORY];
    let mut incidents = incidents_in(folder);
    loop {
        terminal.draw(|buffer| draw(folder, &incidents, &chooser, buffer))?;
        let events = terminal.events(LIST_EVERY);
        if events.is_empty() {
            incidents = incidents_in(folder);
        }
        for event in events {
            let key = match event {
                Event::Key(key) => Some(key.code),
                Event::Mouse(mouse) => {
                    let area = Chooser::table_area(terminal.area(), SENTENCE_ROWS);
                    chooser.point(mouse, chooser.list(table(&incidents)), area)
                }
                Event::Quit | Event::CtrlC => return Ok(()),
                _ => None,
            };
            let Some(key) = key else { continue };
            let list = chooser.list(table(&incidents));
            let app = match (chooser.press(key, &list), list.selected_row()) {
                (Some(Action::Quit), _) => return Ok(()),
                (Some(action @ (Action::Open | Action::Around)), Some(row)) => {
                    open(&incidents[row], action == Action::Around)
                }
                (Some(Action::History), _) => history(folder, None),
                _ => continue,
            };
            match app.map(App::inside_a_list) {
                Ok(mut app) => {
                    app.show(terminal)?;
                    if !app.has_gone_back() {
                        return Ok(());
                    }
                }
                Err(error) => chooser.message = Some(format!("{error:#}")),
            }
        }
    }
}
