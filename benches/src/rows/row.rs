//! One row of the table: its name, and how to measure it.

use crate::table::Line;
use anyhow::Result;

pub struct Row {
    pub name: String,
    pub run: Box<dyn Fn() -> Result<Vec<Line>>>,
}

impl Row {
    pub fn new(name: impl Into<String>, run: impl Fn() -> Result<Vec<Line>> + 'static) -> Self {
        Self { name: name.into(), run: Box::new(run) }
    }
}
