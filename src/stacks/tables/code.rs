//! Decodes a process's x86-64 instructions, wherever jumps lead.

use foldhash::HashMap;
use iced_x86::{Decoder, DecoderOptions, Instruction};

const LONGEST_INSTRUCTION: usize = 15;
/// Code is read in parts of this length, since each reading is a system call. It divides a page.
pub(super) const CHUNK: usize = 512;

pub struct Code<Read> {
    read: Read,
    chunks: HashMap<u64, Vec<u8>>,
}

impl<Read: Fn(u64, &mut [u8]) -> bool> Code<Read> {
    /// `read` fills a buffer with the code at an address.
    pub fn new(read: Read) -> Self {
        Self { read, chunks: HashMap::default() }
    }

    /// Code that cannot be read is an invalid instruction.
    pub fn at(&mut self, address: u64) -> Instruction {
        let start = address - address % CHUNK as u64;
        let chunk = self.chunks.entry(start).or_insert_with(|| {
            // The last instruction may reach into a page that is not mapped.
            let mut bytes = vec![0; CHUNK + LONGEST_INSTRUCTION];
            let mut lengths = [bytes.len(), CHUNK].into_iter();
            let length = lengths.find(|it| (self.read)(start, &mut bytes[..*it]));
            bytes.truncate(length.unwrap_or(0));
            bytes
        });
        let bytes = chunk.get((address - start) as usize..).unwrap_or_default();
        Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode()
    }
}
