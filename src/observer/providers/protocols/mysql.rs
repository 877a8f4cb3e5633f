//! MySQL and MariaDB, whose requests go by their statement.
//!
//! A packet is a length of three bytes, a sequence number and a body. A command has the number 0.

use super::operation::Operation;
use super::sql;
use super::statements::Statements;
use sqlparser::dialect::MySqlDialect;

const QUIT: u8 = 0x01;
const USE: u8 = 0x02;
const QUERY: u8 = 0x03;
const PING: u8 = 0x0e;
const BINLOG_DUMP: u8 = 0x12;
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const LONG_DATA: u8 = 0x18;
const CLOSE: u8 = 0x19;
const BINLOG_DUMP_GTID: u8 = 0x1e;

pub fn operation(bytes: &[u8], reply: &[u8], statements: &mut Statements) -> Option<Operation> {
    let [low, middle, high, sequence, ref rest @ ..] = *bytes else { return None };
    let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
    let (body, next) = rest.split_at_checked(length).unwrap_or((rest, &[]));
    let is_alone = rest.len() == length;
    Some(match (sequence, body) {
        // The answer to the server's greeting has a run of zeros after its flags.
        (1, _) if body.get(9..28)? == [0; 19] => Operation::named("(log in)"),
        (0, [QUERY, text @ ..]) if next.is_empty() => statement(text)?,
        (0, [PREPARE, text @ ..]) => {
            let operation = statement(text)?;
            if let [_, _, _, 1, 0, ref rest @ ..] = *reply
                && let Some(id) = rest.get(..4)
            {
                statements.prepare(id, operation);
            }
            Operation::named("(prepare)")
        }
        // After the statement's number and its flags comes a count that is always 1.
        (0, [EXECUTE, _, _, _, _, _, 1, 0, 0, 0, ..]) => statements.execute(&body[1..5]),
        (0, [CLOSE, _, _, _, _] | [LONG_DATA, _, _, _, _, _, _, ..]) => {
            // These get no reply, so the next command may follow at once.
            operation(next, reply, statements).unwrap_or_else(Operation::one_way)
        }
        (0, [QUIT]) if is_alone => Operation::one_way(),
        (0, [PING]) if is_alone => Operation::named("(ping)"),
        (0, [USE, ..]) if is_alone => Operation::named("USE"),
        (0, [BINLOG_DUMP | BINLOG_DUMP_GTID, ..]) if is_alone => {
            Operation::named("(replicate)").blocking_if(true)
        }
        _ => return None,
    })
}

/// None unless the text is SQL, since few other bytes of the packet show that this is MySQL.
fn statement(text: &[u8]) -> Option<Operation> {
    // Since MySQL 8.0.23, the counts of a query's attributes may come first.
    let text = text.strip_prefix(&[0, 1]).unwrap_or(text);
    Some(sql::operation(text, &MySqlDialect {})).filter(|it| it.name.is_some())
}
