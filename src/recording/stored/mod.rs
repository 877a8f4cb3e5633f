//! The content of a block in version 2. `schema.rs` lists what is stored, and how to add to it.

mod column;
mod declare;
mod schema;
#[cfg(test)]
mod tests;

use crate::update::Update;
use anyhow::Result;
use column::{Column, List};
use prost::Message;

/// A table with one row, which is the block's list of updates.
type Content = List<schema::Update>;

pub fn encode(updates: &[Update]) -> Vec<u8> {
    Content::of(std::iter::once(updates), column::store).encode_to_vec()
}

pub fn decode(bytes: &[u8]) -> Result<Vec<Update>> {
    let mut only_row: Vec<Option<Vec<Update>>> = Content::decode(bytes)?.load(1)?;
    Ok(only_row.pop().flatten().unwrap_or_default())
}
