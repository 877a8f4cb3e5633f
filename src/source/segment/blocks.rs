//! Bounded access to a segment's lists, rings and names during one read.

use super::PendingUpdate;
use foldhash::HashMap;
use profmon_probe::segment::{self, Header, List, NameBlock, Series, View};
use profmon_update::label::Label;
use profmon_update::{Kind, Name, NameId, SeriesId, ThreadId};
use std::cell::Cell;

/// Several times the largest ring that the probe makes.
const LARGEST_RING_WORDS: usize = 256 << 10;

/// What lasts from one read to the next.
#[derive(Default)]
pub struct Known {
    /// Something was left out because no probe would have written it that way.
    pub is_damaged: Cell<bool>,
    name_blocks: Listed<()>,
    names: HashMap<u64, NameId>,
    threads: HashMap<u64, ThreadId>,
}

/// The blocks of a list that were seen so far, each by its offset, with a reader's own state.
pub struct Listed<S>(pub Vec<(u64, S)>);

impl<S> Default for Listed<S> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<S: Default> Listed<S> {
    /// Adds the blocks that were listed since the last call. Returns how many there were before.
    pub fn catch_up<T: segment::Listed>(
        &mut self,
        view: View<'_>,
        list: List,
        is_damaged: &Cell<bool>,
    ) -> usize {
        let (before, newest) = (self.0.len(), self.0.last().map(|(offset, _)| *offset));
        let mut offset = view.header().lists[list as usize].acquire();
        let view = in_use(view);
        // Real blocks do not overlap, and a real list has no loop.
        let most = view.size() as usize / size_of::<T>().max(64);
        let mut seen = std::collections::HashSet::new();
        while Some(offset) != newest
            && self.0.len() < most
            && let Some(block) = view.block::<T>(offset)
            && seen.insert(offset)
        {
            self.0.push((offset, S::default()));
            offset = block.link().previous();
        }
        is_damaged.set(is_damaged.get() || offset != newest.unwrap_or(0));
        self.0[before..].reverse();
        before
    }
}

/// The part that the probe has used. Touching a page beyond it would make the kernel allocate it.
fn in_use(view: View<'_>) -> View<'_> {
    view.up_to(view.header().used.acquire())
}

/// None unless a probe could have made it.
pub fn ring_in_use(view: View<'_>, offset: u64) -> Option<segment::ring::Ring<'_>> {
    in_use(view).ring(offset).filter(|ring| ring.words.len() <= LARGEST_RING_WORDS)
}

pub struct Blocks<'a> {
    pub out: &'a mut PendingUpdate,
    whole: View<'a>,
    known: &'a mut Known,
    /// A budget for this read, so that blocks which all point to one large ring cannot stall it.
    words_left: u64,
}

impl<'a> Blocks<'a> {
    pub fn new(whole: View<'a>, known: &'a mut Known, out: &'a mut PendingUpdate) -> Self {
        // Twice what is in use, with room for what the probe adds meanwhile.
        let words_left = whole.size().min(in_use(whole).size() + (32 << 20)) / 8 * 2;
        Self { out, whole, known, words_left }
    }

    pub fn view(&self) -> View<'a> {
        in_use(self.whole)
    }

    pub fn header(&self) -> &'a Header {
        self.whole.header()
    }

    /// Every block of the list with its state, oldest first.
    pub fn list<'s, T: segment::Listed + 'a, S: Default>(
        &self,
        list: List,
        listed: &'s mut Listed<S>,
    ) -> impl Iterator<Item = (&'a T, &'s mut S)> + use<'a, 's, T, S> {
        listed.catch_up::<T>(self.whole, list, &self.known.is_damaged);
        let view = self.view();
        listed.0.iter_mut().filter_map(move |(offset, state)| Some((view.block(*offset)?, state)))
    }

    /// False once this read has gone through more words than a real segment has.
    pub fn may_read(&mut self, words: usize) -> bool {
        self.words_left = self.words_left.saturating_sub(words as u64);
        *self.known.is_damaged.get_mut() |= self.words_left == 0;
        self.words_left > 0
    }

    /// The records of the ring at `offset` since `cursor`, which `copy` then holds.
    pub fn records<'c>(
        &mut self,
        offset: u64,
        cursor: &mut u64,
        copy: &'c mut Vec<u64>,
    ) -> Vec<&'c [u64]> {
        copy.clear();
        let ring = ring_in_use(self.whole, offset);
        *self.known.is_damaged.get_mut() |= ring.is_none() && offset != 0;
        let Some(ring) = ring.filter(|_| self.words_left > 0) else { return Vec::new() };
        let before = *cursor;
        let records = ring.read(cursor, copy);
        self.may_read(((*cursor - before) as usize).min(ring.words.len()));
        records
    }

    pub fn name(&mut self, number: u64) -> NameId {
        if let Some(&id) = self.known.names.get(&number) {
            return id;
        }
        self.read_names();
        self.known.names.get(&number).copied().unwrap_or_default()
    }

    fn read_names(&mut self) {
        let Known { name_blocks, is_damaged, .. } = &mut *self.known;
        let seen = name_blocks.catch_up::<NameBlock>(self.whole, List::Names, is_damaged);
        let view = self.view();
        let offsets = self.known.name_blocks.0[seen..].iter();
        for block in offsets.filter_map(|(offset, ())| view.block::<NameBlock>(*offset)) {
            let (file, line) = (Label::from_bytes(&block.file.bytes()), block.line.get());
            let place = (line > 0).then(|| format!("{}:{line}", file.raw()).as_str().into());
            let stored = block.text.bytes();
            let (text, path) = profmon_probe::segment::name_paths::split(&stored);
            let path = (!path.is_empty()).then(|| Label::from_bytes(path));
            let id =
                self.out.name(Name { text: Label::from_bytes(text), place, path, traffic: None });
            self.known.names.insert(block.id.get(), id);
        }
    }

    pub fn thread(&mut self, index: u64) -> ThreadId {
        *self.known.threads.entry(index).or_insert_with(|| self.out.new_thread())
    }

    pub fn series_id(&mut self, kind: Kind, series: &Series) -> SeriesId {
        SeriesId {
            kind,
            name: self.name(series.name.get()),
            thread: self.thread(series.thread.get()),
        }
    }
}
