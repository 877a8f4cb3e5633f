//! The content of a block in version 2. `schema.rs` lists what is stored, and how to add to it.

mod column;
mod declare;
mod schema;
#[cfg(test)]
mod tests;

use crate::{Level, Timed, Update};
use anyhow::Result;
use column::{Column, List};
use prost::Message;

/// A table with one row, which is the block's list of updates.
type Content = List<schema::Update>;

pub fn encode(updates: &[Update]) -> Vec<u8> {
    Content::of(std::iter::once(updates), column::store).encode_to_vec()
}

/// Whether the update says only that time has passed.
pub fn is_quiet(update: &Update) -> bool {
    let is_level = |entry: &Timed<Level>| entry.value == Level::flat(entry.value.low);
    // Asking the stored form covers the fields that are added later too.
    let rest = || schema::Update { at_ns: None, heap_history: None, ..Column::store(&[update]) };
    update.totals.is_empty()
        && update.heap_history.iter().all(is_level)
        && rest() == schema::Update::default()
}

pub fn decode(bytes: &[u8]) -> Result<Vec<Update>> {
    let mut only_row: Vec<Option<Vec<Update>>> = Content::decode(bytes)?.load(1)?;
    Ok(only_row.pop().flatten().unwrap_or_default())
}
