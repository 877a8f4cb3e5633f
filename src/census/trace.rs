//! Follows pointers from the roots to the blocks that they keep alive.
//!
//! All roots of one rank advance together, one level at a time, so a block goes to the owner with the
//! shortest path. A stale pointer into the middle of a structure then wins only its neighbourhood. Each
//! level is read in the order of its addresses, which makes few and long reads. A pointer into the
//! middle of a block is often what is left of an older one, so it waits until no other can be followed.
//!
//! A block at which a second owner points becomes shared, and so does what the first owner had reached
//! through it. Pointers back towards that owner do not count, or one would make its whole tree shared.

use super::cells::Cells;
use super::classes::Classes;
use super::effort::{Effort, Stopped};
use super::glibc;
use super::index::{Block, Found, Index, Style};
use super::marks::{Mark, Marks, State};
use super::survey::{SURVEY_PERCENT, Survey};
use super::tally::{Rank, Tally, TypeId};
use foldhash::HashSet;
use profmon_proc::{PAGE, ResidentMemory};
use profmon_stacks::{Content, Objects, PartlyUsed};
use profmon_update::OwnerKind;
use std::ops::Range;

/// The memory that a block takes which was allocated after the survey.
const LATE_BLOCK_BYTES: u64 = 64;
/// For this many pointers of each rank that lead to no block, the memory is read anew.
const MOST_SECOND_LOOKS: u32 = 2048;
/// A mapping may have grown or been added by this much since the list of them was read.
const GROWTH_BYTES: u64 = 256 << 20;

/// A sweep advances by this many cells. Twice their memory fits into the cache of pages.
const SWEPT_CELLS: u32 = 256;

/// Where a pointer was found.
#[derive(Clone, Copy)]
pub struct Origin {
    node: u32,
    /// From the root, modulo 4.
    distance: u8,
    /// Its pointers may be stale, so they take nothing away from another owner.
    is_doubtful: bool,
    /// Its pointers count only for blocks that no variable reaches in any other way.
    is_last_resort: bool,
}

impl Origin {
    pub fn root(node: u32) -> Self {
        Self { node, distance: 0, is_doubtful: false, is_last_resort: false }
    }
}

pub struct Tracer<'a, 'b> {
    pub memory: &'a mut ResidentMemory,
    pub objects: Option<&'a mut (dyn Objects + 'static)>,
    pub effort: &'a mut Effort<'b>,
    index: &'a Index,
    pub marks: Marks,
    pub tally: Tally,
    pub classes: Classes,
    /// The root node of what has no known owner.
    pub unknown: u32,
    /// The root node of the chunks that waited in a thread's cache when the trace began.
    cached: u32,
    /// How far into its block a runtime's object may begin.
    largest_header: u64,
    /// The cells with blocks that wait for the next level, and those with doubted blocks.
    next: Cells,
    doubted: Cells,
    /// Those with doubted blocks that wait until `accept_last_resorts` is called.
    last_resorts: Option<Cells>,
    next_is_odd: bool,
    /// Blocks that were allocated after the survey. One at the head of a list leads to all the older ones.
    late: HashSet<u64>,
    next_late: Vec<(Range<u64>, Origin)>,
    most_late: usize,
    /// How many more bytes of late blocks may be read. Made-up ones could overlap without end.
    late_bytes_left: u64,
    second_looks: u32,
    /// The addresses at which a late block may be, in ascending order.
    near_heaps: Vec<Range<u64>>,
    /// The bytes of live blocks that have turned out to be free.
    pub free_bytes: u64,
    /// The bytes of blocks whose size has changed since the survey.
    pub changed_bytes: u64,
    read_bytes: u64,
    live_bytes: u64,
}

