//! TLS, of which only the kinds and the lengths of records can be read.
//!
//! A record is its kind, a version, a length of two bytes and a body.

use super::operation::Operation;

const CHANGE_CIPHER: u8 = 20;
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const DATA: u8 = 23;
/// The size of an encrypted alert, which announces the end of a connection.
pub const LONGEST_ALERT: usize = 31;
/// In TLS 1.3 an alert looks like data of this length.
const HIDDEN_ALERT: u16 = 19;
/// The lengths of a record with an empty frame of HTTP/2, in TLS 1.3 and 1.2. Each end acknowledges
/// the other's settings with one, and no request of HTTP/1 is that short.
const EMPTY_FRAMES: [u16; 2] = [26, 33];
const TURNS_FOR_SETTINGS: u8 = 8;

#[derive(Default)]
pub struct Session {
    /// For how many more turns the settings of HTTP/2 can be expected.
    early_turns: u8,
    pub carries_http2: bool,
}

impl Session {
    /// `is_first` says that no other protocol came before on the connection.
    pub fn operation(&mut self, bytes: &[u8], reply: &[u8], is_first: bool) -> Option<Operation> {
        let records = records(bytes);
        let is_early = self.early_turns > 0;
        self.early_turns = self.early_turns.saturating_sub(1);
        self.carries_http2 |=
            is_early && records.iter().any(|(kind, it)| *kind == DATA && EMPTY_FRAMES.contains(it));
        Some(match records[..] {
            [] => return None,
            [(ALERT, _) | (DATA, HIDDEN_ALERT)] => Operation::one_way(),
            // A request can follow the client's last message of the handshake at once.
            [(DATA, _), ..] | [(CHANGE_CIPHER, _), _, (DATA, _), ..] => Operation::default(),
            // A server need not answer the end of the handshake.
            [(CHANGE_CIPHER, _), ..] if reply.is_empty() => Operation::one_way(),
            _ => {
                self.early_turns = self.early_turns.max(TURNS_FOR_SETTINGS * u8::from(is_first));
                Operation::named("(TLS handshake)")
            }
        })
    }
}

/// Whether the server answers these bytes with session tickets before it answers a request in them.
pub fn ends_handshake(bytes: &[u8]) -> bool {
    matches!(records(bytes)[..], [(CHANGE_CIPHER, _), _, (DATA, _), ..])
}

/// The kind and the length of each record that begins in the bytes.
fn records(mut bytes: &[u8]) -> Vec<(u8, u16)> {
    let mut records = Vec::new();
    while let [
        kind @ (CHANGE_CIPHER | ALERT | HANDSHAKE | DATA),
        3,
        ..=4,
        high,
        low,
        ref rest @ ..,
    ] = *bytes
    {
        let length = u16::from_be_bytes([high, low]);
        records.push((kind, length));
        bytes = rest.get(length.into()..).unwrap_or_default();
    }
    records
}
