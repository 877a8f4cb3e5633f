//! Numbers the process's names. The table takes no lock, and a forked child keeps it.

use super::short_text::cut;
use super::state::session::{self, Session};
use super::system::pages;
use crate::Name;
use crate::name::CallSite;
use crate::segment::{Dropped, List, MAX_NAMES, NameBlock, Text, Word, name_paths};
use std::io::Write;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The name that stands for all names beyond the limits.
pub const OVERFLOW: u32 = 1;
const OVERFLOW_TEXT: &str = "(other names)";
/// Names made at run time get half of the table, so that names in the source always find room.
const MAX_RUN_TIME_NAMES: u64 = MAX_NAMES as u64 / 2;
const MAX_TEXT_BYTES: usize = 200;
const MAX_FILE_BYTES: usize = 96;

struct Entry {
    handle: CallSite,
    line: Word,
    text: Text<{ MAX_TEXT_BYTES / 8 }>,
    file: Text<{ MAX_FILE_BYTES / 8 }>,
}

struct Names {
    taken: Word,
    run_time: Word,
    /// Open addressing, at most half full. Each slot is an index into `entries`, or 0.
    by_hash: [Word; 2 * MAX_NAMES],
    entries: [Entry; MAX_NAMES],
}

static NAMES: Names = Names {
    taken: Word::new(),
    run_time: Word::new(),
    by_hash: [const { Word::new() }; 2 * MAX_NAMES],
    entries: [const {
        Entry {
            handle: CallSite::new(None),
            line: Word::new(),
            text: Text::empty(),
            file: Text::empty(),
        }
    }; MAX_NAMES],
};

pub fn reserve() -> bool {
    pages::reserve(&NAMES)
}

fn entry(id: u32) -> &'static Entry {
    &NAMES.entries[id as usize % MAX_NAMES]
}

pub fn run_time_name(text: &str) -> Name {
    handle(if session::is_off() { OVERFLOW } else { intern(text, "", None) })
}

/// As `run_time_name`, for a span. Equal texts with different paths are different names.
#[cfg(feature = "tracing")]
pub fn name_with_path(text: &str, path: &str, place: Option<(&str, u32)>) -> Name {
    let origin = place.map(|(file, line)| (file.as_bytes(), line));
    handle(if session::is_off() { OVERFLOW } else { intern(text, path, origin) })
}

/// For a call site in C, which keeps the handle itself.
#[cfg(feature = "__c")]
pub fn fixed_name(text: &str, file: &[u8], line: u32) -> Name {
    handle(intern(text, "", Some((file, line))))
}

fn handle(id: u32) -> Name {
    let handle = &entry(id).handle;
    if handle.id.load(Relaxed) == 0 {
        // Release: see `id`.
        handle.id.store(id, Release);
    }
    handle.name()
}

/// The name's number, with its text in the segment.
pub fn id(session: &Session, name: Name) -> u32 {
    // Acquire and Release: whoever finds the number at a call site also sees the entry's text.
    let id = match (name.0.id.load(Acquire), name.0.origin) {
        (0, Some(origin)) => {
            let id =
                intern(origin.text, origin.path(), Some((origin.file.as_bytes(), origin.line)));
            name.0.id.store(id, Release);
            id
        }
        (id, _) => id.max(OVERFLOW),
    };
    let may_publish = session.tables.names.of(id).get() != 0
        || !is_run_time(name, id)
        || session.arena.admits_run_time::<NameBlock>();
    if may_publish && publish(session, id) {
        return id;
    }
    session.arena.count_dropped(Dropped::Names, 1);
    OVERFLOW
}

/// Whether the name, whose number is `id`, stands nowhere in the source.
pub fn is_run_time(name: Name, id: u32) -> bool {
    name.0.origin.is_none() && id != OVERFLOW && entry(id).line.get() == 0
}

/// Joins a text and its path in `buffer`, as the segment stores them. A long path loses its start.
fn stored<'a>(text: &'a str, path: &str, buffer: &'a mut [u8; MAX_TEXT_BYTES]) -> &'a [u8] {
    if text.len() > MAX_TEXT_BYTES {
        return shortened(text, buffer);
    }
    let text = text.as_bytes();
    let excess = (text.len() + 1 + path.len()).saturating_sub(MAX_TEXT_BYTES);
    let path = (excess..path.len()).find_map(|start| path.get(start..));
    let Some(path) = path else { return text };
    let bytes = text.iter().chain(&[name_paths::SEPARATOR]).chain(path.as_bytes());
    let length = buffer.iter_mut().zip(bytes).map(|(place, &byte)| *place = byte).count();
    &buffer[..length]
}

/// The start of a long name and a hash of all of it, so that two long names never share their totals.
fn shortened<'a>(text: &str, buffer: &'a mut [u8; MAX_TEXT_BYTES]) -> &'a [u8] {
    let mut room = &mut buffer[..];
    let start = cut(text, MAX_TEXT_BYTES - "…12345678".len());
    let _ = write!(room, "{start}…{:08x}", hash(text.as_bytes()) >> 32);
    let length = MAX_TEXT_BYTES - room.len();
    &buffer[..length]
}

fn hash(text: &[u8]) -> u64 {
    text.iter().fold(0, |hash, &byte| {
        (hash.rotate_left(5) ^ u64::from(byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    })
}

fn intern(text: &str, path: &str, origin: Option<(&[u8], u32)>) -> u32 {
    let mut buffer = [0; MAX_TEXT_BYTES];
    let text = stored(text, path, &mut buffer);
    let (before, from) = NAMES.by_hash.split_at((hash(text) >> 40) as usize % NAMES.by_hash.len());
    let mut fresh = None;
    for slot in from.iter().chain(before) {
        if slot.acquire() == 0 {
            let Some(id) = fresh.or_else(|| new_entry(text, origin)) else { break };
            fresh = Some(id);
            slot.replace(0, id.into());
        }
        let id = slot.acquire() as u32;
        if entry(id).text.is(text) {
            return id;
        }
    }
    if let Some(session) = session::existing() {
        session.arena.count_dropped(Dropped::Names, 1);
    }
    OVERFLOW
}

fn new_entry(text: &[u8], origin: Option<(&[u8], u32)>) -> Option<u32> {
    if origin.is_none() && NAMES.run_time.add(1) >= MAX_RUN_TIME_NAMES {
        return None;
    }
    let id = u32::try_from(NAMES.taken.add(1)).ok()?.checked_add(OVERFLOW + 1)?;
    let entry = NAMES.entries.get(id as usize)?;
    entry.text.set(text);
    if let Some((file, line)) = origin {
        entry.file.set(&file[file.len().saturating_sub(MAX_FILE_BYTES)..]);
        entry.line.set(line.into());
    }
    Some(id)
}

/// Copies a name into the segment, unless it is there. False if there is no room.
pub fn publish(session: &Session, id: u32) -> bool {
    let published = session.tables.names.of(id);
    if published.acquire() != 0 {
        return true;
    }
    let Some(block) = session.arena.block::<NameBlock>() else { return false };
    let entry = entry(id);
    block.id.set(id.into());
    block.line.set(entry.line.get());
    block.file.copy_from(&entry.file);
    if id == OVERFLOW {
        block.text.set(OVERFLOW_TEXT.as_bytes());
    } else {
        block.text.copy_from(&entry.text);
    }
    // Two threads may both get here. Readers take the second copy as the same name.
    session.arena.list(List::Names, block);
    published.publish(session.arena.view.offset_of(block));
    true
}
