//! Marks: short notes in a ring of their thread, and in the open tick.

use crate::live::lifecycle::first_use;
use crate::live::short_text::ShortText;
use crate::live::state::session;
use crate::live::thread_rings::append;
use crate::segment::clock;
use crate::segment::records::Mark;
use std::fmt::{self, Write};

const TEXT_BYTES: usize = (Mark::WORDS - 1) * 8;
const MARKS_KEPT: u64 = 256;

/// Leaves a mark on the calling thread.
#[inline]
pub fn mark(text: fmt::Arguments<'_>) {
    if session::recording() {
        write(text);
    }
}

fn write(text: fmt::Arguments<'_>) {
    let Some(local) = first_use::local_for_event() else { return };
    let mut line = ShortText::<TEXT_BYTES>::new();
    let _ = line.write_fmt(text);
    let mark = Mark::pack(clock::boot_ns(), line.bytes());
    local.exclusively(|| {
        local.tree.add_mark(mark);
        append(local, &local.thread().marks, &local.thread().marks_written, &mark, MARKS_KEPT);
    });
}
