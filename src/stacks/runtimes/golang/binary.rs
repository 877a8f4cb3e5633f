//! Recognises a module that Go has built, and finds its tables.

use super::table::Table;
use crate::modules::Mapped;
use crate::runtimes::peek::{Constants, Peek};
use elf::abi::PF_W;
use profmon_proc::Memory;
use std::ops::RangeInclusive;

const VERSIONS: RangeInclusive<u32> = 21..=26;
/// The places of words in `runtime.moduledata`, which begins with a pointer to the table's header.
const TEXT: usize = 22;
const FUNCTION_DATA: usize = 40;
const WORDS_SEARCHED: u64 = 64 << 10;

pub struct Binary {
    pub table: Table,
    /// As 21 for Go 1.21.
    pub version: u32,
}

impl Binary {
    /// None unless Go has built the module. An error is a sentence for the user.
    pub fn examine(mapped: &mut Mapped, memory: Memory) -> Option<Result<Self, String>> {
        let (info, _) = mapped.elf.section(".go.buildinfo")?;
        let version = version_in(info.strip_prefix(b"\xff Go buildinf:")?);
        let is_known = |it: &u32| VERSIONS.contains(it) && cfg!(target_arch = "x86_64");
        let Some(version) = version.filter(is_known) else {
            let name = version.map_or("Go".into(), |it| format!("Go 1.{it}"));
            return Some(Err(format!(
                "This {name} program shows native frames only. Stacks are read from Go 1.{} to 1.{} on x86-64.",
                VERSIONS.start(),
                VERSIONS.end()
            )));
        };
        let problem =
            "Go frames are missing, because the monitor cannot read the program's tables.";
        Some(find_table(mapped, memory).map(|table| Self { table, version }).ok_or(problem.into()))
    }
}

/// The header is followed by the length of a text like `go1.21.13`, and then by that text.
fn version_in(info: &[u8]) -> Option<u32> {
    let text = info.get(19..)?.get(..usize::from(*info.get(18)?))?;
    let minor = str::from_utf8(text).ok()?.split_once("go1.")?.1;
    minor.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}

/// Neither a symbol nor a section leads to the table in every kind of build. `runtime.moduledata` does,
/// and its first words are like no others: a pointer, and a slice that begins just behind its target.
fn find_table(mapped: &Mapped, memory: Memory) -> Option<Table> {
    let examine = |address: u64| {
        let words: Vec<u64> = memory.array(address, FUNCTION_DATA as u64 + 1)?;
        Table::new(Constants::of(mapped)?, words[0], words[TEXT], words[FUNCTION_DATA])
    };
    mapped.elf.loads().filter(|it| it.p_flags & PF_W != 0).find_map(|load| {
        let (start, count) = (load.p_vaddr.wrapping_add(mapped.bias) & !7, load.p_filesz / 8);
        (0..count.min(WORDS_SEARCHED << 10)).step_by(WORDS_SEARCHED as usize).find_map(|first| {
            let start = start.wrapping_add(first * 8);
            let words: Vec<u64> = memory.array(start, (count - first).min(WORDS_SEARCHED + 3))?;
            let is_like =
                |it: &[u64]| (64..256).contains(&it[1].wrapping_sub(it[0])) && it[2] == it[3];
            let mut candidates = words.windows(4).enumerate().filter(|(_, it)| is_like(it));
            candidates.find_map(|(index, _)| examine(start + index as u64 * 8))
        })
    })
}
