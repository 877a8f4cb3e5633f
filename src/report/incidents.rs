//! The incidents of `profmon watch`, and the processes of its folder.

use super::table::table;
use crate::recording::folder::FiledIncident;
use crate::recording::{Incident, Player, Trigger};
use anyhow::{Context, Result};
use profmon_units::{Grouped, WallTime};
use profmon_update::label::Label;
use serde::Serialize;

/// The text lists the worst incidents and the latest processes. The JSON has all.
const SHOWN: usize = 20;

#[derive(Debug, Serialize)]
pub struct IncidentReport {
    pub time: WallTime,
    pub trigger: Trigger,
    pub cause: Label,
    pub sentence: Label,
    pub process: Label,
    pub pid: u32,
    /// How many like incidents its storm had.
    pub count: u64,
    pub file: Label,
    #[serde(skip)]
    line: String,
}

/// As `2026-12-27 14:02:11 late: rover 4711: …`.
pub fn line(incident: &Incident) -> String {
    let time = incident.time().format("%Y-%m-%d %H:%M:%S");
    format!("{time} {}: {}{}", incident.trigger.word(), incident.sentence, storm(incident))
}

/// The sentence on the incident's storm, with a space before it. It is empty without a storm.
pub fn storm(incident: &Incident) -> String {
    match incident.count {
        0 | 1 => String::new(),
        count => format!(
            " {} like it since {}.",
            Grouped(count),
            WallTime(incident.storm_ns).format("%H:%M:%S")
        ),
    }
}

impl IncidentReport {
    pub fn of(FiledIncident { incident, path }: &FiledIncident) -> Self {
        Self {
            time: incident.time(),
            trigger: incident.trigger,
            cause: incident.cause.clone(),
            sentence: incident.sentence.clone(),
            process: incident.process.clone(),
            pid: incident.pid,
            count: incident.count,
            file: (*path.to_string_lossy()).into(),
            line: line(incident),
        }
    }

    pub(super) fn text(all: &[Self]) -> String {
        let mut lines: Vec<String> =
            all.iter().take(SHOWN).map(|it| format!("{}\n  {}", it.line, it.file)).collect();
        if let more @ 1.. = all.len().saturating_sub(SHOWN) {
            lines.push(format!("and {more} more, which --json and `profmon replay` list"));
        }
        lines.join("\n")
    }
}

/// One process in the folder, for as long as one `watch` followed it.
#[derive(Debug, Serialize)]
pub struct RunReport {
    pub pid: u32,
    pub name: Label,
    pub from: WallTime,
    pub to: WallTime,
    /// How it was at `to`, in words.
    pub state: String,
}

impl RunReport {
    pub fn of(mut player: Player) -> Result<Self> {
        let (from, to) = player.wall_times().context("the history has no times")?.into_inner();
        let process = player.summary()?.process;
        Ok(Self { pid: process.pid, from, to, state: process.state_in_words(), name: process.name })
    }

    pub(super) fn text(all: &[Self]) -> String {
        let earlier = all.len().saturating_sub(SHOWN);
        let rows = all[earlier..].iter().map(|it| {
            let [from, to] = [it.from, it.to].map(|time| time.format("%m-%d %H:%M:%S"));
            [it.name.to_string(), it.pid.to_string(), from, to, it.state.clone()]
        });
        let text = table(["process", ">pid", "from", "to", "state"], rows);
        if earlier == 0 {
            text
        } else {
            format!("{text}and {earlier} earlier, which --json lists\n")
        }
    }
}
