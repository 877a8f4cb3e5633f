//! Reads the tables in which HotSpot describes its own structures, for its debuggers.

use crate::modules::Mapped;
use crate::runtimes::peek::{Constants, Peek};
use foldhash::HashMap;
use profmon_proc::Memory;

const PREFIX: &str = "gHotSpotVM";
const MOST_ENTRIES: u64 = 10_000;

/// By `Type::field`, a field's offset or a static field's address. By `Type`, its size.
pub struct Structs(HashMap<String, u64>);

impl Structs {
    pub fn is_in(mapped: &mut Mapped) -> bool {
        mapped.elf.exports().any(|(name, _)| name.strip_prefix(PREFIX) == Some("Structs"))
    }

    pub fn read(mapped: &mut Mapped, memory: Memory) -> Option<Self> {
        let (constants, bias) = (Constants::of(mapped)?, mapped.bias);
        let exports = mapped.elf.exports().filter_map(|(name, range)| {
            Some((
                name.strip_prefix(PREFIX)?.to_owned(),
                memory.word(range.start.wrapping_add(bias), 0)?,
            ))
        });
        let exports: HashMap<String, u64> = exports.collect();
        let text = |entry, field: &str| {
            let address = memory.pointer(entry, *exports.get(field)?)?;
            constants.text(address).or_else(|| memory.text(address))
        };
        let word = |entry, field: &str| memory.word(entry, *exports.get(field)?);
        let entries = |table: &str| {
            let first = *exports.get(&format!("{table}s"))?;
            let stride = *exports.get(&format!("{table}EntryArrayStride"))?;
            Some((0..MOST_ENTRIES).map(move |index| first.wrapping_add(index.wrapping_mul(stride))))
        };
        let fields = entries("Struct")?.map_while(|entry| {
            let owner = text(entry, "StructEntryTypeNameOffset")?;
            let field = text(entry, "StructEntryFieldNameOffset")?;
            let address = word(entry, "StructEntryAddressOffset").filter(|it| *it != 0);
            Some((
                format!("{owner}::{field}"),
                address.or_else(|| word(entry, "StructEntryOffsetOffset"))?,
            ))
        });
        let sizes = entries("Type")?.map_while(|entry| {
            Some((text(entry, "TypeEntryTypeNameOffset")?, word(entry, "TypeEntrySizeOffset")?))
        });
        Some(Self(fields.chain(sizes).collect()))
    }

    /// Fields move and are renamed, so `names` may have several, with spaces between them.
    pub fn get(&self, names: &str) -> Option<u64> {
        names.split(' ').find_map(|name| self.0.get(name).copied())
    }

    /// The value of a flag like `UseCompressedOops`. None if this version has no such flag.
    pub fn flag(&self, wanted: &str, memory: Memory) -> Option<bool> {
        let (first, size) = (memory.word(self.get("JVMFlag::flags")?, 0)?, self.get("JVMFlag")?);
        let count = memory.word(self.get("JVMFlag::numFlags")?, 0)?.min(MOST_ENTRIES);
        let (name, value) = (self.get("JVMFlag::_name")?, self.get("JVMFlag::_addr")?);
        let mut flags = (0..count).map(|index| first.wrapping_add(index.wrapping_mul(size)));
        let is_wanted = |flag: &u64| {
            memory
                .pointer(*flag, name)
                .and_then(|it| memory.text(it))
                .is_some_and(|it| it == wanted)
        };
        memory.get::<u8>(memory.word(flags.find(is_wanted)?, value)?, 0).map(|it| it != 0)
    }
}
