//! Tells the monitor why the heap's counts are missing, or cannot be trusted.

use crate::live::state::session::Session;
use crate::segment::Word;

/// They may be found before there is a segment, and they hold for a forked child too.
static FLAWS: Word = Word::new();

#[cfg(feature = "__c")]
#[cold]
pub fn note(flaw: crate::segment::HeapFlaw) {
    while let flaws = FLAWS.get()
        && !FLAWS.replace(flaws, flaws | flaw as u64)
    {}
    crate::live::state::session::existing().into_iter().for_each(publish);
}

pub fn publish(session: &Session) {
    session.header().heap.flaws.raise(FLAWS.get());
}
