//! What is known of the connections that were used lately, in bounded memory.

use super::connection::{Connection, Exchange};
use super::operation::{Operation, Protocol};
use super::paths::Paths;
use foldhash::HashMap;

/// Of connections and prepared statements together, in one generation.
const MOST: usize = 1 << 14;

/// Nothing says when a connection ends. So each moves to the young generation when it is used, and
/// when that is full, those that are still in the old one are forgotten.
#[derive(Default)]
pub struct Connections {
    young: HashMap<u64, Connection>,
    old: HashMap<u64, Connection>,
    size: usize,
}

impl Connections {
    pub fn get(&mut self, cookie: u64) -> &mut Connection {
        if self.size >= MOST {
            (self.old, self.size) = (std::mem::take(&mut self.young), 0);
        }
        self.young.entry(cookie).or_insert_with(|| {
            let connection = self.old.remove(&cookie).unwrap_or_default();
            self.size += 1 + connection.statements();
            connection
        })
    }

    pub fn operation(
        &mut self,
        cookie: u64,
        exchange: Exchange<'_>,
        paths: &mut Paths,
    ) -> (Operation, Option<Protocol>) {
        let connection = self.get(cookie);
        let before = connection.statements();
        let found = (connection.operation(exchange, paths), connection.protocol);
        let added = connection.statements().saturating_sub(before);
        self.size += added;
        found
    }
}
