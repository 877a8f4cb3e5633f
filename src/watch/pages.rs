//! What `watch --listen` serves.

use super::watched::Live;
use crate::export::openmetrics::Exposition;
use crate::recording::{Incident, Trigger};
use crate::report::{Report, json};
use crate::serve::http::Page;
use anyhow::Result;
use profmon_update::label::Label;
use std::collections::BTreeMap;

/// A target chooses its own name, and must not make the page grow for ever.
const MOST_SERIES: usize = 1024;

pub struct Pages {
    hears_of_exits: bool,
    incidents: BTreeMap<(Label, Trigger, Label), u64>,
}

impl Pages {
    pub fn new(hears_of_exits: bool) -> Self {
        Self { hears_of_exits, incidents: BTreeMap::new() }
    }

    pub fn count(&mut self, incident: &Incident) {
        let mut key = (incident.process.clone(), incident.trigger, incident.cause.clone());
        if self.incidents.len() >= MOST_SERIES && !self.incidents.contains_key(&key) {
            key.0 = "(others)".into();
        }
        *self.incidents.entry(key).or_default() += incident.count;
    }

    pub fn render<'a>(
        &self,
        page: Page,
        processes: impl Iterator<Item = &'a mut Live>,
    ) -> Result<String> {
        if page == Page::Report {
            return json::compact(&processes.map(|it| Report::of(&it.model)).collect::<Vec<_>>());
        }
        let mut exposition = Exposition::default();
        exposition.add_process_events(self.hears_of_exits);
        processes.for_each(|process| exposition.add(&process.model, &mut process.histograms));
        for ((process, trigger, cause), count) in &self.incidents {
            exposition.add_incidents(process, trigger.word(), cause, *count);
        }
        Ok(exposition.to_string())
    }
}
