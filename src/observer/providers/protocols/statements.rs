//! The prepared statements of one connection.

use super::operation::Operation;
use foldhash::HashMap;

const MOST: usize = 1024;

/// By the name or the number that the protocol gives each.
#[derive(Default)]
pub struct Statements(HashMap<Box<[u8]>, Operation>);

impl Statements {
    pub fn prepare(&mut self, key: &[u8], operation: Operation) {
        if self.0.len() >= MOST {
            self.0.clear();
        }
        self.0.insert(key.into(), operation);
    }

    /// A statement that was prepared before the observer came has no text.
    pub fn execute(&self, key: &[u8]) -> Operation {
        self.0.get(key).cloned().unwrap_or_else(|| Operation::named("(prepared statement)"))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
