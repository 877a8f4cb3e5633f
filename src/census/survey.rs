//! Goes through a process's private memory once, and says what each part is.

use super::effort::{Effort, Stopped};
use super::glibc::{self, Heap};
use super::index::{Index, Style};
use profmon_proc::{Mapping, PAGE, ResidentMemory, task};
use profmon_stacks::{Objects, Pool};
use profmon_update::label::Label;
use std::ops::Range;

/// The survey's share of a census's time.
pub const SURVEY_PERCENT: u64 = 25;
/// An arena's own variables come before the first chunk of its first heap.
const LARGEST_ARENA: u64 = 2400;
/// A heap that is left for another one ends with a few headers that are no chunks.
const LARGEST_FENCE: u64 = 64;
const LARGEST_GUARD: u64 = 1 << 20;
/// A function may use this much below the stack pointer.
const RED_ZONE: u64 = 128;
const MOST_CACHE_CANDIDATES: usize = 1 << 14;

#[derive(Default)]
pub struct Survey {
    pub index: Index,
    /// The resident bytes of live blocks, and the part of them that is the allocator's headers.
    pub live_bytes: u64,
    pub header_bytes: u64,
    pub free_bytes: u64,
    pub stack_bytes: u64,
    /// Whether some live blocks are missing from the index, for lack of memory.
    pub is_cut: bool,
    /// The used part of each stack, with its thread's name if that is known.
    pub stacks: Vec<(Range<u64>, Option<Label>)>,
    /// The memory that no known allocator manages, and the parts of heaps that made no sense.
    pub unknown: Vec<Range<u64>>,
    /// The blocks that have the size of a thread's cache.
    pub cache_candidates: Vec<u64>,
}

pub struct Surveyor<'a, 'b> {
    pub memory: &'a mut ResidentMemory,
    pub objects: Option<&'a mut (dyn Objects + 'static)>,
    pub effort: &'a mut Effort<'b>,
    /// The global variables of all modules, which are no part of any heap.
    pub globals: &'a [Range<u64>],
    pub anonymous_bytes: u64,
    pub most_index_bytes: u64,
    pub survey: Survey,
}

/// Neighbouring mappings of private memory. A block can lie across several.
struct Stretch {
    range: Range<u64>,
    is_main_heap: bool,
    starts_with_stack: bool,
}

fn stretches(mappings: &[Mapping]) -> Vec<Stretch> {
    let mut all: Vec<Stretch> = Vec::new();
    for (index, mapping) in mappings.iter().enumerate().filter(|it| it.1.is_private_memory()) {
        let (range, path) = (mapping.range.clone(), mapping.path.as_os_str());
        let is_guard = |it: &Mapping| {
            it.range.end == range.start
                && it.rights[0] == b'-'
                && it.inode == 0
                && it.range.end - it.range.start <= LARGEST_GUARD
        };
        let is_main_heap = path == "[heap]";
        let starts_with_stack = path == "[stack]" || mappings[..index].last().is_some_and(is_guard);
        match all.last_mut() {
            Some(last)
                if last.range.end == range.start
                    && last.is_main_heap == is_main_heap
                    && !last.starts_with_stack =>
            {
                last.range.end = range.end;
            }
            _ => all.push(Stretch { range, is_main_heap, starts_with_stack }),
        }
    }
    all
}

/// The stack pointer of each thread that is blocked, with its name.
fn stack_pointers(pid: u32) -> Vec<(u64, Option<Label>)> {
    let pointer = |thread| {
        let call = task::read(thread, "syscall")?;
        let pointer = call.split_whitespace().nth_back(1)?.strip_prefix("0x")?;
        Some((u64::from_str_radix(pointer, 16).ok()?, task::name(thread)))
    };
    task::all_of(pid).filter_map(pointer).collect()
}

impl Surveyor<'_, '_> {
    pub fn run(mut self) -> Result<Survey, Stopped> {
        let pointers = stack_pointers(self.memory.pid());
        for Stretch { range, is_main_heap, starts_with_stack } in stretches(&self.memory.mappings) {
            let mut unknown = Vec::new();
            if is_main_heap {
                let start = self.end_of_globals(range.start).unwrap_or(range.start);
                self.walk(&Heap { range: start..range.end, is_main: true })?;
            } else {
                self.search(&range, &mut unknown)?;
            }
            for part in unknown {
                let pointer = pointers.iter().find(|it| part.contains(&it.0));
                if pointer.is_none() && !(starts_with_stack && part.start == range.start) {
                    self.survey.unknown.push(part);
                    continue;
                }
                // Without a guard page, the stack may be only a small part of this memory.
                let (start, name) = pointer.cloned().unwrap_or((part.start, None));
                let used = (start.saturating_sub(RED_ZONE) & !7).max(part.start)..part.end;
                if starts_with_stack {
                    self.survey.stack_bytes += self.memory.resident_bytes(&part);
                    self.survey.stacks.push((used, name));
                } else {
                    let end = used.end.min(used.start + LARGEST_GUARD);
                    self.survey.stack_bytes += self.memory.resident_bytes(&(used.start..end));
                    self.survey.stacks.push((used.start..end, name));
                    self.survey.unknown.push(part);
                }
            }
        }
        Ok(self.survey)
    }

