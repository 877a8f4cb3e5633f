//! PostgreSQL, whose requests go by their statement.
//!
//! A message is a letter, a length of four bytes that counts itself, and a body.

use super::operation::Operation;
use super::sql;
use super::statements::Statements;
use sqlparser::dialect::PostgreSqlDialect;

/// The letters of the messages that a client sends.
const LETTERS: &[u8] = b"QPBEDCSHXFdcfp";

pub fn operation(bytes: &[u8], statements: &mut Statements) -> Option<Operation> {
    // The first message has no letter. It has the protocol's version, or asks for encryption.
    if let [0, 0, _, _, 0, 3, 0, _, ..] | [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f | 0x30, ..] = *bytes {
        return Some(Operation::named("(connect)"));
    }
    let (mut found, mut rest, mut is_valid) = (None, bytes, false);
    while let [letter, ..0x40, ..] = *rest
        && LETTERS.contains(&letter)
        && let Some((length, body)) = rest[1..].split_first_chunk()
    {
        let length = (u32::from_be_bytes(*length) as usize).checked_sub(4)?;
        let (body, next) = body.split_at_checked(length).unwrap_or((body, &[]));
        // Only a length of below 16 MiB tells a message from text that begins with such a letter.
        is_valid |= rest[1] == 0;
        let mut strings = body.split(|byte| *byte == 0);
        let mut string = || strings.next().unwrap_or_default();
        let operation = match letter {
            b'Q' => Some(statement(string())),
            b'P' => {
                let (key, operation) = (string(), statement(string()));
                statements.prepare(key, operation.clone());
                // Without a `Bind` after it, the statement is only prepared.
                let is_run = key.is_empty() || next.is_empty() && body.len() < length;
                let is_run = is_run || next.starts_with(b"B");
                Some(if is_run { operation } else { Operation::named("(prepare)") })
            }
            b'B' => Some(statements.execute([string(), string()][1])),
            b'p' => Some(Operation::named("(log in)")),
            b'X' | b'd' => Some(Operation::one_way()),
            _ => None,
        };
        (found, rest) = (found.or(operation), next);
    }
    is_valid.then(|| found.unwrap_or_default())
}

pub fn statement(text: &[u8]) -> Operation {
    sql::operation(text, &PostgreSqlDialect {})
}

/// Whether the server's bytes are a notification, a notice or an error, or a part of a replication stream.
pub fn is_unasked(bytes: &[u8]) -> bool {
    matches!(bytes, [b'A' | b'N' | b'E' | b'S' | b'd', 0, ..])
}