impl<'a, 'b> Tracer<'a, 'b> {
    pub fn new(
        memory: &'a mut ResidentMemory,
        objects: Option<&'a mut (dyn Objects + 'static)>,
        effort: &'a mut Effort<'b>,
        survey: &'a Survey,
        most_bytes: u64,
    ) -> Self {
        // The tree and the late blocks get a fixed part, which a large heap needs for its marks.
        let side_bytes = (most_bytes / 4).min(4 << 20).max(most_bytes / 32);
        let mut tally = Tally::new(side_bytes);
        memory.forget_all();
        Self {
            unknown: tally.owner(OwnerKind::Unknown, "".into(), None, Rank::Unknown),
            cached: tally.owner(OwnerKind::Other, "cached".into(), None, Rank::None),
            marks: Marks::new(survey.index.blocks, most_bytes - 2 * side_bytes),
            tally,
            classes: Classes::new(memory),
            largest_header: objects.as_ref().map_or(0, |it| it.largest_header()),
            next: Cells::among(survey.index.cells()),
            doubted: Cells::among(survey.index.cells()),
            last_resorts: Some(Cells::among(survey.index.cells())),
            next_is_odd: false,
            late: HashSet::default(),
            next_late: Vec::new(),
            most_late: (side_bytes / LATE_BLOCK_BYTES) as usize,
            late_bytes_left: survey.live_bytes,
            second_looks: 0,
            near_heaps: near_heaps(memory),
            free_bytes: 0,
            changed_bytes: 0,
            read_bytes: 0,
            live_bytes: survey.live_bytes.max(1),
            index: &survey.index,
            memory,
            objects,
            effort,
        }
    }

    pub fn has_room_for_late_blocks(&self) -> bool {
        self.late.len() < self.most_late && self.late_bytes_left > 0
    }

    /// Whether the address is in a block that no owner has yet, or may be in a late one.
    pub fn is_unclaimed(&self, address: u64) -> bool {
        match self.index.find(address) {
            Some(Found { number, .. }) => self.marks.get(number).state == State::Unseen,
            None => self.may_be_late(address),
        }
    }

    pub fn may_lead_to_block(&self, address: u64) -> bool {
        self.index.find(address).is_some() || self.may_be_late(address)
    }

    /// Keeps a block for this owner, whoever else comes to it before `release` is called.
    pub fn pin(&mut self, address: u64, node: u32) {
        if let Some(Found { number, .. }) =
            self.index.find(address).filter(|_| self.is_unclaimed(address))
        {
            self.marks
                .set(number, Mark { state: State::Read, node, is_pinned: true, ..Mark::default() });
        }
    }

    /// Lets the next level read a block that was pinned for this owner.
    pub fn release(&mut self, address: u64, node: u32) {
        match self.index.find(address) {
            Some(Found { number, cell, .. }) if self.marks.get(number).node == node => {
                self.wait(
                    number,
                    cell,
                    Mark { node, distance: 1, is_pinned: true, ..Mark::default() },
                );
            }
            Some(_) => {}
            None => _ = self.follow_late(address, Origin::root(node)),
        }
    }

    /// Counts a thread's cache and its chunks as free, although their neighbours say that they are in use.
    pub fn set_cache_free(&mut self, cache: u64, never_followed: u32) {
        if let Some(chunks) = glibc::cached_chunks(self.memory, cache) {
            for chunk in chunks {
                self.set_free(chunk, self.cached);
            }
            self.set_free(cache, never_followed);
        }
    }

    /// The process may have taken the chunk out of its cache meanwhile, for the new head of a list.
    fn unmark_if_taken(&mut self, number: u32, cell: u32) {
        let data = self.index.block(number, cell).data;
        self.memory.forget(data.start);
        if !glibc::is_cached(self.memory, &data) {
            self.free_bytes -= data.end - data.start;
            self.marks.set(number, Mark::default());
        }
    }

    fn set_free(&mut self, address: u64, never_followed: u32) {
        if let Some(Found { number, cell, .. }) =
            self.index.find(address).filter(|_| self.is_unclaimed(address))
        {
            let data = self.index.block(number, cell).data;
            self.free_bytes += data.end - data.start;
            self.pin(address, never_followed);
        }
    }

    /// Follows every pointer in the range.
    pub fn scan(&mut self, range: Range<u64>, origin: Origin) -> Result<(), Stopped> {
        let (mut at, mut found) = (range.start, [0; 32]);
        let (Some(first), Some(last)) = (self.near_heaps.first(), self.near_heaps.last()) else {
            return Ok(());
        };
        let (lowest, span) = (first.start, last.end - first.start);
        while at + 8 <= range.end {
            let words = self.memory.words(at);
            let words = &words[..words.len().min(((range.end - at) / 8) as usize)];
            let (mut read, mut count) = (0, 0);
            while read < words.len() && count < found.len() {
                found[count] = words[read];
                count += usize::from(words[read].wrapping_sub(lowest) < span);
                read += 1;
            }
            self.effort.spend(1 + read as u64 / 8 + count as u64)?;
            at = match read {
                0 => self
                    .memory
                    .next_resident((at / PAGE + 1) * PAGE..range.end.min(at + (64 << 20))),
                _ => at + 8 * read as u64,
            };
            found[..count].iter().for_each(|pointer| _ = self.follow(*pointer, origin));
        }
        Ok(())
    }

    /// Returns the block's number and cell, if it now waits because of this pointer.
    #[inline]
    pub fn follow(&mut self, pointer: u64, origin: Origin) -> Option<(u32, u32)> {
        let Some(Found { number, cell, offset }) = self.index.find(pointer) else {
            self.follow_late(pointer, origin);
            return None;
        };
        // The block may have been freed and divided since the survey.
        if offset > self.largest_header && self.follow_late(pointer, origin) {
            return None;
        }
        let mut mark = self.marks.get(number);
        if mark.node == self.cached && mark.is_pinned && offset == 0 {
            self.unmark_if_taken(number, cell);
            mark = self.marks.get(number);
        }
        let is_pinned = origin.distance == 0 && self.tally.is_root(origin.node);
        let is_exact = is_pinned || offset <= self.largest_header && !origin.is_last_resort;
        let mark = if mark.state == State::Unseen || mark.state == State::Doubted && is_exact {
            let is_followed = is_pinned || self.marks.weight(number) > 0;
            (is_followed || self.index.block(number, cell).is_large()).then_some(())?;
            let (node, distance) = (origin.node, (origin.distance + 1) % 4);
            let mark = Mark { state: State::Doubted, node, distance, is_pinned, is_object: false };
            if !is_exact {
                self.marks.set(number, mark);
                let last_resorts = self.last_resorts.as_mut().filter(|_| origin.is_last_resort);
                last_resorts.unwrap_or(&mut self.doubted).add(cell);
                return None;
            }
            mark
        } else if !is_exact || self.tally.owner_of(mark.node) == self.tally.owner_of(origin.node) {
            return None;
        } else {
            Mark { node: self.share(number, cell, mark, origin)?, ..mark }
        };
        self.wait(number, cell, mark);
        Some((number, cell))
    }

    /// Takes a block away from its owner, and returns the node that has it from now on.
    fn share(&mut self, number: u32, cell: u32, mark: Mark, origin: Origin) -> Option<u32> {
        let (first, second) = (self.tally.root_of(mark.node), self.tally.root_of(origin.node));
        let are_equals =
            first.rank == second.rank && first.sharers.is_none() && !origin.is_doubtful;
        let is_kept =
            mark.is_pinned && (first.rank < Rank::Global || !self.tally.is_root(origin.node));
        (are_equals && !is_kept).then_some(())?;
        let node = match second.sharers {
            Some(_) if mark.distance != (origin.distance + 1) % 4 => return None,
            Some(_) => origin.node,
            // A buffer goes with its object.
            None if mark.state == State::Read
                && self.tally.object_type(mark.node).is_some()
                && !mark.is_object =>
            {
                return None;
            }
            None => self.tally.shared([mark.node, origin.node]),
        };
        if mark.state == State::Read {
            let block = self.index.block(number, cell);
            let (weight, bytes) = (self.weight(&block, mark), self.resident_bytes(&block.data));
            self.tally.take_back(mark.node, weight * u64::from(mark.is_object), weight * bytes);
        }
        Some(node)
    }

    #[inline]
    fn wait(&mut self, number: u32, cell: u32, mark: Mark) {
        self.marks.set(number, Mark { state: State::Waiting { is_odd: self.next_is_odd }, ..mark });
        self.next.add(cell);
    }

    #[inline]
    fn may_be_late(&self, address: u64) -> bool {
        let near = self.near_heaps.partition_point(|it| it.end <= address);
        address.is_multiple_of(16)
            && self.near_heaps.get(near).is_some_and(|it| it.start <= address)
    }

    /// Returns whether the pointer has led to a new one.
    fn follow_late(&mut self, pointer: u64, origin: Origin) -> bool {
        let data = (!origin.is_last_resort).then(|| self.late_block(pointer)).flatten();
        let origin = Origin { is_doubtful: true, ..origin };
        data.map(|data| self.next_late.push((data, origin))).is_some()
    }

    /// The data of a late block, the first time that it is asked for. It may lie where the survey saw
    /// another block.
    fn late_block(&mut self, pointer: u64) -> Option<Range<u64>> {
        (self.may_be_late(pointer) && self.has_room_for_late_blocks()).then_some(())?;
        if self.second_looks < MOST_SECOND_LOOKS {
            self.second_looks += 1;
            self.memory.forget(pointer - glibc::HEADER);
            self.memory.forget(pointer + PAGE);
        }
        let slot = self.objects.as_ref().and_then(|it| it.slot_at(self.memory, pointer));
        let data = slot.or_else(|| glibc::block_at(self.memory, pointer))?;
        let known = self.index.find(data.start).map(|it| self.index.block(it.number, it.cell).data);
        (known.as_ref() != Some(&data) && !self.late.contains(&data.start)).then_some(())?;
        // A made-up block would count the blocks under it again, so a large one needs more proof.
        let is_made_up = data.end - data.start >= PAGE
            && (!glibc::fits_its_place(self.memory, data.start)
                || known.is_some_and(|it| glibc::is_intact(self.memory, &it)));
        (!is_made_up).then(|| self.late.insert(data.start))?;
        self.late_bytes_left = self.late_bytes_left.checked_sub(data.end - data.start)?;
        Some(data)
    }

    /// Follows the pointers in buffers of unknown kinds, where they lead to blocks without an owner.
    pub fn accept_last_resorts(&mut self) -> Result<(), Stopped> {
        if let Some(cells) = self.last_resorts.take() {
            self.doubted = cells;
        }
        self.finish_rank()
    }

    /// Reads level after level, until no block waits.
    pub fn finish_rank(&mut self) -> Result<(), Stopped> {
        let (mut cells, mut late) = (Vec::new(), Vec::new());
        // A copy of a page from before the roots were read may show what a block held in an earlier use.
        self.memory.forget_all();
        loop {
            if self.next.is_crowded() {
                self.sweep()?;
                continue;
            }
            let waiting = if !self.next.is_empty() || !self.next_late.is_empty() {
                self.next.take_into(&mut cells);
                self.next_is_odd = !self.next_is_odd;
                State::Waiting { is_odd: !self.next_is_odd }
            } else if !self.doubted.is_empty() {
                self.doubted.take_into(&mut cells);
                State::Doubted
            } else {
                break;
            };
            std::mem::swap(&mut late, &mut self.next_late);
            for (data, origin) in late.drain(..) {
                // Without an owner, a late block matters only for where it leads.
                let weight = u64::from(self.tally.root_of(origin.node).rank != Rank::Unknown);
                let (origin, _, content) = self.count(&data, origin, weight);
                self.scan_content(data, content, origin)?;
            }
            cells.drain(..).try_for_each(|cell| self.read_cell(cell, waiting))?;
        }
        self.second_looks = 0;
        Ok(())
    }

    /// A level that is spread over much of the heap would have all of it copied, and so would the next.
    /// This goes through the heap once, and also reads what begins to wait ahead of it or just behind.
    fn sweep(&mut self) -> Result<(), Stopped> {
        let (waiting, all) = (State::Waiting { is_odd: self.next_is_odd }, self.index.cells());
        self.next.begin_sweep();
        self.memory.expect_most_pages(true);
        for start in (0..all).step_by(SWEPT_CELLS as usize) {
            let near = start.saturating_sub(SWEPT_CELLS)..all.min(start + SWEPT_CELLS);
            let mut from = near.start;
            while let Some(cell) =
                self.next.take_first(from..near.end).or_else(|| self.next.take_first(near.clone()))
            {
                self.read_cell(cell, waiting)?;
                from = cell + 1;
            }
        }
        self.memory.expect_most_pages(false);
        self.next.end_sweep();
        Ok(())
    }

    #[inline]
    fn read_cell(&mut self, cell: u32, waiting: State) -> Result<(), Stopped> {
        for number in self.index.numbers_in(cell) {
            if self.marks.get(number).state == waiting {
                self.read(self.index.block(number, cell), None)?;
            }
        }
        Ok(())
    }

    /// Counts a block that waits, and follows its pointers. `items` is the used part of a buffer.
    fn read(&mut self, block: Block, items: Option<Range<u64>>) -> Result<(), Stopped> {
        let mark = Mark { state: State::Read, ..self.marks.get(block.number) };
        let mut origin = Origin { distance: mark.distance, ..Origin::root(mark.node) };
        let (weight, mut data) = (self.weight(&block, mark), block.data);
        if block.style == Style::Chunk && !glibc::has_kept_its_size(self.memory, &data) {
            self.changed_bytes += data.end - data.start;
            let Some(resized) = self.late_block(data.start) else {
                self.marks.set(block.number, Mark { node: self.unknown, is_object: false, ..mark });
                return Ok(());
            };
            (data, origin.is_doubtful) = (resized, true);
        }
        let (origin, is_object, content) = match items {
            Some(_) => self.count_as(Content::Buffer, &data, origin, weight),
            None => self.count(&data, origin, weight),
        };
        self.marks.set(block.number, Mark { node: origin.node, is_object, ..mark });
        let used = items.map_or(data.clone(), |it| it.start..it.end.min(data.end));
        self.scan_content(used, content, origin)
    }

    #[inline]
    fn count(&mut self, data: &Range<u64>, from: Origin, weight: u64) -> (Origin, bool, Content) {
        let content =
            self.objects.as_mut().map_or(Content::Buffer, |it| it.content(self.memory, data));
        self.count_as(content, data, from, weight)
    }

    /// Returns the origin of the block's own pointers, and whether it counts as an object.
    #[inline]
    fn count_as(
        &mut self,
        content: Content,
        data: &Range<u64>,
        from: Origin,
        weight: u64,
    ) -> (Origin, bool, Content) {
        let bytes = self.resident_bytes(data);
        let type_id = match content {
            Content::Object { type_id, .. } => Some(TypeId::Object(type_id)),
            Content::Released => {
                self.free_bytes += weight * bytes;
                return (Origin { node: self.unknown, ..from }, false, content);
            }
            Content::Buffer if self.tally.object_type(from.node).is_some() => None,
            Content::Buffer => Some(self.classes.type_of(self.memory, data)),
        };
        let node = type_id.map_or(from.node, |it| self.tally.child(from.node, it));
        let is_object = type_id.is_some_and(|it| self.tally.has_type(node, it));
        self.tally.add(node, weight * u64::from(is_object), weight * bytes);
        let before = self.read_bytes;
        self.read_bytes += weight * bytes;
        if before >> 20 != self.read_bytes >> 20 {
            self.effort
                .reach(SURVEY_PERCENT + (100 - SURVEY_PERCENT) * self.read_bytes / self.live_bytes);
        }
        (Origin { node, ..from }, is_object, content)
    }

    #[inline]
    fn scan_content(
        &mut self,
        data: Range<u64>,
        content: Content,
        origin: Origin,
    ) -> Result<(), Stopped> {
        self.effort.spend(2)?;
        let (fields, buffers) = match content {
            Content::Buffer => {
                let of_object = self.objects.as_ref().zip(self.tally.object_type(origin.node));
                let is_last_resort =
                    of_object.is_some_and(|(all, id)| !all.has_references_in_buffers(id));
                return self.scan(data, Origin { is_last_resort, ..origin });
            }
            Content::Released => return Ok(()),
            Content::Object { fields, buffer, more_buffers, .. } => {
                (fields, buffer.into_iter().chain(more_buffers))
            }
        };
        for PartlyUsed { start, used } in buffers {
            let inside = Origin { distance: (origin.distance + 1) % 4, ..origin };
            if self.index.find(start).is_some() {
                if let Some((number, cell)) = self.follow(start, origin) {
                    self.read(self.index.block(number, cell), Some(used))?;
                }
            } else if let Some(buffer) = self.late_block(start) {
                self.count_as(Content::Buffer, &buffer, inside, 1);
                self.scan(used.start..used.end.min(buffer.end), inside)?;
            }
        }
        fields.into_iter().filter(|it| !it.is_empty()).try_for_each(|it| self.scan(it, origin))
    }

    /// Counts the blocks that no root has reached. Returns the bytes of those that are still in use.
    pub fn count_the_rest(&mut self, node: u32) -> Result<u64, Stopped> {
        let mut bytes = 0;
        for cell in 0..self.index.cells() {
            self.effort.spend(1)?;
            for number in self.index.numbers_in(cell) {
                if self.marks.get(number).state != State::Unseen {
                    continue;
                }
                self.effort.spend(4)?;
                let block = self.index.block(number, cell);
                let (weight, data) = (self.weight(&block, Mark::default()), &block.data);
                let size = data.end - data.start;
                if weight == 0 {
                    continue;
                }
                let now = match block.style {
                    Style::Slot => Some(data.clone()),
                    Style::Chunk | Style::Mapped => glibc::block_at(self.memory, data.start),
                };
                if now.as_ref() != Some(data) {
                    self.changed_bytes += size;
                } else if block.style == Style::Chunk && glibc::is_cached(self.memory, data) {
                    self.free_bytes += weight * size;
                } else if !matches!(
                    self.count(data, Origin::root(node), weight).2,
                    Content::Released
                ) {
                    bytes += weight * self.resident_bytes(data);
                }
            }
        }
        Ok(bytes)
    }

    #[inline]
    fn weight(&mut self, block: &Block, mark: Mark) -> u64 {
        if mark.is_pinned || block.is_large() { 1 } else { self.marks.weight(block.number) }
    }

    #[inline]
    fn resident_bytes(&mut self, data: &Range<u64>) -> u64 {
        let size = data.end - data.start;
        if size < PAGE { size } else { self.memory.resident_bytes(data) }
    }
}

/// The private memory of the process, with the unmapped addresses next to it.
fn near_heaps(memory: &ResidentMemory) -> Vec<Range<u64>> {
    let (mappings, mut near) = (&memory.mappings, Vec::<Range<u64>>::new());
    let may_hold_blocks = |it: &profmon_proc::Mapping| {
        it.inode == 0 && it.rights[2] != b'x' && it.path.as_os_str() != "[stack]"
    };
    for (index, mapping) in mappings.iter().enumerate().filter(|it| may_hold_blocks(it.1)) {
        let below = mappings[..index].last().map_or(PAGE, |it| it.range.end);
        let above = mappings.get(index + 1).map_or(mapping.range.end, |it| it.range.start);
        let start = mapping.range.start.saturating_sub(GROWTH_BYTES).max(below);
        let end = mapping.range.end.saturating_add(GROWTH_BYTES).min(above);
        match near.last_mut() {
            Some(last) if last.end >= start => last.end = end,
            _ => near.push(start..end),
        }
    }
    near
}