    fn end_of_globals(&self, address: u64) -> Option<u64> {
        let globals = self.globals.iter().find(|it| it.contains(&address))?;
        globals.end.checked_next_multiple_of(PAGE)
    }

    /// The kernel joins neighbouring mappings, so any page may begin a heap, a large block or a pool.
    fn search(&mut self, range: &Range<u64>, unknown: &mut Vec<Range<u64>>) -> Result<(), Stopped> {
        let mut at = self.end_of_globals(range.start).unwrap_or(range.start);
        let mut known_until = at;
        while at < range.end {
            self.effort.spend(PAGE / 64)?;
            let step_end = range.end.min(at + (64 << 20));
            at = self.memory.next_resident(at..step_end);
            if at == step_end {
                self.effort.spend(1 << 12)?;
            } else if let Some(end) = self.recognise(at, range.end)? {
                unknown.extend((known_until < at).then_some(known_until..at));
                (at, known_until) = (end, end);
            } else {
                at += PAGE;
            }
        }
        unknown.extend((known_until < range.end).then_some(known_until..range.end));
        Ok(())
    }

    /// Returns the end of what begins at this page.
    fn recognise(&mut self, start: u64, limit: u64) -> Result<Option<u64>, Stopped> {
        if let Some(mut heap) = Heap::of_thread_at(self.memory, start) {
            heap.range.end = heap.range.end.min(limit);
            self.walk(&heap)?;
            return Ok(Some(heap.range.end));
        }
        if let Some(end) = glibc::mapped_chunk_end(self.memory, start).filter(|end| *end <= limit) {
            self.add(start..end, Style::Mapped, true)?;
            return Ok(Some(end));
        }
        let pool = self.objects.as_ref().and_then(|it| it.pool_at(self.memory, start));
        let Some(Pool { end, first_slot, slot_bytes, is_live }) = pool.filter(|it| it.end <= limit)
        else {
            return Ok(None);
        };
        self.add(start..first_slot, Style::Slot, false)?;
        let mut slot = first_slot;
        for is_live in is_live {
            self.add(slot..slot + slot_bytes, Style::Slot, is_live)?;
            slot += slot_bytes;
        }
        if slot < end {
            self.add(slot..end, Style::Slot, false)?;
        }
        Ok(Some(end))
    }

    fn walk(&mut self, heap: &Heap) -> Result<(), Stopped> {
        let Range { start, end } = heap.range;
        let mut at = start;
        let mut is_lost = !heap.is_main;
        while at < end {
            if !is_lost && let Some(chunk) = heap.chunk_at(self.memory, at) {
                self.add(at..chunk.end, Style::Chunk, chunk.is_in_use)?;
                at = chunk.end;
                continue;
            }
            let from = at;
            loop {
                self.effort.spend(1)?;
                at = self.memory.next_resident(at + 16..end);
                if at == end || heap.resumes_at(self.memory, at) {
                    break;
                }
            }
            if at - from > if is_lost { LARGEST_ARENA } else { LARGEST_FENCE } {
                self.survey.unknown.push(from..at);
            }
            is_lost = false;
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, range: Range<u64>, style: Style, is_live: bool) -> Result<(), Stopped> {
        let (survey, data) = (&mut self.survey, style.data(&range));
        let size = range.end - range.start;
        let resident = if size < PAGE { size } else { self.memory.resident_bytes(&range) };
        if is_live {
            survey.live_bytes += resident;
            survey.header_bytes += size - (data.end - data.start);
            if let Some(objects) = &mut self.objects {
                objects.notice(self.memory, &data);
            }
            if style == Style::Chunk
                && glibc::may_be_thread_cache(size)
                && survey.cache_candidates.len() < MOST_CACHE_CANDIDATES
            {
                survey.cache_candidates.push(data.start);
            }
        } else {
            survey.free_bytes += resident;
        }
        if range.start / (1 << 20) != range.end / (1 << 20) {
            let done = survey.live_bytes + survey.free_bytes;
            self.effort.reach(SURVEY_PERCENT * done / self.anonymous_bytes.max(done).max(1));
            survey.is_cut |= survey.index.own_bytes() > self.most_index_bytes;
        }
        if !survey.is_cut {
            survey.index.push(range, style, is_live);
        }
        self.effort.spend(1 + size.min(PAGE) / 64)
    }
}
