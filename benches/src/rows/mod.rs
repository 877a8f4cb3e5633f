//! The rows of the table. A new kind of row is a file here, and a line in `all`.

mod events;
mod monitor;
mod promises;
mod recording;
mod run;

use crate::table::Line;
use anyhow::Result;

pub struct Row {
    pub name: String,
    pub run: Box<dyn Fn() -> Result<Vec<Line>>>,
}

impl Row {
    fn new(name: impl Into<String>, run: impl Fn() -> Result<Vec<Line>> + 'static) -> Self {
        Self { name: name.into(), run: Box::new(run) }
    }
}

pub fn all() -> Vec<Row> {
    [events::rows(), promises::rows(), run::rows(), monitor::rows(), recording::rows()]
        .into_iter()
        .flatten()
        .collect()
}
