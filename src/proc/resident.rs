//! Reads the pages that another process has in memory, and no others.
//!
//! Reading any other page would fault it in, or fetch it from swap, at the target's expense.

use super::maps::Mapping;
use super::memory::Memory;
use super::process::living_id;
use foldhash::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, Instant};

/// The unit of the cache. The system's pages may be larger.
pub const PAGE: u64 = 4096;
const WORDS: usize = PAGE as usize / 8;
const CACHED_PAGES: usize = 256;
/// While reads follow each other, each fetches twice as many pages as the one before, up to this.
const LONGEST_READ: usize = 32;
/// A gap of up to this many pages between two reads still counts as following.
const LONGEST_SKIP: u64 = 2;
/// `pagemap` is read for this many pages at once.
const GROUP: usize = 256;
/// The kernel may swap a page out at any time, so what `pagemap` said is believed only this long.
const PRESENCE_LASTS: Duration = Duration::from_secs(1);
const NO_PAGE: u64 = u64::MAX;

/// One bit for each page of a group.
#[derive(Clone, Copy, Default)]
struct Presence {
    resident: [u64; GROUP / 64],
    exclusive: [u64; GROUP / 64],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    None,
    Direct,
    /// `process_vm_readv` makes the kernel copy a page that the process still shares with its
    /// parent or its children. Reading `/proc/PID/mem` is slower, and does not.
    ThroughFile,
}

pub struct ResidentMemory {
    memory: Memory,
    tid: u32,
    pub mappings: Vec<Mapping>,
    mem: File,
    pagemap: File,
    page_bits: u32,
    presence: HashMap<u64, Presence>,
    presence_since: Instant,
    /// Page `n` can only be in slot `n % CACHED_PAGES`, and `cached` says which page a slot has.
    words: Vec<u64>,
    cached: Vec<u64>,
    /// The pages of the latest read.
    last_read: Range<u64>,
    shortest_read: usize,
}

impl ResidentMemory {
    pub fn open(pid: u32) -> io::Result<Self> {
        let tid = living_id(pid);
        Ok(Self {
            memory: Memory::of(pid),
            tid,
            mappings: Mapping::all_of(tid),
            mem: File::open(format!("/proc/{tid}/mem"))?,
            pagemap: File::open(format!("/proc/{tid}/pagemap"))?,
            page_bits: rustix::param::page_size().trailing_zeros(),
            presence: HashMap::default(),
            presence_since: Instant::now(),
            words: vec![0; CACHED_PAGES * WORDS],
            cached: vec![NO_PAGE; CACHED_PAGES],
            last_read: 0..0,
            shortest_read: 1,
        })
    }

    pub fn read_mappings(&mut self) {
        self.mappings = Mapping::all_of(self.tid);
    }

    pub fn pid(&self) -> u32 {
        self.memory.pid
    }

    /// False once the process has ended, or has replaced its memory with `exec`.
    pub fn is_there(&self) -> bool {
        self.pagemap.read_exact_at(&mut [0; 8], 0).is_ok()
    }

    /// The words from this address to the end of its page. There are none if that is not resident.
    #[inline]
    pub fn words(&mut self, address: u64) -> &[u64] {
        let (page, word) = (address / PAGE, (address % PAGE / 8) as usize);
        let slot = page as usize % CACHED_PAGES;
        if self.cached[slot] != page && !self.fetch(page) {
            return &[];
        }
        &self.words[slot * WORDS + word..(slot + 1) * WORDS]
    }

    #[inline]
    pub fn word(&mut self, address: u64) -> Option<u64> {
        self.words(address).first().copied()
    }

    /// The word at this offset in a structure, whose address may be anything.
    #[inline]
    pub fn field(&mut self, structure: u64, offset: u64) -> Option<u64> {
        self.word(structure.checked_add(offset)?)
    }

    pub fn bytes(&mut self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let at = address.checked_add(bytes.len() as u64)?;
            let page: &[u8] = bytemuck::cast_slice(self.words(at));
            let rest = page.get(at as usize % 8..).filter(|rest| !rest.is_empty())?;
            bytes.extend(&rest[..rest.len().min(length - bytes.len())]);
        }
        Some(bytes)
    }

    /// A text that ends with a zero byte. A constant that is not resident is read from its file.
    pub fn text(&mut self, address: u64, longest: usize) -> Option<String> {
        let mut text = Vec::new();
        while !text.contains(&0) && text.len() < longest {
            let at = address.checked_add(text.len() as u64)?;
            let length = longest.min((PAGE - at % PAGE) as usize);
            text.extend(self.bytes(at, length).or_else(|| self.constant(at, length))?);
        }
        Some(std::ffi::CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?.to_owned())
    }

    /// As `word`, but a constant that is not resident is read from its file.
    pub fn constant_word(&mut self, address: u64) -> Option<u64> {
        self.word(address)
            .or_else(|| Some(u64::from_ne_bytes(self.constant(address, 8)?.try_into().ok()?)))
    }

    fn constant(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mapping = self.mapping_at(address).filter(|it| it.rights[1] == b'-')?;
        let root = format!("/proc/{}/root", self.tid);
        let path = Path::new(&root).join(mapping.path.strip_prefix("/").ok()?);
        // The target chooses the path, and opening a FIFO or a device could block.
        path.metadata().ok().filter(|it| it.is_file() && it.ino() == mapping.inode)?;
        let (mut bytes, offset) = (vec![0; length], address - mapping.range.start);
        let file = File::open(path).ok()?;
        file.read_at(&mut bytes, mapping.file_offset.checked_add(offset)?).ok()?;
        Some(bytes)
    }

    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let index = self.mappings.partition_point(|it| it.range.end <= address);
        self.mappings.get(index).filter(|it| it.range.start <= address)
    }

    /// How much of the range is resident.
    pub fn resident_bytes(&mut self, range: &Range<u64>) -> u64 {
        let (mut at, mut sum) = (range.start, 0);
        while at < range.end {
            let next = (at | (PAGE - 1)).saturating_add(1).min(range.end);
            sum += if self.access(at / PAGE) == Access::None { 0 } else { next - at };
            at = next;
        }
        sum
    }

    /// The first resident address in the range, or else its end. A runtime may reserve terabytes.
    pub fn next_resident(&mut self, range: Range<u64>) -> u64 {
        let mut at = range.start;
        while at < range.end && self.access(at / PAGE) == Access::None {
            let group = (at >> self.page_bits) / GROUP as u64;
            at = if self.presence(group).resident == Presence::default().resident {
                self.presence.remove(&group);
                ((group + 1) * GROUP as u64) << self.page_bits
            } else {
                (at / PAGE + 1) * PAGE
            };
        }
        at.min(range.end)
    }

    /// Makes the next read of this address ask the kernel again.
    pub fn forget(&mut self, address: u64) {
        self.cached[(address / PAGE) as usize % CACHED_PAGES] = NO_PAGE;
        self.presence.remove(&((address >> self.page_bits) / GROUP as u64));
    }

    /// Whether the pages after one that is read will be needed too, in whatever order.
    pub fn expect_most_pages(&mut self, is_expected: bool) {
        self.shortest_read = if is_expected { LONGEST_READ / 4 } else { 1 };
    }

    pub fn forget_all(&mut self) {
        self.cached.fill(NO_PAGE);
        self.presence.clear();
    }

    #[cold]
    fn fetch(&mut self, page: u64) -> bool {
        if self.presence_since.elapsed() > PRESENCE_LASTS {
            self.presence.clear();
            self.presence_since = Instant::now();
        }
        let access = self.access(page);
        if access == Access::None {
            return false;
        }
        let Range { start, end } = self.last_read;
        let follows = (end..=end + LONGEST_SKIP).contains(&page);
        let slot = page as usize % CACHED_PAGES;
        let wanted = if follows { 2 * (end - start) as usize } else { 1 };
        let wanted = wanted.clamp(self.shortest_read, LONGEST_READ).min(CACHED_PAGES - slot);
        let count = (page..page + wanted as u64)
            .take_while(|it| {
                self.cached[*it as usize % CACHED_PAGES] != *it && self.access(*it) == access
            })
            .count();
        let buffer = bytemuck::cast_slice_mut(&mut self.words[slot * WORDS..][..count * WORDS]);
        let read = match access {
            Access::Direct => self.memory.read(page * PAGE, buffer),
            _ => self.mem.read_at(buffer, page * PAGE),
        };
        let read = read.unwrap_or(0) as u64 / PAGE;
        for (cached, index) in self.cached[slot..slot + count].iter_mut().zip(0..) {
            *cached = if index < read { page + index } else { NO_PAGE };
        }
        self.last_read = page..page + read;
        read > 0
    }

    fn access(&mut self, page: u64) -> Access {
        let page = (page * PAGE) >> self.page_bits;
        let (presence, index) = (self.presence(page / GROUP as u64), page as usize % GROUP);
        let has = |bits: &[u64; GROUP / 64]| bits[index / 64] >> (index % 64) & 1 == 1;
        match (has(&presence.resident), has(&presence.exclusive)) {
            (false, _) => Access::None,
            (true, true) => Access::Direct,
            (true, false) => Access::ThroughFile,
        }
    }

    fn presence(&mut self, group: u64) -> &Presence {
        self.presence.entry(group).or_insert_with(|| {
            let (mut entries, mut presence) = ([0_u64; GROUP], Presence::default());
            // Whatever cannot be read stays zero, and so counts as absent.
            let offset = group * GROUP as u64 * 8;
            _ = self.pagemap.read_at(bytemuck::cast_slice_mut(&mut entries), offset);
            for (index, entry) in entries.iter().enumerate() {
                presence.resident[index / 64] |= (entry >> 63) << (index % 64);
                presence.exclusive[index / 64] |= (entry >> 56 & 1) << (index % 64);
            }
            presence
        })
    }
}
